#include "lang/builder.h"

#include <algorithm>
#include <utility>

#include "ir/state.h"
#include "lang/scoped.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"

namespace tenon::lang {
namespace {

/// The calls that are shown at each end of a long chain.
constexpr int kShownCalls = 5;
/// Beyond any real size, yet far enough from the limits of int64 to compute with.
constexpr double kEndless = 0x1p56;

bool is_zeros(Value x) {
  while (x.node().is_view()) x = x.operand();
  return x.node().op == Op::fill && x.node().scalar.bits == 0;
}

}  // namespace

void Builder::locate(Span place) {
  place_ = place;
  // A draft that only the list and the graph's current origin refer to has marked nothing, and serves again.
  if (drafts_.empty() || drafts_.back().source.use_count() > 2) drafts_.push_back({std::make_shared<Source>()});
  drafts_.back().place = place;
  drafts_.back().trail = trail_;
  drafts_.back().source->hints = hints;
  graph.current_origin = drafts_.back().source;
}

void Builder::enter(Span site, std::string_view callee) {
  steps_.push_back({site, callee, trail_, depth() + 1});
  trail_ = static_cast<int32_t>(steps_.size()) - 1;
}

std::vector<Note> Builder::calls_from(int32_t trail) const {
  std::vector<Note> notes;
  for (int skipped = 0; trail >= 0; trail = steps_[trail].caller) {
    const Step& step = steps_[trail];
    if (notes.size() >= kShownCalls && step.depth > kShownCalls) {
      ++skipped;
      continue;
    }
    notes.push_back({step.site, fmt::format("in the call to {}", step.callee)});
    if (skipped > 0) notes.back().message += ", through " + counted(std::exchange(skipped, 0), "more call");
  }
  return notes;
}

void Builder::solve(const Requirement& requirement) {
  if (solver.admits(requirement.left, requirement.right, place_)) return;
  throw Diagnostic{
      .span = place_, .message = explain(requirement), .notes = solver.explain(requirement.left, requirement.right)};
}

void Builder::agree(const Size& left, const Size& right, const std::string& message) {
  if (left == right || agreed_.contains({right.hash(), left.hash()})) return;
  const Requirement requirement{left, Relation::equal, right, message};
  solve(requirement);
  graph.require(requirement);
  agreed_.emplace(left.hash(), right.hash());
}

Value Builder::fit(Value x, int64_t axis, const Size& size, const std::string& message) {
  agree(x.size(axis), size, message);
  return slice(x, axis, {.count = size});
}

void Builder::assert_sizes(const Requirement& requirement) {
  graph.require(requirement);
  if (requirement.relation != Relation::equal) return;
  solver.assume(requirement.left, requirement.right);
  solved_ = graph.requirements().size();
}

void Builder::solve_requirements() {
  while (solved_ < graph.requirements().size()) {
    const Requirement requirement = graph.requirements()[solved_++];
    if (requirement.relation == Relation::equal) solve(requirement);
    if (requirement.relation != Relation::one_or_equal) continue;
    // The operations let a size broadcast that turns out to be 1 at run time, and the language does not.
    const Atom* atom = requirement.right.atom();
    const bool is_joint = atom != nullptr && atom->kind == Atom::Kind::broadcast;
    for (const Size& other : is_joint ? atom->operands : Shape{requirement.right}) {
      agree(requirement.left, other, "sizes that meet must be equal or 1, but {0} is not {1}");
    }
  }
}

void Builder::assert_value(Value condition, std::string message) {
  // A check shows the program's message as it is, and the demand keeps it alive whatever the outputs need.
  demand(checked(condition, condition, std::move(message)), "");
}

Size Builder::size_from(Value x) {
  // A symbol that was bound inside a block is gone with it.
  const auto known = bound_.find(x.id);
  if (known != bound_.end() && graph[known->second.binder].op == Op::bind) return known->second.size;
  // No symbol is negative, so a number that may be is the difference of two.
  const Value number = unsqueeze(cast(x.dtype() == DType::u64 ? minimum(x, kEndless) : x, DType::i64), 0);
  const Value both =
      is_signed(x.dtype()) ? concat({maximum(number, 0), -maximum(minimum(number, 0), -kEndless)}, 0) : number;
  const Shape parts = bind_sizes(minimum(both, kEndless), "");
  return (bound_[x.id] = {parts.size() == 1 ? parts[0] : parts[0] - parts[1], {graph.size() - 1}}).size;
}

tenon::Block Builder::record(const std::function<Values()>& write) {
  const Scoped conditional(is_conditional_, true);
  const Scoped undecided(solver.learns, false);
  const Scoped assumed(solver.assumed, solver.assumed);
  const Scoped solved(solved_, graph.requirements().size());
  const Scoped<decltype(agreed_)> agreed(agreed_, {});
  return tenon::record(graph, write);
}

Value Builder::add_state(std::string name, Value start) {
  if (!state_names_.insert(name).second) name += fmt::format("#{}", states.size());
  const Value before = input(graph, state_name(name), start.type());
  states.push_back({std::move(name), start, before, before});
  return before;
}

void Builder::defer(const std::string& feature) {
  withhold(fmt::format("this version of Tenon can check {}, but not run it", feature));
}

void Builder::withhold(const std::string& message) {
  if (!deferred_.contains(message)) deferred_[message] = {.span = place_, .message = message, .calls = calls()};
}

std::vector<Diagnostic> Builder::deferred() const {
  std::vector<Diagnostic> list;
  for (const auto& [feature, diagnostic] : deferred_) list.push_back(diagnostic);
  return list;
}

Value Builder::stand_in(const Type& type) {
  return cast(fill(graph, Scalar::of(type.dtype, 0), type.shape), type.dtype);
}

bool Builder::varies(Value x) {
  while (varies_.size() <= x.id.index) {
    const Node& node = graph[{static_cast<int32_t>(varies_.size())}];
    varies_.push_back(
        node.op == Op::input || node.op == Op::size || node.op == Op::result || !static_extents(node.shape()) ||
        std::ranges::any_of(node.operands, [&](NodeId operand) -> bool { return varies_[operand.index]; }));
  }
  return varies_[x.id.index];
}

void Builder::spell_out(const Draft& draft) const {
  const Span place = draft.place;
  draft.source->label = label(place.file->name(), place);
  draft.source->context = place.file->excerpt(place, {});
  for (const auto& [site, message] : calls_from(draft.trail)) {
    draft.source->context += fmt::format("\n{}: note: {}", label(site.file->name(), site), message);
  }
}

void Builder::spell_out_origins() {
  for (const Draft& draft : std::span(drafts_).subspan(spelt_)) spell_out(draft);
  spelt_ = std::max<size_t>(drafts_.size(), 1) - 1;
}

void Builder::hint_result(Value x, bool Hints::* hint) {
  const auto is_its = [&](const Draft& draft) { return draft.source == x.node().origin; };
  const auto draft = std::find_if(drafts_.rbegin(), drafts_.rend(), is_its);
  if (draft != drafts_.rend()) draft->source->hints.*hint = true;
}

std::vector<Requirement> Builder::located_requirements() const {
  std::set<const Source*> wanted;
  for (const Requirement& requirement : graph.requirements()) wanted.insert(requirement.origin.get());
  for (const Draft& draft : drafts_) {
    if (wanted.contains(draft.source.get())) spell_out(draft);
  }
  return graph.requirements();
}

void Builder::spell_out_origins() const {
  for (const Draft& draft : drafts_) spell_out(draft);
}

Graph Builder::finish() && {
  for (const Output& output : outputs) graph.add_output(output.name, output.node);
  for (const auto& [name, start, before, now, storage] : states) {
    if (now != before) graph.add_output(state_name(name), now.id);
    if (!is_zeros(start)) graph.add_output(start_name(name), start.id);
  }
  graph.current_origin = nullptr;
  spell_out_origins();
  return std::move(graph);
}

}  // namespace tenon::lang

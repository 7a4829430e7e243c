// `if`. Where the condition is known, only the chosen branch is expanded; else each becomes a block.
#include <algorithm>
#include <utility>

#include <map>
#include "lang/expander.h"
#include "ops/control.h"
#include "support/error.h"

namespace tenon::lang {
namespace {

/// Adds the tensors that `value` is made of to `leaves`, and tells whether it is made of nothing else.
bool collect_leaves(Graph& graph, const Object& value, Values& leaves) {
  if (const List* list = value.get<List>())
    return std::ranges::all_of(list->items(), [&](const Object& item) { return collect_leaves(graph, item, leaves); });
  const std::optional<DType> dtype = natural_dtype(value);
  if (dtype) leaves.push_back(to_tensor(graph, value, *dtype));
  return dtype || value.is<None>();
}

bool have_one_outline(const Object& first, const Object& second) {
  if (first.is<List>() && second.is<List>())
    return std::ranges::equal(first.get<List>()->items(), second.get<List>()->items(), have_one_outline);
  return !first.is<List>() && !second.is<List>() && first.is<None>() == second.is<None>();
}

/// `outline` with each of its leaves replaced by the next value.
Object with_leaves(const Object& outline, Values::const_iterator& next) {
  if (outline.is<None>()) return outline;
  if (!outline.is<List>()) return *next++;
  std::vector<Object> items;
  for (const Object& item : outline.get<List>()->items()) items.push_back(with_leaves(item, next));
  return List(std::move(items));
}

/// Whether the block has assertions or requirements, which may fail whatever becomes of its results.
bool has_checks(const Graph& block) {
  for (int32_t index = 0; index < block.size(); ++index) {
    if (block[{index}].op == Op::bind) return true;
  }
  return !block.requirements().empty();
}

/// As `branch`, but one with checks gets a last result that is demanded, and so is never removed as unused.
Values choose(Value condition, tenon::Block then, tenon::Block otherwise) {
  const bool must_run = has_checks(then.graph) || has_checks(otherwise.graph);
  if (!must_run) return tenon::branch(condition, std::move(then), std::move(otherwise));
  for (Graph* block : {&then.graph, &otherwise.graph})
    block->add_output("", fill(*block, Scalar::of(DType::boolean, 1)).id);
  Values results = tenon::branch(condition, std::move(then), std::move(otherwise));
  demand(results.back(), "");
  return results;
}

/// What a branch leaves in each state that it writes, by the state's number.
using StateWrites = std::map<size_t, NodeId>;

/// Makes the last outputs of `block` its values of the `changed` states, in order. So far they are its `own` writes.
void align_writes(tenon::Block& block, const StateWrites& own, const StateWrites& changed,
                  std::span<const State> states) {
  Graph& graph = block.graph;
  size_t position = graph.outputs().size() - own.size();
  for (const auto& [number, ignored] : changed) {
    const Value before = states[number].now;
    if (!own.contains(number)) block.captures.push_back(before);
    const NodeId node = own.contains(number)
                            ? own.at(number)
                            : graph.add_input("in" + std::to_string(graph.inputs().size()), before.type());
    if (position == graph.outputs().size()) graph.add_output("", node);
    graph.set_output(position++, node);
  }
}

Type leaf_type(const tenon::Block& block, size_t position) {
  return block.graph[block.graph.outputs()[position].node].type;
}

}  // namespace

/// A branch that has been cut out of the graph.
struct Expander::Side {
  Object outline;  ///< Its value, whose tensors are gone.
  std::string description;
  bool is_tensors = false;
  tenon::Block block;
  StateWrites writes;  ///< They are the last outputs of the block.
};

Object Expander::branch(const Expression& expression, const Object& condition) {
  if (condition.is<Poison>()) return Poison();
  if (const bool* truth = condition.get<bool>()) return run_branch(*truth ? expression.then : expression.otherwise);
  const Value* tensor = condition.get<Value>();
  if (condition.is<Condition>() || (tensor != nullptr && tensor->type() == Type{DType::boolean})) {
    return branch_at_run_time(expression, condition);
  }
  throw error_at(syntax(expression.parts[0]).span, "'if' needs a bool or a bool[], but got {}", describe(condition))
      .detail(tensor != nullptr && tensor->rank() > 0 ? "where(condition, a, b) chooses element by element" : "");
}

Object Expander::branch_at_run_time(const Expression& expression, const Object& condition) {
  const Condition* sizes = condition.get<Condition>();
  Side first =
      record_branch(expression, expression.then, sizes != nullptr ? sizes->parts : std::span<const Requirement>());
  Side second = record_branch(expression, expression.otherwise, {});
  if (first.outline.is<Poison>() || second.outline.is<Poison>()) return Poison();
  builder.locate(expression.focus);
  const std::string refusal =
      fmt::format("the branches of 'if' need one type, but are {} and {}", first.description, second.description);
  if (!first.is_tensors || !second.is_tensors || !have_one_outline(first.outline, second.outline)) throw Error(refusal);
  std::vector<std::pair<Type, Type>> types;
  while (types.size() < first.block.graph.outputs().size() - first.writes.size()) {
    const auto& [one, other] =
        types.emplace_back(leaf_type(first.block, types.size()), leaf_type(second.block, types.size()));
    if (one.dtype != other.dtype || one.rank() != other.rank()) throw Error(refusal);
  }
  StateWrites changed = first.writes;
  changed.insert(second.writes.begin(), second.writes.end());
  for (Side* side : {&first, &second}) align_writes(side->block, side->writes, changed, builder.states);
  Values results =
      choose(to_tensor(builder.graph, condition, DType::boolean), std::move(first.block), std::move(second.block));
  const Scoped undecided(builder.solver.learns, false);
  for (size_t position = 0; position < types.size(); ++position) {
    const auto& [one, other] = types[position];
    for (int axis = 0; axis < one.rank(); ++axis) {
      // Sizes that depend on data may differ, and the result's is then that of the branch which ran.
      if (one.shape[axis] == other.shape[axis] || depends_on_data(one.shape[axis]) ||
          depends_on_data(other.shape[axis]))
        continue;
      builder.agree(one.shape[axis], other.shape[axis], refusal);
      results[position] = builder.fit(results[position], axis, one.shape[axis], refusal);
    }
  }
  for (const auto& [name, number] : frame_->states) {
    if (changed.contains(number))
      set_state(name, results[types.size() + std::distance(changed.begin(), changed.find(number))]);
  }
  auto next = results.cbegin();
  return with_leaves(first.outline, next);
}

/// `given` holds wherever the branch runs.
Expander::Side Expander::record_branch(const Expression& expression, BlockId id, std::span<const Requirement> given) {
  const size_t constants = evaluated_.size();
  const size_t replaced = frame_->replaced.size();
  const Scoped leading(frame_->leading, frame_->leading);
  Side side;
  std::map<size_t, Value> overwritten;
  for (const auto& [name, number] : frame_->states) overwritten[number] = builder.states[number].now;
  side.block = builder.record([&] {
    for (const Requirement& part : given) {
      if (part.relation == Relation::equal) builder.solver.assume(part.left, part.right);
    }
    Values leaves;
    side.outline = guard(expression.focus, [&] {
      Object value = run_branch(id);
      builder.locate(expression.focus);
      side.description = describe(value);
      side.is_tensors = collect_leaves(builder.graph, value, leaves);
      return value;
    });
    std::erase_if(overwritten, [&](const auto& entry) { return builder.states[entry.first].now == entry.second; });
    for (const auto& [number, before] : overwritten)
      leaves.push_back(std::exchange(builder.states[number].now, before));
    return leaves;
  });
  auto output = side.block.graph.outputs().end() - std::ssize(overwritten);
  for (const auto& [number, before] : overwritten) side.writes[number] = output++->node;
  // Nothing that the branch has computed may be seen after it.
  for (; evaluated_.size() > constants; evaluated_.pop_back()) constants_.erase(evaluated_.back());
  for (; frame_->replaced.size() > replaced; frame_->replaced.pop_back()) {
    const auto& [name, value] = frame_->replaced.back();
    if (has_local(name)) frame_->locals[name] = value;
  }
  return side;
}

Object Expander::run_branch(BlockId id) {
  if (!id.valid()) return None();
  const size_t outer = frame_->order.size();
  Object value = run_statements(frame_->module->syntax[id]);
  for (; frame_->order.size() > outer; frame_->order.pop_back()) {
    frame_->locals.erase(frame_->order.back());
    frame_->states.erase(frame_->order.back());
  }
  return value;
}

}  // namespace tenon::lang

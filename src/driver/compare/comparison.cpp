#include "driver/compare/comparison.h"

#include <algorithm>
#include <deque>
#include <map>

#include <limits>
#include <tuple>
#include "driver/compare/replay.h"
#include "driver/compilation.h"
#include "driver/float_mode.h"
#include "driver/model.h"
#include "ir/complex.h"
#include "ir/state.h"
#include "ops/prepared.h"
#include "ops/strips.h"
#include "support/error.h"

namespace tenon {
namespace {

/// Far above what rounding gives in a deep network, and far below what a wrong formula does.
double default_relative(const std::vector<Trace>& traces) {
  double relative = 1e-3;
  for (const Trace& trace : traces) {
    for (const auto& [id, value] : trace.values)
      relative = std::max(relative, value.dtype() == DType::bf16 ? 1e-1 : value.dtype() == DType::f16 ? 2e-2 : 0);
  }
  return relative;
}

/// What compiled code gives up on purpose, if anything.
std::string losses_of(const Graph& graph, const CompileOptions& options) {
  if (std::string name = quantization_of(graph, options); name != "none") return name;
  const std::vector<bool> constant = constant_nodes(graph);
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    if (constant[index] && node.is(Composite::dequantize) && !format_of(node).is_exact) return "8-bit activations";
  }
  return "";
}

std::vector<Trace> trace_run(const Blueprint& blueprint, CompileOptions options, std::span<const NamedTensor> feeds) {
  options.traceable = true;
  std::vector<NamedItems> items;
  for (const auto& [name, tensor] : feeds) items.push_back({name, std::vector{tensor}});
  std::vector<Trace> traces;
  Model(blueprint, options).run_items(items, {.traces = &traces});
  if (traces.empty())
    fail("a built library keeps no graph to compare it with; compare the model that it was built from");
  return traces;
}

/// A model with `jit` regions runs several plans, each of which takes outputs of those before it.
class Comparer {
 public:
  Comparer(const std::vector<Trace>& traces, const CompileOptions& options, const CompareOptions& criteria, int threads)
      : traces_(traces), options_(options), criteria_(criteria), threads_(threads) {
    result_.quantization = losses_of(*traces[0].graph, options);
    result_.tolerance = {criteria.relative.value_or(default_relative(traces)), criteria.absolute};
    if (!result_.quantization.empty() && !criteria.relative)
      result_.tolerance = {0, std::numeric_limits<double>::max()};
    result_.is_against_saved = criteria.saved.has_value();
    if (!criteria.saved) return;
    for (const auto& [name, tensor] : *criteria.saved) unmatched_[name] = as_pairs(tensor);
  }

  Comparison run() && {
    for (const Trace& trace : traces_) {
      const Replay& replay = criteria_.saved
                                 ? replay_against_saved(trace)
                                 : replays_.emplace_back(trace, expected_inputs(trace), result_.tolerance, threads_);
      if (!result_.difference) result_.difference = replay.first_difference(options_);
      for (const auto& [id, value] : replay.compared()) add(value);
    }
    for (const auto& [name, tensor] : unmatched_) result_.unmatched.push_back(name);
    if (result_.values.empty() && criteria_.saved)
      fail("none of the saved arrays has the name of a value that the model computes");
    add_outputs();
    add_births();
    return std::move(result_);
  }

 private:
  /// A node of one of the plans.
  struct Place {
    const Replay* replay;
    NodeId node;
  };

  /// The output of a plan before that of `reader` which `input` is.
  std::optional<Place> giver_of(const Tensor& input, const Trace& reader) const {
    for (const Replay& replay : replays_) {
      const Trace& trace = replay.trace();
      for (size_t position = 0; &trace < &reader && position < trace.outputs.size(); ++position) {
        if (input.count() > 0 && trace.outputs[position].data() == input.data())
          return Place{&replay, trace.graph->outputs()[position].node};
      }
    }
    return std::nullopt;
  }

  std::vector<Tensor> expected_inputs(const Trace& trace) const {
    std::vector<Tensor> inputs = trace.inputs;
    for (Tensor& input : inputs) {
      const std::optional<Place> giver = giver_of(input, trace);
      const Tensor& expected = giver ? giver->replay->expected().at(giver->node) : input;
      if (expected.extents() == input.extents()) input = Tensor(expected);
    }
    return inputs;
  }

  const Replay& replay_against_saved(const Trace& trace) {
    const Graph& graph = *trace.graph;
    const std::vector<bool> live = live_nodes(graph);
    std::map<std::string, NodeId> named;
    // In the language, one name may be assigned in each of several calls. It stands for the last.
    for (const auto& [name, id] : graph.names) named[name] = id;
    if (&trace == &traces_.back()) {
      for (const auto& [name, id] : graph.outputs()) named[name] = id;
    }
    Replay::Values saved;
    std::map<NodeId, std::string> names;
    for (const auto& [name, id] : named) {
      const auto found = unmatched_.find(name);
      const bool is_handed_on = graph[id].op == Op::input && &trace != &traces_.front();
      if (found == unmatched_.end() || !live[id.index] || is_handed_on) continue;
      // Of two arrays for one value, such as the operand and the result of an Identity, the one that is further off
      // counts.
      const auto [kept, is_new] = saved.emplace(id, found->second);
      if (is_new || is_further_off(found->second, kept->second, trace, id)) {
        kept->second = found->second;
        names[id] = name;
      }
      unmatched_.erase(found);
    }
    for (const Input& input : graph.inputs()) unmatched_.erase(input.name);
    return replays_.emplace_back(trace, std::move(saved), names, result_.tolerance, threads_);
  }

  bool is_further_off(const Tensor& saved, const Tensor& other, const Trace& trace, NodeId id) const {
    const auto stored = trace.values.find(id);
    return stored != trace.values.end() && deviation_of(stored->second, saved, result_.tolerance).relative >
                                               deviation_of(stored->second, other, result_.tolerance).relative;
  }

  void add(const ComparedValue& value) {
    is_past_difference_ = is_past_difference_ || !value.total.is_within();
    result_.values.push_back(value);
    std::optional<Difference>& difference = result_.difference;
    if (!is_past_difference_ && value.own.relative > (largest_ ? largest_->own.relative : 0)) largest_ = value;
    if (difference && difference->blame == Blame::inherited) difference->largest_before = largest_;
  }

  void add_outputs() {
    const Replay& last = replays_.back();
    for (const auto& [name, id] : last.trace().graph->outputs()) {
      if (is_state(name) || !last.compared().contains(id)) continue;
      result_.outputs.push_back(last.compared().at(id));
      result_.outputs.back().site.name = name;
    }
  }

  /// Adds the birth that `cause` stands for, which lies in an earlier plan if that gave it, and says where it is.
  Place add_birth(const Replay* replay, NonFiniteValues::Cause cause, Birth birth) {
    while (true) {
      const Node& node = (*replay->trace().graph)[cause.node];
      const auto giver =
          node.op == Op::input ? giver_of(replay->trace().inputs[node.axis()], replay->trace()) : std::nullopt;
      const auto earlier = giver ? giver->replay->non_finite().cause_in(giver->node, birth.kind) : std::nullopt;
      if (!earlier) break;
      replay = giver->replay;
      cause = *earlier;
    }
    birth.site = replay->site_of(cause.node);
    birth.detail = cause.detail;
    if (const std::optional<Comparison> inner = replay->look_inside(cause.node, options_)) {
      const auto within = std::ranges::find(inner->births, birth.kind, &Birth::kind);
      if (within != inner->births.end()) std::tie(birth.site, birth.detail) = std::tie(within->site, within->detail);
    }
    result_.births.push_back(std::move(birth));
    return {replay, cause.node};
  }

  std::optional<Place> add_birth_for_outputs(NonFinite kind) {
    const Replay& last = replays_.back();
    for (const auto& [name, id] : last.trace().graph->outputs()) {
      if (is_state(name)) continue;
      if (const auto cause = last.non_finite().cause_in(id, kind))
        return add_birth(&last, *cause, {.kind = kind, .output = name});
    }
    return std::nullopt;
  }

  void add_births() {
    if (const std::optional<Place> nan = add_birth_for_outputs(NonFinite::nan)) {
      if (const auto cause = nan->replay->non_finite().cause_before(nan->node, NonFinite::infinity))
        add_birth(nan->replay, *cause, {.kind = NonFinite::infinity, .feeds_nan = true});
      return;
    }
    add_birth_for_outputs(NonFinite::infinity);
    for (const Replay& replay : replays_) {
      const auto cause = replay.non_finite().first_cause(NonFinite::nan);
      if (!cause) continue;
      add_birth(&replay, *cause, {.kind = NonFinite::nan});
      return;
    }
  }

  const std::vector<Trace>& traces_;
  const CompileOptions& options_;
  const CompareOptions& criteria_;
  int threads_;
  std::map<std::string, Tensor> unmatched_;
  std::deque<Replay> replays_;
  std::optional<ComparedValue> largest_;
  bool is_past_difference_ = false;
  Comparison result_;
};

}  // namespace

Comparison compare_model(const Blueprint& blueprint, const CompileOptions& options, std::span<const NamedTensor> feeds,
                         const CompareOptions& criteria) {
  const DefaultFloatMode mode;
  const std::vector<Trace> traces = trace_run(blueprint, options, feeds);
  return Comparer(traces, options, criteria, threads_of(options)).run();
}

}  // namespace tenon

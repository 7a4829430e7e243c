#include "driver/trace.h"

#include <algorithm>
#include <optional>

#include <utility>
#include "ir/complex.h"
#include "ir/state.h"
#include "ops/complex.h"
#include "plan/state.h"
#include "reference/interpreter.h"
#include "support/error.h"

namespace tenon {
namespace {

/// Copies what steps store, and undoes the layouts that the passes chose.
class Recording {
 public:
  explicit Recording(const Graph& graph) : graph_(graph) {}

  void learn_sizes(const Shape& shape, std::span<const int64_t> values) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Atom* atom = shape[axis].atom();
      if (atom != nullptr && atom->kind == Atom::Kind::symbol) symbols_.emplace(atom->name, values[axis]);
    }
  }

  void record(const Call& call, void* const* buffers, const int64_t* sizes) {
    learn_sizes(call.parameters, {sizes, call.parameters.size()});
    SymbolValues parameters;
    for (size_t position = 0; position < call.parameters.size(); ++position)
      parameters[parameter_name(position)] = sizes[position];
    const Graph& unit = call.unit.graph;
    const auto copy = [&](NodeId id, const Type& type, const void* data) {
      if (!values_.contains(id))
        values_[id] = Tensor::borrow(type.dtype, evaluate(type.shape, parameters), data).clone();
    };
    // What a branch or a loop gives is seen when a step reads it.
    for (size_t position = 0; position < call.arguments.size(); ++position, ++buffers) {
      const NodeId id = call.arguments[position];
      if (graph_[storage_of(graph_, id)].op == Op::result) copy(id, unit[unit.inputs()[position].node].type, *buffers);
    }
    for (size_t position = 0; position < call.results.size(); ++position, ++buffers)
      copy(call.results[position], unit[unit.outputs()[position].node].type, *buffers);
  }

  /// Adds the values that lie, rearranged or padded, in those that were stored.
  void unwrap() {
    for (int32_t index = graph_.size(); index-- > 0;) {
      const auto stored = values_.find({index});
      const Node& node = graph_[{index}];
      if (stored == values_.end() || node.operands.empty() || values_.contains(node.operands[0])) continue;
      if (const std::optional<Node> inverse = inverse_of(node, stored->second.extents()))
        values_[node.operands[0]] = interpret_node(*inverse, {&stored->second, 1}, symbols_);
    }
  }

  /// The value of a node that was stored, or that is a view of one without repeats.
  std::optional<Tensor> value_of(NodeId id) {
    std::vector<NodeId> views;
    for (; !values_.contains(id); id = graph_[id].operands[0]) {
      const Node& node = graph_[id];
      const bool repeats = node.op == Op::broadcast || node.op == Op::window;
      if (!node.is_view() || repeats || !is_known(node.shape()) || !is_known(node.sizes)) return std::nullopt;
      views.push_back(id);
    }
    for (; !views.empty(); id = views.back(), views.pop_back())
      values_[views.back()] = interpret_node(graph_[views.back()], {&values_[id], 1}, symbols_);
    return values_[id];
  }

 private:
  bool is_known(const Shape& sizes) const {
    return std::ranges::all_of(sizes,
                               [&](const Size& size) { return substitute(size, symbols_).constant().has_value(); });
  }

  /// The view of `node`, whose sizes are `extents`, that gives its operand back.
  std::optional<Node> inverse_of(const Node& node, const Extents& extents) const {
    Node inverse{.op = node.op, .type = graph_.operand(node).type};
    if (!is_known(inverse.shape()) || !is_known(node.sizes)) return std::nullopt;
    if (node.op == Op::reshape) return inverse;
    inverse.integers.assign(extents.size(), 1);
    if (node.op == Op::transpose) {
      for (int64_t axis = 0; axis < std::ssize(extents); ++axis) inverse.integers[node.integers[axis]] = axis;
      return inverse;
    }
    if (node.op != Op::pad) return std::nullopt;
    const Extents before = evaluate(node.sizes, symbols_);
    const Extents inner = evaluate(inverse.shape(), symbols_);
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (before[axis] < 0 || before[axis] + inner[axis] > extents[axis]) return std::nullopt;
    }
    inverse.op = Op::slice;
    inverse.sizes = node.sizes;
    return inverse;
  }

  const Graph& graph_;
  SymbolValues symbols_;
  std::map<NodeId, Tensor> values_;
};

/// A copy of each state of the graph as it lies in `memory`, by its input's name.
std::map<std::string, Tensor> states_in(const Graph& graph, const char* memory) {
  const StateLayout layout = state_layout(graph);
  std::map<std::string, Tensor> states;
  for (const Input& input : graph.inputs()) {
    if (!is_state(input.name)) continue;
    const Type& type = graph[input.node].type;
    states[input.name] =
        Tensor::borrow(type.dtype, evaluate(type.shape, {}), memory + layout.offsets.at(input.name)).clone();
  }
  return states;
}

}  // namespace

Tracer::Tracer(const Graph& graph) {
  Graph source = lower_complex(graph);
  const std::vector<bool> live = live_nodes(source);
  for (int32_t index = 0; index < source.size(); ++index) source.followed.push_back({live[index] ? index : -1});
  source_ = std::make_shared<const Graph>(std::move(source));
}

std::vector<Tensor> Tracer::trace(std::span<const Tensor* const> inputs, RunOptions options,
                                  const std::function<std::vector<Tensor>(const RunOptions&)>& run) const {
  std::vector<const Call*> calls;
  for_each_launch(schedule_, [&](const Schedule& schedule, const Step& step) {
    calls.push_back(&schedule == &schedule_ ? &step.call : nullptr);
  });
  Recording recording(*schedule_.graph);
  options.inspect = [&](int32_t step, void* const* buffers, const int64_t* sizes) {
    if (calls[step] != nullptr) recording.record(*calls[step], buffers, sizes);
  };
  std::vector<Trace>* traces = std::exchange(options.traces, nullptr);
  const std::map<std::string, Tensor> before = states_in(*source_, options.state);
  std::vector<Tensor> outputs = run(options);
  const std::map<std::string, Tensor> after = states_in(*source_, options.state);

  Trace& trace = traces->emplace_back(Trace{source_});
  for (const Input& input : source_->inputs()) {
    trace.inputs.push_back(is_state(input.name) ? before.at(input.name) : as_pairs(*inputs[trace.inputs.size()]));
    recording.learn_sizes((*source_)[input.node].shape(), trace.inputs.back().extents());
  }
  for (const Output& output : source_->outputs()) {
    trace.outputs.push_back(is_state(output.name) ? after.at(output.name) : as_pairs(outputs[trace.outputs.size()]));
    trace.values.emplace(output.node, trace.outputs.back());
  }
  recording.unwrap();
  const std::vector<NodeId>& counterparts = schedule_.graph->followed;
  for (int32_t index = 0; index < std::ssize(counterparts); ++index) {
    if (!counterparts[index].valid() || (*source_)[{index}].operands.empty()) continue;
    if (std::optional<Tensor> value = recording.value_of(counterparts[index]))
      trace.values.emplace(NodeId{index}, std::move(*value));
  }
  return outputs;
}

}  // namespace tenon

#include "plan/in_place.h"

#include <algorithm>

#include "ir/state.h"

namespace tenon {
namespace {

bool has_node(const Graph& graph, bool (*test)(const Node&)) {
  for (int32_t index = 0; index < graph.size(); ++index) {
    if (test(graph[{index}])) return true;
  }
  return false;
}

bool may_fail(const Step& step) {
  return step.control.valid() || has_node(step.call.unit.graph, [](const Node& node) {
           const bool divides = node.is(Function::divide) || node.is(Function::remainder);
           return node.op == Op::gather || node.op == Op::scatter || node.op == Op::check || node.op == Op::external ||
                  (divides && is_integer(node.type.dtype));
         });
}

/// Whether each element of the unit's input is read only for the element of the result that has its offset.
bool is_pointwise(const Unit& unit, size_t position) {
  const Graph& graph = unit.graph;
  const NodeId input = graph.inputs()[position].node;
  const Node& result = graph[graph.outputs()[0].node];
  if (size_of(result.type.dtype) != size_of(graph[input].type.dtype) || bytes_of(result) != bytes_of(graph[input]))
    return false;
  std::vector<bool> reached(graph.size());
  reached[input.index] = true;
  for (int32_t index = input.index + 1; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    reached[index] = std::ranges::any_of(node.operands, [&](NodeId id) -> bool { return reached[id.index]; });
    if (reached[index] && node.op != Op::map && node.op != Op::reshape) return false;
  }
  return true;
}

}  // namespace

std::map<NodeId, NodeId> overwritten_values(const Schedule& schedule) {
  const Graph& graph = *schedule.graph;
  std::map<NodeId, const Step*> last_reader;
  const Step* first_safe = schedule.steps.data();
  for (const Step& step : schedule.steps) {
    for (const NodeId id : step.call.arguments) last_reader[id] = &step;
    if (may_fail(step)) first_safe = &step + 1;
  }
  std::map<std::string, NodeId> states;
  for (const Input& input : graph.inputs()) {
    if (is_state(input.name)) states[input.name] = input.node;
  }
  std::map<NodeId, NodeId> outputs;  // With the state that each is the next value of, if any.
  for (const Output& output : graph.outputs()) {
    const NodeId id = storage_of(graph, output.node);
    last_reader[id] = nullptr;
    outputs[id] = is_state(output.name) ? states.at(output.name) : NodeId{};
  }

  std::map<NodeId, NodeId> overwritten;
  for (const Step& step : schedule.steps) {
    const Call& call = step.call;
    if (step.control.valid() || call.unit.generator == Generator::interpreter || call.unit.in_place) continue;
    const auto output = outputs.find(call.results[0]);
    const bool is_hinted = has_node(call.unit.graph, [](const Node& node) { return hints_of(node.origin).in_place; });
    for (size_t position = 0; position < call.arguments.size(); ++position) {
      const NodeId id = call.arguments[position];
      const bool is_wanted = output == outputs.end() ? is_hinted && graph[id].op != Op::input && !is_weight(graph, id)
                                                     : output->second == id && &step >= first_safe;
      if (is_wanted && last_reader[id] == &step && is_pointwise(call.unit, position))
        overwritten.emplace(call.results[0], id);
    }
  }
  return overwritten;
}

}  // namespace tenon

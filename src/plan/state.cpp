#include "plan/state.h"

#include <algorithm>

#include "ir/state.h"
#include "plan/memory.h"

namespace tenon {
namespace {

/// Whether the step is a scatter that reads its data from memory, and for nothing but to copy it.
bool could_be_in_place(const Step& step) {
  const Graph& graph = step.call.unit.graph;
  if (step.control.valid() || step.call.unit.generator != Generator::loops) return false;
  const Node& node = graph[step.call.unit.anchor];
  return node.op == Op::scatter && graph.operand(node).op == Op::input &&
         users_of(graph)[node.operands[0].index].size() == 1;
}

}  // namespace

StateLayout state_layout(const Graph& graph) {
  StateLayout layout;
  for (const Input& input : graph.inputs()) {
    if (!is_state(input.name)) continue;
    layout.offsets[input.name] = layout.bytes;
    layout.bytes = round_up(bytes_of(graph[input.node]) + layout.bytes, kBufferAlignment).constant().value();
  }
  return layout;
}

void write_state_in_place(Schedule& schedule) {
  const Graph& graph = *schedule.graph;
  if (graph.inputs().empty() || !is_state(graph.inputs().back().name)) return;
  std::map<NodeId, Step*> maker;
  std::map<NodeId, const Step*> last_reader;
  for (Step& step : schedule.steps) {
    for (const NodeId id : step.call.results) maker[id] = &step;
    for (const NodeId id : step.call.arguments) last_reader[id] = &step;
  }
  for (const Output& output : graph.outputs()) last_reader[storage_of(graph, output.node)] = nullptr;

  for (const Output& output : graph.outputs()) {
    if (!is_state(output.name)) continue;
    std::vector<Step*> chain;
    NodeId id = storage_of(graph, output.node);
    while (maker.contains(id) && could_be_in_place(*maker[id]) && last_reader[graph[id].operands[0]] == maker[id]) {
      chain.push_back(maker[id]);
      id = graph[id].operands[0];
    }
    if (graph[id].op != Op::input || graph.inputs()[graph[id].axis()].name != output.name) continue;
    for (Step* step : chain) {
      step->call.unit.in_place = true;
      step->call.key += "-in-place";
    }
  }
}

}  // namespace tenon

#include "ir/subgraph.h"

#include <map>

#include "support/error.h"

namespace tenon {

Graph fixed_subgraph(const Graph& graph, NodeId id, std::string_view subject) {
  std::map<NodeId, NodeId> copies = {{id, {}}};
  for (auto next = copies.rbegin(); next != copies.rend(); ++next) {
    for (const NodeId operand : graph[next->first].operands) copies[operand];
  }
  Graph result;
  for (auto& [source, copy] : copies) {
    Node node = graph[source];
    const bool is_fixed =
        node.op != Op::input && node.op < Op::bind && static_extents(node.shape()) && static_extents(node.sizes);
    if (!is_fixed) throw Error(locate(graph[id].origin, fmt::format("{} cannot depend on a run", subject)));
    for (NodeId& operand : node.operands) operand = copies.at(operand);
    copy = result.add(std::move(node));
  }
  result.add_output("", copies.at(id));
  return result;
}

NodeId append_fixed(Graph& graph, const Graph& fixed) {
  const int32_t first = graph.size();
  for (int32_t index = 0; index < fixed.size(); ++index) {
    Node node = fixed[{index}];
    node.origin = nullptr;
    for (NodeId& operand : node.operands) operand.index += first;
    graph.add(std::move(node));
  }
  return {first + fixed.outputs()[0].node.index};
}

}  // namespace tenon

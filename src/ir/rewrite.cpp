#include "ir/rewrite.h"

#include "support/error.h"

namespace tenon {

Node Rewriting::carry(NodeId id) const {
  Node node = from[id];
  for (NodeId& operand : node.operands) operand = counterparts[operand.index];
  return node;
}

Graph rewrite(const Graph& graph, const Rule& rule) {
  Rewriting rewriting{graph, {}, std::vector<NodeId>(graph.size())};
  Graph& result = rewriting.to;
  for (const Input& input : graph.inputs()) {
    result.current_origin = graph[input.node].origin;
    rewriting.counterparts[input.node.index] =
        result.add_input(input.name, graph[input.node].type, input.default_value);
    if (input.pinned) result.pin_input(result.inputs().size() - 1);
  }
  for (const Requirement& requirement : graph.requirements()) result.require(requirement);

  const std::vector<bool> live = live_nodes(graph);
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    if (!live[index] || node.op == Op::input) continue;
    result.current_origin = node.origin;
    result.current_strict = node.strict;
    rewriting.counterparts[index] = rule(rewriting, {index});
  }
  result.current_origin = nullptr;
  result.current_strict = false;
  for (const Output& output : graph.outputs())
    result.add_output(output.name, rewriting.counterparts[output.node.index]);
  return std::move(result);
}

Node substitute(Node node, const Substitution& replacement) {
  for (Size& size : node.type.shape) size = substitute(size, replacement);
  for (Size& size : node.sizes) size = substitute(size, replacement);
  return node;
}

}  // namespace tenon

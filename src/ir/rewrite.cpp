#include "ir/rewrite.h"

#include "ir/block.h"
#include "support/error.h"

namespace tenon {
namespace {

/// A pass may read through the views of a value and leave them dead. They are copied, still dead, to say how it lies.
void follow_values(Rewriting& rewriting) {
  const Graph& from = rewriting.from;
  for (int32_t index = 0; index < from.size() && !from.followed.empty(); ++index) {
    const Node& node = from[{index}];
    NodeId& counterpart = rewriting.counterparts[index];
    if (!counterpart.valid() && node.is_view() && rewriting.counterparts[node.operands[0].index].valid())
      counterpart = rewriting.to.add(rewriting.carry({index}));
  }
  for (const NodeId id : from.followed)
    rewriting.to.followed.push_back(id.valid() ? rewriting.counterparts[id.index] : id);
}

}  // namespace

Node Rewriting::carry(NodeId id) const {
  Node node = from[id];
  for (NodeId& operand : node.operands) operand = counterparts[operand.index];
  return node;
}

Graph rewrite(const Graph& graph, const Rule& rule) {
  Rewriting rewriting{graph, {}, std::vector<NodeId>(graph.size())};
  Graph& result = rewriting.to;
  result.precision = graph.precision;
  result.quantize = graph.quantize;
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
  follow_values(rewriting);
  for (const Output& output : graph.outputs())
    result.add_output(output.name, rewriting.counterparts[output.node.index]);
  return std::move(result);
}

Node substitute(Node node, const Substitution& replacement) {
  for (Size& size : node.type.shape) size = substitute(size, replacement);
  for (Size& size : node.sizes) size = substitute(size, replacement);
  if (!node.control) return node;

  const auto with_sizes = [&](const Graph& block) {
    Graph result;
    for (int32_t index = 0; index < block.size(); ++index) {
      Node inner = substitute(block[{index}], replacement);
      if (inner.op == Op::input) {
        result.add_input(block.inputs()[inner.axis()].name, inner.type);
      } else {
        result.add(std::move(inner));
      }
    }
    for (const Output& output : block.outputs()) result.add_output(output.name, output.node);
    try {
      for (const Requirement& requirement : block.requirements()) result.require(substitute(requirement, replacement));
    } catch (const Error& error) {
      return failing_block(result, error.what());
    }
    return result;
  };
  return with_blocks(std::move(node), with_sizes);
}

Requirement substitute(Requirement requirement, const Substitution& replacement) {
  requirement.left = substitute(requirement.left, replacement);
  requirement.right = substitute(requirement.right, replacement);
  return requirement;
}

}  // namespace tenon

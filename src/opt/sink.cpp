// Moving constants into the blocks that read them, where they can be folded, packed and fused.
#include <algorithm>
#include <map>

#include "ir/block.h"
#include "ir/rewrite.h"
#include "opt/passes.h"

namespace tenon {
namespace {

/// For each node, whether it is made of constants and sizes by views and maps alone.
std::vector<bool> fixed_nodes(const Graph& graph) {
  std::vector<bool> fixed(graph.size());
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    const bool is_light = (node.op != Op::input && node.op <= Op::concat) || node.is(Composite::dequantize);
    fixed[index] = is_light && std::ranges::all_of(node.operands, [&](NodeId id) -> bool { return fixed[id.index]; });
  }
  return fixed;
}

/// Copies `id` and all that it is made of, each node once.
NodeId copy_into(Graph& block, const Graph& graph, NodeId id, std::map<NodeId, NodeId>& copies) {
  std::set<NodeId> needed = {id};
  for (auto next = needed.rbegin(); next != needed.rend(); ++next) {
    if (!copies.contains(*next)) needed.insert(graph[*next].operands.begin(), graph[*next].operands.end());
  }
  for (const NodeId source : needed) {
    if (copies.contains(source)) continue;
    Node node = graph[source];
    for (NodeId& operand : node.operands) operand = copies.at(operand);
    copies[source] = block.add(std::move(node));
  }
  return copies.at(id);
}

/// The block with its fixed operands inside it, but for the first `carried`. Those that stay are added to `kept`.
Graph with_fixed_inside(const Graph& graph, const std::vector<bool>& fixed, const Graph& block,
                        std::span<const NodeId> operands, size_t carried, std::vector<NodeId>& kept) {
  Graph result;
  for (const Requirement& requirement : block.requirements()) result.require(requirement);
  std::map<NodeId, NodeId> copies;
  std::vector<NodeId> moved(block.size());
  for (int32_t index = 0; index < block.size(); ++index) {
    Node node = block[{index}];
    if (node.op != Op::input) {
      for (NodeId& operand : node.operands) operand = moved[operand.index];
      moved[index] = result.add(std::move(node));
    } else if (const NodeId operand = operands[node.axis()]; node.axis() < carried || !fixed[operand.index]) {
      moved[index] = result.add_input(block.inputs()[node.axis()].name, node.type);
      kept.push_back(operand);
    } else {
      // The block may write the same sizes in another way.
      moved[index] =
          result.add({.op = Op::reshape, .type = node.type, .operands = {copy_into(result, graph, operand, copies)}});
    }
  }
  for (const Output& output : block.outputs()) result.add_output(output.name, moved[output.node.index]);
  return result;
}

}  // namespace

Graph sink_constants(const Graph& graph) {
  if (!has_blocks(graph)) return graph;
  const std::vector<bool> fixed = fixed_nodes(graph);
  return rewrite(graph, [&](Rewriting& rewriting, NodeId id) {
    const Node& old = graph[id];
    if (old.op != Op::branch && old.op != Op::loop) return rewriting.to.add(rewriting.carry(id));
    Node node = old;
    node.operands.resize(old.op == Op::branch ? 1 : 0);
    Control control{.symbols = old.control->symbols};
    for (const Graph& block : old.control->blocks) {
      const std::span<const NodeId> operands = block_operands(old, control.blocks.size());
      const size_t carried = old.op == Op::loop ? carried_count(old) : 0;
      control.blocks.push_back(with_fixed_inside(graph, fixed, block, operands, carried, node.operands));
    }
    node.control = std::make_shared<const Control>(std::move(control));
    for (NodeId& operand : node.operands) operand = rewriting.counterparts[operand.index];
    return rewriting.to.add(std::move(node));
  });
}

}  // namespace tenon

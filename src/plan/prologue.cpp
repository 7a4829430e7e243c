#include "plan/prologue.h"

#include <algorithm>

#include "plan/rows.h"

namespace tenon {
namespace {

constexpr int kCheapPrologue = 8;
/// A product with more columns stages its left operand too often for that to compute anything.
constexpr int64_t kMostPrologueColumns = 512;
/// Winograd's stages are joined if the weights of this many pairs of channels stay in the cache, and an image may have
/// enough tiles to pay for reading them on every thread.
constexpr int64_t kMostJoinedPairs = 6144;
constexpr int64_t kFewestJoinedTiles = 36;

}  // namespace

bool repeats_operand(const Node& node, size_t position) {
  if (node.op == Op::window)
    return at_most((node.shape()[node.axis() + 1] - 1) * node.integers[2] + 1, node.integers[1]) != Truth::yes;
  if (node.is(Composite::packed_contract))
    return position > 0 || at_most(node.shape().back(), kMostPrologueColumns) != Truth::yes;
  return node.op == Op::broadcast || node.op == Op::contract || node.op == Op::gather || node.op == Op::external;
}

bool reads_columns(const Graph& graph, const Node& node) {
  if (!node.is(Composite::packed_contract)) return false;
  const Node& left = graph.operand(node);
  const int rank = left.type.rank();
  return left.op == Op::transpose && left.type.dtype == DType::f32 && rank + 1 == graph.operand(node, 1).type.rank() &&
         left.integers[rank - 2] == rank - 1;
}

std::vector<bool> cheap_prologues(const Graph& graph, const std::vector<std::vector<NodeId>>& users,
                                  const std::vector<bool>& stored) {
  std::vector<int> costs;
  std::vector<bool> cheap;
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    // What is repeated along a row is best computed in one kernel with the rest of the row, as in a norm.
    const bool repeats_rows =
        node.op == Op::broadcast && node.type.rank() > 0 && graph.operand(node).shape().back() != 1;
    const bool is_free = repeats_rows || node.op == Op::concat || node.op == Op::pad;
    int cost = is_free ? 0 : cost_of(node);
    for (const NodeId operand : node.operands) {
      const bool apart = stored[operand.index] || (node.op != Op::broadcast && users[operand.index].size() > 1);
      if (!is_free && !apart) cost += costs[operand.index];
    }
    costs.push_back(std::min(cost, kCheapPrologue + 1));
    cheap.push_back(cost <= kCheapPrologue);
  }
  return cheap;
}

std::vector<NodeId> joined_stages(const Graph& graph, const std::vector<std::vector<NodeId>>& users, NodeId anchor) {
  const Node& output = graph[anchor];
  if (!output.is(Composite::winograd_output)) return {};
  const Node& products = graph.operand(output);
  if (!products.is(Composite::packed_contract) || !graph.operand(products).is(Composite::winograd_input)) return {};
  const Shape& points = graph.operand(products).shape();
  std::vector<NodeId> stages = {output.operands[0], products.operands[0]};
  if (at_most(points.back() * output.shape().back(), kMostJoinedPairs) != Truth::yes ||
      at_most(kFewestJoinedTiles, points[2] * points[3]) == Truth::no ||
      std::ranges::any_of(stages, [&](NodeId stage) { return users[stage.index].size() > 1; }))
    return {};
  return stages;
}

}  // namespace tenon

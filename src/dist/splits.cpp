#include "dist/splits.h"

#include "opt/weight_storage.h"

namespace tenon::dist {
namespace {

/// Sharing a smaller weight would cost more than it saves.
constexpr int64_t kFewestElements = 1024;

bool is_large_constant(const Graph& graph, const std::vector<bool>& constant, NodeId id) {
  return constant[id.index] && product(graph[id].shape()).offset() >= kFewestElements;
}

}  // namespace

bool applies_weight(const Graph& graph, const std::vector<bool>& constant, const Node& node) {
  const bool multiplies =
      (node.op == Op::contract && graph.operand(node, 1).type.rank() == 2) || node.is(Composite::conv);
  return multiplies && !constant[node.operands[0].index] && is_large_constant(graph, constant, node.operands[1]);
}

bool looks_up(const Graph& graph, const std::vector<bool>& constant, const Node& node) {
  return takes_rows(graph, node) && is_large_constant(graph, constant, node.operands[0]);
}

bool is_heavy(const Graph& graph, const std::vector<bool>& constant, const Node& node) {
  return node.op == Op::contract || node.op == Op::external || node.op == Op::branch || node.op == Op::loop ||
         node.is(Composite::conv) || node.is(Composite::attention) || looks_up(graph, constant, node);
}

}  // namespace tenon::dist

#include "ops/prepared.h"

#include <algorithm>

#include "ops/composite.h"
#include "ops/strips.h"

namespace tenon {
namespace {

/// The nodes that `id` is computed from, and itself, operands first and from left to right. It leaves out `known`.
std::vector<NodeId> cone_of(const Graph& graph, NodeId id, const std::map<NodeId, NodeId>& known = {}) {
  std::vector<NodeId> order;
  std::set<NodeId> seen;
  std::vector<std::pair<NodeId, size_t>> path;
  if (!known.contains(id)) path.emplace_back(id, 0);
  while (!path.empty()) {
    const auto [current, position] = path.back();
    ++path.back().second;
    if (position == graph[current].operands.size()) {
      order.push_back(current);
      path.pop_back();
    } else if (const NodeId next = graph[current].operands[position];
               !known.contains(next) && seen.insert(next).second) {
      path.emplace_back(next, 0);
    }
  }
  return order;
}

Node with_operands(Node node, const std::map<NodeId, NodeId>& copies) {
  for (NodeId& operand : node.operands) operand = copies.at(operand);
  return node;
}

}  // namespace

std::vector<bool> constant_nodes(const Graph& graph) {
  std::vector<bool> constant(graph.size());
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    constant[index] = node.op != Op::input && node.op < Op::external &&
                      std::ranges::all_of(
                          node.operands, [&](NodeId id) -> bool { return constant[id.index]; }) &&
                      static_extents(node.shape()) && static_extents(node.sizes);
  }
  return constant;
}

Value Recipe::copy(NodeId id) {
  for (const NodeId next : cone_of(source_, id, copies_))
    copies_[next] = graph_.add(with_operands(source_[next], copies_));
  return {&graph_, copies_.at(id)};
}

Value Recipe::prepare(Graph& graph, Value value, int64_t unit) const {
  auto body = std::make_shared<Graph>();
  std::map<NodeId, NodeId> copies;
  std::vector<Value> constants;
  for (const NodeId id : cone_of(graph_, value.id)) {
    const Node& node = graph_[id];
    if (node.op == Op::constant) constants.push_back(constant(graph, node.tensor));
    copies[id] = node.op == Op::constant ? body->add_input(std::to_string(constants.size()), node.type)
                                         : body->add(with_operands(node, copies));
  }
  body->add_output("", copies.at(value.id));
  // A call needs an operand.
  if (constants.empty()) {
    constants.push_back(constant(graph, Tensor::filled({}, {2})));
    body->add_input("0", constants[0].type());
  }
  return call({.composite = Composite::prepare, .integers = {unit}, .body = std::move(body)}, constants);
}

Value define_prepare(const Node& node, const std::vector<Value>& operands) {
  Graph& graph = *operands[0].graph;
  std::map<NodeId, NodeId> copies;
  for (int32_t index = 0; index < node.body->size(); ++index) {
    const Node& inner = (*node.body)[{index}];
    copies[{index}] = inner.op == Op::input ? operands[inner.axis()].id : graph.add(with_operands(inner, copies));
  }
  const Value result{&graph, copies.at(node.body->outputs()[0].node)};
  return node.integers[0] == 0 ? result : in_strips(result, node.integers[0]);
}

}  // namespace tenon

#include "plan/unit.h"

#include <algorithm>
#include <map>

#include "ir/print.h"
#include "ir/rewrite.h"
#include "support/hash.h"

namespace tenon {

namespace {

/// The group's nodes in an order that depends only on how they are connected: operands first, from left to right.
std::vector<NodeId> canonical_order(const Graph& graph, const Group& group) {
  std::set<NodeId> unvisited(group.nodes.begin(), group.nodes.end());
  std::vector<NodeId> order;
  std::vector<std::pair<NodeId, size_t>> path;
  for (const NodeId result : group.results) {
    if (unvisited.erase(result) > 0) path.emplace_back(result, 0);
    while (!path.empty()) {
      const auto [id, position] = path.back();
      ++path.back().second;
      if (position == graph[id].operands.size()) {
        order.push_back(id);
        path.pop_back();
      } else if (unvisited.erase(graph[id].operands[position]) > 0) {
        path.emplace_back(graph[id].operands[position], 0);
      }
    }
  }
  return order;
}

}  // namespace

std::string parameter_name(size_t position) { return "p" + std::to_string(position); }

Size thread_count() { return Size::symbol("$threads"); }

Call extract(const Graph& graph, const Group& group) {
  Call call{.unit = {.generator = group.generator}, .results = group.results};
  if (group.generator == Generator::control) {
    for (const NodeId operand : graph[group.anchor].operands) call.arguments.push_back(storage_of(graph, operand));
    return call;
  }
  const Substitution by_parameter = [&](const Atom& atom) -> std::optional<Size> {
    if (!atom.nonnegative) return std::nullopt;
    const Size size = Size::of(std::make_shared<const Atom>(atom));
    const size_t position = std::ranges::find(call.parameters, size) - call.parameters.begin();
    if (position == call.parameters.size()) call.parameters.push_back(size);
    return Size::symbol(parameter_name(position));
  };

  Graph& inner = call.unit.graph;
  std::map<NodeId, NodeId> counterparts;
  for (const NodeId id : canonical_order(graph, group)) {
    Node node = graph[id];
    for (NodeId& operand : node.operands) {
      if (!counterparts.contains(operand)) {
        const Type type = substitute(Node{.type = graph[operand].type}, by_parameter).type;
        counterparts[operand] = inner.add_input("b" + std::to_string(call.arguments.size()), type);
        call.arguments.push_back(operand);
      }
      operand = counterparts[operand];
    }
    counterparts[id] = inner.add(substitute(std::move(node), by_parameter));
  }
  for (const NodeId result : group.results) {
    inner.add_output("b" + std::to_string(inner.inputs().size() + inner.outputs().size()), counterparts.at(result));
  }
  call.unit.anchor = counterparts.at(group.anchor);
  call.unit.parameter_count = call.parameters.size();
  call.key = content_key(print(inner, {.origins = false}));
  return call;
}

void mark_weights(const Graph& graph, Call& call) {
  for (size_t position = 0; position < call.unit.graph.inputs().size(); ++position) {
    if (!is_weight(graph, call.arguments[position])) continue;
    call.unit.weights.push_back(call.unit.graph.inputs()[position].node);
    call.key += "-" + std::to_string(position);
  }
}

Size in_model_terms(const Call& call, const Size& size) {
  return substitute(size, [&](const Atom& atom) -> std::optional<Size> {
    for (size_t position = 0; atom.kind == Atom::Kind::symbol && position < call.parameters.size(); ++position) {
      if (atom.name == parameter_name(position)) return call.parameters[position];
    }
    return std::nullopt;
  });
}

}  // namespace tenon

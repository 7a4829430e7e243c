#include "opt/specialize.h"

#include "ir/rewrite.h"

namespace tenon {

Graph specialize(const Graph& graph, const Assumptions& assumptions) {
  const Substitution replacement = [&](const Atom& atom) -> std::optional<Size> {
    const auto found = assumptions.symbols.find(atom.name);
    return atom.kind == Atom::Kind::symbol && found != assumptions.symbols.end() ? std::optional(found->second)
                                                                                 : std::nullopt;
  };
  // Inputs and requirements change here, which `rewrite` keeps, and every node keeps its position.
  Graph result;
  for (Requirement requirement : graph.requirements()) {
    requirement.left = substitute(requirement.left, replacement);
    requirement.right = substitute(requirement.right, replacement);
    result.require(std::move(requirement));
  }
  for (int32_t index = 0; index < graph.size(); ++index) {
    Node node = assumptions.symbols.empty() ? graph[{index}] : substitute(graph[{index}], replacement);
    if (node.op != Op::input) {
      result.add(std::move(node));
    } else if (const Input& input = graph.inputs()[node.integers[0]]; assumptions.defaulted.contains(input.name)) {
      result.add({.op = Op::constant, .type = node.type, .tensor = *input.default_value});
    } else {
      result.add_input(input.name, node.type, input.default_value);
      if (input.pinned) result.pin_input(result.inputs().size() - 1);
    }
  }
  for (const Output& output : graph.outputs()) result.add_output(output.name, output.node);
  return result;
}

std::map<std::string, Size> symbols_that_meet(const Graph& graph) {
  std::map<std::string, Size> leaders;
  const auto leader_of = [&](Size size) {
    while (leaders.contains(size.atom()->name)) size = leaders[size.atom()->name];
    return size;
  };
  for (const Requirement& requirement : graph.requirements()) {
    const Atom* joint = requirement.right.atom();
    if (joint == nullptr || joint->kind != Atom::Kind::broadcast) continue;
    std::optional<Size> first;
    for (const Size& operand : joint->operands) {
      if (operand.atom() == nullptr || operand.atom()->kind != Atom::Kind::symbol) continue;
      const Size leader = leader_of(operand);
      if (!first) first = leader;
      if (leader != *first) leaders[leader.atom()->name] = *first;
    }
  }
  for (auto& [name, leader] : leaders) leader = leader_of(leader);
  return leaders;
}

}  // namespace tenon

#include "opt/specialize.h"

#include <algorithm>

#include "ir/rewrite.h"

namespace tenon {
namespace {

using Replacements = std::map<std::string, Size>;

Substitution by_name(const Replacements& replacements) {
  return [&](const Atom& atom) -> std::optional<Size> {
    const auto found = replacements.find(atom.name);
    return atom.kind == Atom::Kind::symbol && found != replacements.end() ? std::optional(found->second) : std::nullopt;
  };
}

/// Makes the two equal, if one is a symbol and the other is a sum of products of other symbols.
bool unify(Replacements& replacements, const Size& first, const Size& second) {
  Size kept = substitute(first, by_name(replacements));
  Size replaced = substitute(second, by_name(replacements));
  for (int side = 0; side < 2 && kept != replaced; ++side, std::swap(kept, replaced)) {
    const Atom* symbol = replaced.atom();
    if (symbol == nullptr || symbol->kind != Atom::Kind::symbol || kept.constant() || !is_nonnegative(kept)) continue;
    if (any_atom(kept, [&](const Atom& atom) { return atom.kind != Atom::Kind::symbol || atom.name == symbol->name; }))
      continue;
    const Replacements one = {{symbol->name, kept}};
    for (auto& [name, size] : replacements) size = substitute(size, by_name(one));
    replacements[symbol->name] = kept;
    return true;
  }
  return kept == replaced;
}

/// Makes the two equal by giving two inputs the same shape, as ids and their mask have, if that does it.
void unify_by_inputs(const Graph& graph, Replacements& replacements, const Size& first, const Size& second) {
  const auto shapes_that_bear_on = [&](const Size& size) {
    std::vector<Shape> shapes;
    for (const Input& input : graph.inputs()) {
      const Shape& shape = graph[input.node].shape();
      const auto in_shape = [&](const Atom& atom) { return std::ranges::count(shape, Size::symbol(atom.name)) > 0; };
      if (any_atom(size, in_shape) && std::ranges::count(shapes, shape) == 0) shapes.push_back(shape);
    }
    return shapes;
  };
  for (const Shape& left : shapes_that_bear_on(first)) {
    for (const Shape& right : shapes_that_bear_on(second)) {
      Replacements trial = replacements;
      for (size_t axis = 0; axis < left.size() && left.size() == right.size(); ++axis)
        unify(trial, left[axis], right[axis]);
      if (substitute(first, by_name(trial)) != substitute(second, by_name(trial))) continue;
      replacements = std::move(trial);
      return;
    }
  }
}

}  // namespace

Graph specialize(const Graph& graph, const Assumptions& assumptions) {
  const Substitution replacement = by_name(assumptions.symbols);
  // Inputs and requirements change here, which `rewrite` keeps, and every node keeps its position.
  Graph result;
  result.precision = graph.precision;
  result.quantize = graph.quantize;
  for (const Requirement& requirement : graph.requirements()) result.require(substitute(requirement, replacement));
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
  result.names = graph.names;
  return result;
}

std::map<std::string, Size> symbols_that_meet(const Graph& graph) {
  Replacements replacements;
  for (const Requirement& requirement : graph.requirements()) {
    const Atom* joint = requirement.right.atom();
    if (joint == nullptr || joint->kind != Atom::Kind::broadcast || depends_on_data(requirement.right)) continue;
    for (const Size& other : std::span(joint->operands).subspan(1)) {
      if (!unify(replacements, joint->operands[0], other))
        unify_by_inputs(graph, replacements, joint->operands[0], other);
    }
  }
  const auto is_broken = [&](const Requirement& requirement) {
    return holds(substitute(requirement, by_name(replacements))) == Truth::no;
  };
  // Then the model runs only with a size of 1 broadcast.
  return std::ranges::any_of(graph.requirements(), is_broken) ? Replacements{} : replacements;
}

}  // namespace tenon

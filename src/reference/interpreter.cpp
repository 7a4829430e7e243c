#include "reference/interpreter.h"

#include <algorithm>
#include "ir/external.h"
#include "ops/arithmetic.h"
#include "ops/composite.h"
#include "ops/math.h"
#include "reference/control.h"
#include "reference/primitives.h"
#include "support/error.h"

namespace tenon {
namespace {

void bind_symbols(const Graph& graph, std::span<const Tensor> inputs, SymbolValues& symbols) {
  expect(inputs.size() == graph.inputs().size(), "every input has a value");
  for (const bool checking : {false, true}) {
    for (size_t position = 0; position < inputs.size(); ++position) {
      const Type& type = graph[graph.inputs()[position].node].type;
      const Extents& given = inputs[position].extents();
      if (type.dtype != inputs[position].dtype() || type.rank() != given.size() ||
          (checking && evaluate(type.shape, symbols) != given)) {
        fail("input '{}' must be {}, but is {}", graph.inputs()[position].name, to_string(type),
             describe(inputs[position].dtype(), given));
      }
      for (int axis = 0; axis < type.rank(); ++axis) {
        const Atom* atom = type.shape[axis].atom();
        if (atom != nullptr && atom->kind == Atom::Kind::symbol) symbols.emplace(atom->name, given[axis]);
      }
    }
  }
}

/// Checks those of `pending` whose symbols all have values, and leaves the others.
void check_requirements(std::vector<Requirement>& pending, const SymbolValues& symbols) {
  std::erase_if(pending, [&](Requirement requirement) {
    requirement.left = substitute(requirement.left, symbols);
    requirement.right = substitute(requirement.right, symbols);
    if (depends_on_data(requirement.left) || depends_on_data(requirement.right)) return false;
    if (holds(requirement) != Truth::yes) throw Error(locate(requirement.origin, explain(requirement)));
    return true;
  });
}

/// Interprets a composite, or a function that has a formula, through its definition at the operands' sizes.
Tensor interpret_definition(Node node, std::span<const Tensor> operands, const SymbolValues& symbols) {
  Graph graph;
  std::vector<Value> values;
  for (const Tensor& operand : operands) values.push_back(constant(graph, operand));
  node.sizes = shape_of(evaluate(node.sizes, symbols));
  const Value result =
      node.op == Op::call ? expand(node, values) : apply_formula(formula_of(node.function, node.type.dtype), values);
  graph.add_output("", result.id);
  return interpret(graph, {})[0];
}

Tensor call_external(const Node& node, std::span<const Tensor> operands, const Extents& extents, const Extents& sizes) {
  std::vector<Tensor> arguments(operands.begin(), operands.end());
  if (!sizes.empty()) arguments.push_back(Tensor::of(DType::i64, {std::ssize(sizes)}, sizes));
  return node.external->compute(arguments, extents);
}

Tensor interpret_located(const Node& node, std::span<const Tensor> operands, const SymbolValues& symbols) {
  try {
    return interpret_node(node, operands, symbols);
  } catch (const Error& error) {
    throw Error(locate(node.origin, error.what()));
  }
}

}  // namespace

Tensor interpret_node(const Node& node, std::span<const Tensor> operands, const SymbolValues& symbols) {
  const Extents extents = evaluate(node.shape(), symbols);
  const Extents sizes = evaluate(node.sizes, symbols);
  if (node.op == Op::call || (node.op == Op::map && has_formula(node.function))) {
    return interpret_definition(node, operands, symbols);
  }
  switch (node.op) {
    case Op::constant: return node.tensor;
    case Op::external: return call_external(node, operands, extents, sizes);
    case Op::fill: return Tensor::filled(node.scalar, extents);
    case Op::size: return Tensor::filled(Scalar::of_integer(DType::i64, sizes[0]), extents);
    case Op::iota: return reference::iota(extents, node.axis());
    case Op::map: return compute(node.function, node.type.dtype, operands);
    case Op::reshape: return operands[0].reshaped(extents);
    case Op::transpose:
    case Op::broadcast:
    case Op::slice:
    case Op::window: return reference::view(node, operands[0], extents, sizes);
    case Op::pad: return reference::pad(operands[0], extents, sizes, node.scalar);
    case Op::concat: return reference::concat(operands, extents, node.axis());
    case Op::reduce:
    case Op::scan: return reference::combine(node, operands[0], extents);
    case Op::contract: return reference::contract(operands[0], operands[1], node.type.dtype, extents);
    case Op::check:
      for (int64_t position = 0; position < operands[1].count(); ++position) {
        if (operands[1].at(position).bits == 0) throw Error(node.message);
      }
      return operands[0];
    case Op::sort: return reference::sort(node, operands[0], extents);
    case Op::gather: return reference::gather(node, operands, extents);
    case Op::scatter: return reference::scatter(node, operands);
    default: unreachable("an input is given, not computed");
  }
}

std::vector<Tensor> interpret(const Graph& graph, std::span<const Tensor> inputs, SymbolValues symbols,
                              const Visitor& visit) {
  bind_symbols(graph, inputs, symbols);
  symbols.emplace("$run", 0);
  std::vector<Requirement> pending = graph.requirements();
  check_requirements(pending, symbols);
  const std::vector<bool> live = live_nodes(graph);
  const std::vector<std::vector<NodeId>> users = users_of(graph);
  std::vector<bool> is_output(graph.size());
  for (const Output& output : graph.outputs()) is_output[output.node.index] = true;

  std::vector<Tensor> values(graph.size());
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    if (live[index] && node.op == Op::result && visit) visit({index}, {}, symbols, values[index]);
    if (!live[index] || node.op == Op::result) continue;
    std::vector<Tensor> operands;
    for (const NodeId operand : node.operands) operands.push_back(values[operand.index]);
    if (node.control) {
      std::ranges::move(reference::follow_control(graph, {index}, operands, symbols), values.begin() + index + 1);
      check_requirements(pending, symbols);
    } else {
      values[index] = node.op == Op::input ? inputs[node.integers[0]] : interpret_located(node, operands, symbols);
      if (visit) visit({index}, operands, symbols, values[index]);
    }
    for (const NodeId operand : node.operands) {
      if (!is_output[operand.index] && users[operand.index].back().index == index) values[operand.index] = {};
    }
  }
  std::vector<Tensor> outputs;
  for (const Output& output : graph.outputs()) outputs.push_back(values[output.node.index]);
  return outputs;
}

}  // namespace tenon

#include "opt/scalars.h"

#include <cmath>

#include "ir/rewrite.h"

namespace tenon {
namespace {

/// Whether the number is surely part of a formula, such as a mask's or GELU's, and so is better in the code.
bool is_plain(Scalar scalar) {
  const double size = std::abs(scalar.to_double());
  return !std::isfinite(size) || size == 0 || size == 0.5 || size == 1;
}

bool is_arithmetic(const Node& node) {
  return node.is(Function::add) || node.is(Function::subtract) || node.is(Function::multiply) ||
         node.is(Function::divide);
}

}  // namespace

ScalarSet scalar_constants(const Graph& graph) {
  ScalarSet scalars;
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    for (size_t block = 0; node.control && block < node.control->blocks.size(); ++block)
      scalars.merge(scalar_constants(node.control->blocks[block]));
    if (node.op == Op::fill && is_integer(node.type.dtype) && size_of(node.type.dtype) == 1 && node.scalar.bits != 0)
      scalars.emplace(DType::i32, Scalar::of_integer(DType::i32, node.scalar.to_integer()).bits);
    if (node.op != Op::constant || node.tensor.count() != 1 || !is_float(node.type.dtype)) continue;
    if (const Scalar scalar = node.tensor.at(0); !is_plain(scalar)) scalars.emplace(scalar.dtype, scalar.bits);
  }
  return scalars;
}

Graph lift_scalars(const Graph& graph, const ScalarSet& scalars) {
  return rewrite(graph, [&](Rewriting& rewriting, NodeId id) {
    Node node = rewriting.carry(id);
    Graph& to = rewriting.to;
    for (NodeId& operand : node.operands) {
      const Node& fill = to[operand];
      if (!is_arithmetic(node) || fill.op != Op::fill || !scalars.contains({fill.scalar.dtype, fill.scalar.bits}))
        continue;
      // Each reader gets its own, so that two weights which happen to be equal do not change the kernels.
      const Tensor number = Tensor::filled(fill.scalar, Extents(fill.type.rank(), 1));
      operand = to.add({.op = Op::constant, .type = {number.dtype(), shape_of(number.extents())}, .tensor = number});
      if (to[operand].type != fill.type)
        operand = to.add({.op = Op::broadcast, .type = fill.type, .operands = {operand}});
    }
    return to.add(std::move(node));
  });
}

}  // namespace tenon

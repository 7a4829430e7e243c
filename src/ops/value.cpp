#include "ops/value.h"

#include "ops/elementwise.h"
#include "support/error.h"

namespace tenon {

const Size& Value::size(int64_t axis) const { return shape()[resolve_axis(axis, rank())]; }

int resolve_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("axis {} does not exist in a tensor of {} axes", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Value emit(Node node, const std::vector<Value>& operands) {
  Graph* graph = operands.at(0).graph;
  node.operands.clear();
  for (const Value& operand : operands) node.operands.push_back(operand.id);
  return {graph, graph->add(std::move(node))};
}

Value input(Graph& graph, std::string name, Type type) {
  return {&graph, graph.add_input(std::move(name), std::move(type))};
}

Value constant(Graph& graph, Tensor tensor) {
  Type type{tensor.dtype(), shape_of(tensor.extents())};
  return {&graph, graph.add({.op = Op::constant, .type = std::move(type), .tensor = std::move(tensor)})};
}

Value fill(Graph& graph, Scalar value, Shape shape) {
  for (const Size& size : shape) graph.require({0, Relation::at_most, size, "a size cannot be {1}"});
  return {&graph, graph.add({.op = Op::fill, .type = {value.dtype, std::move(shape)}, .scalar = value})};
}

Value fill_like(Value like, double value) {
  return cast(fill(*like.graph, Scalar::of(like.dtype(), value), like.shape()), like.dtype());
}

Value size_value(Graph& graph, const Size& size) {
  if (size.constant()) return fill(graph, Scalar::of_integer(DType::i64, size.offset()));
  return {&graph, graph.add({.op = Op::size, .type = {DType::i64, {}}, .sizes = {size}})};
}

Value iota(Graph& graph, Shape shape, int64_t axis) {
  axis = resolve_axis(axis, static_cast<int>(shape.size()));
  return {&graph, graph.add({.op = Op::iota, .type = {DType::i64, std::move(shape)}, .integers = {axis}})};
}

}  // namespace tenon

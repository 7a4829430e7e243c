// The handle through which operations are written, and the values that have no operands.
//
// Every function in this folder appends nodes to its operands' graph. A misuse that is certain throws an `Error`
// without a place, which the front end adds; one that depends on run-time sizes becomes a `Requirement`.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace tenon {

/// A node in a graph that is being built.
struct Value {
  Graph* graph = nullptr;
  NodeId id;

  const Node& node() const { return (*graph)[id]; }
  const Type& type() const { return node().type; }
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return type().rank(); }
  /// The size along `axis`, which counts from the end if negative.
  const Size& size(int64_t axis) const;
  /// The value that is this node's operand `position`.
  Value operand(size_t position = 0) const { return {graph, node().operands[position]}; }

  bool operator==(const Value&) const = default;
};

/// `axis` of a tensor of `rank` axes counted from the start, or an `Error` if there is no such axis.
int resolve_axis(int64_t axis, int rank);

/// Appends `node` with the given operands, of which there is at least one.
Value emit(Node node, const std::vector<Value>& operands);

/// A new input of the graph.
Value input(Graph& graph, std::string name, Type type);
/// The data of `tensor`.
Value constant(Graph& graph, Tensor tensor);
/// `value` everywhere.
Value fill(Graph& graph, Scalar value, Shape shape = {});
/// `value` everywhere in the element type and shape of `like`.
Value fill_like(Value like, double value);
/// A size as an i64 scalar.
Value size_value(Graph& graph, const Size& size);
/// Each element's i64 index along `axis`.
Value iota(Graph& graph, Shape shape, int64_t axis);

}  // namespace tenon

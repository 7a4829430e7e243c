// Each node as an expression in PyTorch.
#pragma once

#include <optional>
#include <string>

#include "backend/torch/body.h"

namespace tenon::torch {

/// The expression for any node that is not an input, a constant or a control. Throws an `Error` for an external one.
std::string expression_of(Body& body, const Node& node);

/// The expression for a map.
std::string map_expression(Body& body, const Node& node);
/// A map's function of two tensors of `dtype`, as a value that can be passed: add, multiply, max or min.
std::string combiner_of(Function function, DType dtype);
/// The expression for a product or a composite.
std::string layer_expression(Body& body, const Node& node);
/// The expression for attention: PyTorch's own where the score is a scaled product under a mask.
std::string attention_expression(Body& body, const Node& node);
/// The expression for a node that ends one of PyTorch's layers, such as a linear one with its bias, or GELU.
std::optional<std::string> match_layer(Body& body, const Node& node);

/// A tensor that broadcasts to the node, and its shape in the node's rank.
struct Unexpanded {
  NodeId id;
  Shape shape;
};
/// What is left of the node without the broadcast that ends it, and the axes of size 1 that were put first for that.
Unexpanded unexpanded(const Body& body, NodeId id);

/// The value of a node that is a fill.
std::optional<Scalar> fill_value(const Body& body, NodeId id);
/// A new tensor that holds `value`, which is code, everywhere.
std::string full(Body& body, const Type& type, const std::string& value);
/// Whether the type is held in a signed one, whose order differs.
inline bool is_carried_signed(DType dtype) { return is_integer(dtype) && carrier_of(dtype) != dtype; }

}  // namespace tenon::torch

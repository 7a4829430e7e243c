// Which products the contraction generators take, and how a GPU wants its weights.
#pragma once

#include "ops/value.h"

namespace tenon {

/// Whether the node is a product of f32, halves or bytes that may be summed in any order.
inline bool has_tiles(const Graph& graph, const Node& node) {
  return node.op == Op::contract && !node.strict &&
         (node.type.dtype == DType::f32 || graph.operand(node).type.dtype != node.type.dtype);
}

/// `pack` with panels of one column, so that the words of each lie together; and its definition.
Value pack_by_columns(Value b, DType element);
Value define_pack_by_columns(Value b, DType element);

}  // namespace tenon

// Which products the contraction generators take.
#pragma once

#include "ir/graph.h"

namespace tenon {

/// Whether the node is a product of f32, halves or bytes that may be summed in any order.
inline bool has_tiles(const Graph& graph, const Node& node) {
  return node.op == Op::contract && !node.strict &&
         (node.type.dtype == DType::f32 || graph.operand(node).type.dtype != node.type.dtype);
}

}  // namespace tenon

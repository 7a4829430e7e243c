// Loops in `scf` for the primitives in which each step depends on the one before. Each gives its filled `destination`.
#pragma once

#include "backend/mlir/elements.h"

namespace tenon::mlir {

Ssa write_scan(Writer& w, Elements& elements, const Node& node, const Ssa& destination);

/// The destination holds the data already.
Ssa write_scatter(Writer& w, Elements& elements, const Graph& graph, NodeId id, const Ssa& destination);

/// A merge sort of each row of `keys`. `spare` has two rows of i64 of that length.
Ssa write_sort(Writer& w, Elements& elements, const Node& node, const Stored& keys, const Ssa& spare,
               const Ssa& destination);

}  // namespace tenon::mlir

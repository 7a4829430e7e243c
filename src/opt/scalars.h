// Weights that are one number. Passes want to see their values, but a kernel's code must not hold them.
#pragma once

#include <set>
#include <utility>

#include "ir/graph.h"

namespace tenon {

/// Numbers, as their types and bits.
using ScalarSet = std::set<std::pair<DType, uint64_t>>;

/// The floats that the graph and its blocks hold as constants of one element, and as i32 its single bytes, which are
/// zero points. Those that nothing reads count too, since a front end may have put a fill in their place.
ScalarSet scalar_constants(const Graph& graph);

/// Makes those fills constants again where they are added, subtracted, multiplied or divided.
Graph lift_scalars(const Graph& graph, const ScalarSet& scalars);

}  // namespace tenon

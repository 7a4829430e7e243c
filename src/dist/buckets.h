// Adding up gradients over the ranks while the backward pass goes on.
#pragma once

#include <vector>

#include "dist/collectives.h"

namespace tenon::dist {

/// The sum over all ranks of each of `terms`, whose sizes are fixed. They go in buckets, in the order in which they are
/// computed, and are waited for as late as can be.
std::vector<Value> reduce_in_buckets(const Team& team, const std::vector<Value>& terms);

/// The graph with each node of communication moved up to just after the work that it needs. They keep their order.
Graph communicate_early(const Graph& graph);

}  // namespace tenon::dist

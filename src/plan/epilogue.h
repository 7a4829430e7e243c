// The nodes after a contraction or attention that can be computed as each of its results leaves the registers.
#pragma once

#include <functional>
#include <vector>

#include "ir/graph.h"

namespace tenon {

/// `anchor`, then the longest run of its users in which each element comes from just one of the anchor's and which
/// only the last node, which may be a pad, lets out. It stops before `end`. `stored` tells which values must be in
/// memory, and `taken` which are in another run.
std::vector<NodeId> find_epilogue(const Graph& graph, const std::vector<std::vector<NodeId>>& users, NodeId anchor,
                                  NodeId end, const std::vector<bool>& stored, const std::vector<bool>& taken);

/// Another quantised product of the same operand, and the maps after it, if all that they give goes into the maps that
/// open `run`, as the two halves of a gated layer do. One kernel then computes both.
std::vector<NodeId> joined_sibling(const Graph& graph, const std::vector<std::vector<NodeId>>& users,
                                   const std::vector<NodeId>& run, const std::vector<bool>& stored,
                                   const std::vector<bool>& taken);

}  // namespace tenon

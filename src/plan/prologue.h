// What a product or a transform may compute as it reads its operand.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace tenon {

/// Whether the node reads an element of its operand at `position` for many of its own. A product with few columns reads
/// its left operand only a few times.
bool repeats_operand(const Node& node, size_t position);

/// For each node, whether it is cheap to compute a few times from the values that are likely to be stored anyway.
std::vector<bool> cheap_prologues(const Graph& graph, const std::vector<std::vector<NodeId>>& users,
                                  const std::vector<bool>& stored);

/// The two stages before `anchor`, if it is the last of a Winograd convolution that runs best as one kernel.
std::vector<NodeId> joined_stages(const Graph& graph, const std::vector<std::vector<NodeId>>& users, NodeId anchor);

/// Whether the node is a product of f32 whose left operand is a transposed matrix, as in the gradient of weights. It
/// reads that where it lies.
bool reads_columns(const Graph& graph, const Node& node);

}  // namespace tenon

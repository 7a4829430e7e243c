// Rows, which are runs along the last axis: the unit that a loop kernel can pass over several times.
#pragma once

#include "ir/graph.h"

namespace tenon {

/// Whether the node combines each row into one element.
bool is_row_reduction(const Node& node);

/// Whether each row of `node` reads just the same row of its operand at `position`.
bool keeps_rows(const Graph& graph, const Node& node, size_t position);

/// Roughly the instructions that one element of the node costs, beside its operands.
int cost_of(const Node& node);

}  // namespace tenon

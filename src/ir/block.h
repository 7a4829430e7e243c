// The graphs inside branches and loops.
#pragma once

#include <string>

#include "ir/graph.h"

namespace tenon {

/// A block with the inputs of `block`, and outputs of the same ranks, that fails with `message` when it is entered.
/// An error in a block is the run's, since the block may never be reached.
Graph failing_block(const Graph& block, const std::string& message);

/// `node` with `change` applied to each of its blocks. One for which that throws an `Error` becomes a failing block.
Node with_blocks(Node node, const std::function<Graph(const Graph&)>& change);

/// Whether the graph has a branch or a loop.
bool has_blocks(const Graph& graph);

/// The operands of a branch or a loop that its block number `block` takes.
std::span<const NodeId> block_operands(const Node& node, size_t block);

/// The carried values of a loop.
inline size_t carried_count(const Node& loop) { return loop.integers[0]; }
/// Whether a loop's first carried value is a condition that ends it.
inline bool has_condition(const Node& loop) { return loop.integers[1] != 0; }

/// The number of the last symbol in `size` to be bound, or 0 if it depends on no data. In one graph, symbols are
/// numbered in the order in which they are bound.
int64_t latest_symbol(const Size& size);

}  // namespace tenon

// Copies of a random graph with something changed.
#pragma once

#include <functional>

#include "common/random_graph.h"

namespace tenon::test {

/// The graph with `change` applied to each node, and without its requirements, which every trial meets.
Graph with_nodes(const Graph& graph, const std::function<Node(Node node, NodeId id)>& change);
/// The graph for just these values of its symbols.
Graph with_sizes(const Graph& graph, const SymbolValues& symbols);
/// The same with f64 in place of every other float.
Graph in_f64(const Graph& graph);
Tensor in_f64(const Tensor& tensor);

/// A tensor whose elements have the bits in `pattern`, over and over.
Tensor cycled(DType dtype, const Extents& extents, const std::vector<uint64_t>& pattern);

}  // namespace tenon::test

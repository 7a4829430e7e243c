// Values that no run changes, moved from one graph to another.
#pragma once

#include "ir/graph.h"

namespace tenon {

/// The graph of just the nodes that `id` is computed from, with it as the output. If it depends on a run, that is an
/// `Error` at its origin, in which `subject` names it.
Graph fixed_subgraph(const Graph& graph, NodeId id, std::string_view subject);

/// Appends such a graph to `graph`, and gives its output there.
NodeId append_fixed(Graph& graph, const Graph& fixed);

}  // namespace tenon

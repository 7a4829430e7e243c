// Handing regions of a graph to the back ends of plugins.
#pragma once

#include "ir/graph.h"
#include "plugin/library.h"

namespace tenon {

/// `graph` with each connected region of the nodes that a back end claims replaced by a call of that back end. An
/// earlier back end has the first choice. The graph's blocks are left as they are.
Graph claim_regions(const Graph& graph, const Plugins& plugins);

/// Whether the node stands for such a region.
bool is_claimed(const Node& node);

}  // namespace tenon

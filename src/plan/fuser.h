// The search behind `fuse` for the nodes that share a generated kernel.
#pragma once

#include <vector>

#include "plan/fusion.h"

namespace tenon {

/// Whether the node is a scan, a scatter or a sort, whose loops are its own and whose result is always stored.
bool is_serial(const Node& node);

/// Whether the node's operands must lie whole in memory.
bool needs_memory(const Node& node);

/// The group of the branch or loop `id`.
Group control_group(const Graph& graph, NodeId id);

/// The groups for any `fusion` but the interpreter's, in an order in which they can run.
std::vector<Group> kernel_groups(const Graph& graph, Fusion fusion);

}  // namespace tenon

// Deciding which values are stored in memory, and so which nodes each kernel computes.
#pragma once

#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace tenon {

/// What carries out a group.
enum class Generator : uint8_t { loops, contraction, attention, winograd, quantized, interpreter, control };
std::string_view name_of(Generator generator);

/// Nodes that run as one kernel. A view, or a cheap node, may be in several groups.
struct Group {
  Generator generator = Generator::loops;
  std::vector<NodeId> nodes;    ///< In the graph's order. Their other operands are in memory.
  std::vector<NodeId> results;  ///< One, but for the interpreter, a control, or a GPU's copy in halves.
  NodeId anchor;                ///< The node that the generator is built around.
};

/// How much to fuse.
enum class Fusion : uint8_t {
  full,
  gpu,          ///< Likewise, but for the generators of GPU kernels.
  views_only,   ///< Each node that computes anything gets a kernel.
  interpreted,  ///< All that lies between two controls is one group for the interpreter.
};

/// Whether the node's value is made once, at load: a constant, or constants laid out in panels.
bool is_weight(const Graph& graph, NodeId id);

/// The node whose memory holds the value of `id`, looking through reshapes.
NodeId storage_of(const Graph& graph, NodeId id);

/// Adds a copy for each of the first `count` outputs that would share its memory with an input, a weight or another.
void separate_outputs(Graph& graph, size_t count);

/// The groups that compute a graph with separate outputs, in an order in which they can run.
std::vector<Group> fuse(const Graph& graph, Fusion fusion);

}  // namespace tenon

// Making a new graph from an old one, node by node. Every pass is written this way.
#pragma once

#include <functional>
#include <vector>

#include "ir/graph.h"

namespace tenon {

/// A rewrite in progress, as a rule sees it.
struct Rewriting {
  const Graph& from;
  Graph to;
  std::vector<NodeId> counterparts;  ///< In `to`, for the nodes of `from` so far.

  /// The node of `from` with its operands replaced by their counterparts.
  Node carry(NodeId id) const;
};

/// Gives the counterpart of one node, adding to the new graph what it needs.
using Rule = std::function<NodeId(Rewriting& rewriting, NodeId id)>;

/// A graph with the same inputs, outputs and requirements, in which `rule` has replaced each node that an output
/// depends on. New nodes take the origin and strictness of the one that they replace.
Graph rewrite(const Graph& graph, const Rule& rule);

/// `node` with the substitution applied to its shape, its sizes and its blocks. It must leave bound symbols alone.
Node substitute(Node node, const Substitution& replacement);
/// `requirement` with the substitution applied to its sides.
Requirement substitute(Requirement requirement, const Substitution& replacement);

}  // namespace tenon

// Where a pipeline cuts a model.
#pragma once

#include <map>
#include <vector>

#include "ir/graph.h"

namespace tenon::dist {

/// Stretches of a graph's nodes, one for each rank.
struct Stages {
  /// The first node of each, and then the first of the tail, which every rank runs: a size that it takes from data
  /// must be known to all.
  std::vector<int32_t> starts;
  /// For each node, whether just its stage computes it. The others, such as weights and masks, are made where needed.
  std::vector<bool> is_staged;
  /// For each node, the last that reads it; for an output, the number of nodes.
  std::vector<int32_t> last_use;
  /// Lookups in a table that a product also reads, and that product. They run first, on the rank that has the table.
  std::map<NodeId, NodeId> tied_lookups;

  /// The stage of a node, or the number of stages for the tail.
  int stage_of(NodeId id) const;
  /// The staged values that cross the start of a stage or of the tail.
  std::vector<NodeId> crossing(int stage) const;
};

/// Whether nodes after this one may use a size that it takes from data.
bool binds_sizes(const Graph& graph, NodeId id);

/// The stages whose costliest is the cheapest at `sizes`. A cut lies just before a weight is applied, and never where a
/// pass that changes rounding would have worked across it. Throws an `Error` if there are too few such places.
Stages find_stages(const Graph& graph, int count, const SymbolValues& sizes);

}  // namespace tenon::dist

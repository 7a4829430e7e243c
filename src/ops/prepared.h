// Weights that compiled code makes at load, straight from the constants in a model's file.
#pragma once

#include <map>
#include <vector>

#include "ops/value.h"

namespace tenon {

/// For each node, whether it is computed from constants alone, and has sizes that are fixed.
std::vector<bool> constant_nodes(const Graph& graph);

/// Copies of such nodes in a graph of their own, whose inputs stand for the constants. More may be computed there.
class Recipe {
 public:
  explicit Recipe(const Graph& source) : source_(source) {}
  Recipe(const Recipe&) = delete;
  Recipe& operator=(const Recipe&) = delete;

  /// The node of the source, in the recipe's graph.
  Value copy(NodeId id);
  /// A value of the recipe's graph as a weight in `graph`. With a `unit` it is a matrix, and is laid out by
  /// `in_strips`.
  Value prepare(Graph& graph, Value value, int64_t unit = 0) const;

 private:
  const Graph& source_;
  Graph graph_;
  std::map<NodeId, NodeId> copies_;
};

/// The definition of the composite.
Value define_prepare(const Node& node, const std::vector<Value>& operands);

}  // namespace tenon

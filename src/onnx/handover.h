// What the part of a model that is compiled ahead hands to the part that is compiled at run time.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace tenon::onnx {

/// The line between the two, which is drawn at the graph's present end.
class Handover {
 public:
  /// `needed` holds the nodes before the line that later ones may read.
  Handover(const Graph& graph, const std::set<NodeId>& needed);

  /// Makes outputs of all that crosses the line.
  void give(Graph& graph) const;
  /// The graph with inputs of the same names in place of all that, so that nothing is computed twice.
  Graph take(const Graph& graph) const;
  /// A size of the whole graph as that one writes it.
  Size renamed(const Size& size) const { return substitute(size, renaming()); }

 private:
  Substitution renaming() const;
  std::string name(size_t position) const { return prefix_ + std::to_string(position); }

  int32_t line_;
  std::vector<NodeId> values_;
  Shape symbols_;  ///< Each crosses as the last size of an empty tensor.
  std::string prefix_ = "$";
};

}  // namespace tenon::onnx

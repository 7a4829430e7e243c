// Writing nodes again.
#pragma once

#include <functional>
#include <map>

#include "ops/control.h"

namespace tenon::autodiff {

/// The origin for what a backward pass adds on behalf of a node that has `origin`.
Origin backward_origin(const Origin& origin);

/// Copies of values, which no pass merges with the originals.
class Copier {
 public:
  /// It copies the nodes for which `copies` holds, and reads the others as they are.
  explicit Copier(std::function<bool(Value)> copies) : copies_(std::move(copies)) {}

  /// A value equal to `x`. Each node is copied at most once.
  Value operator()(Value x);

 private:
  std::function<bool(Value)> copies_;
  std::map<NodeId, NodeId> made_;
};

/// Appends the nodes of `block` applied to `arguments`, and gives its outputs. The symbols in `sizes` are replaced, and
/// those that the block binds get new names.
Values apply_block(Graph& graph, const Graph& block, const Values& arguments, std::map<std::string, Size> sizes = {});

}  // namespace tenon::autodiff

// Functions of tensors that are not written in primitives. Only the interpreter runs them.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace tenon {

struct External {
  std::string name;
  /// Gives a result of `extents`. It has no effects, may be called by several threads at once, and may throw `Error`.
  /// If the node has `sizes`, their values follow its operands as one vector of i64.
  std::function<Tensor(std::span<const Tensor> operands, const Extents& extents)> compute;
  /// If it can be differentiated: appends to `graph` the gradient for operand `position` of the node `result`, given
  /// that of the result. An invalid id stands for zeros.
  std::function<NodeId(Graph& graph, NodeId result, NodeId gradient, size_t position)> gradient;

  /// The back end of a plugin's that it stands for, if it is a region which that has claimed, and so no fallback.
  std::string backend;
  /// What the plan shows in place of its name.
  std::optional<std::vector<std::string>> operations;

  /// If it is set, the node is communication (dist/collectives.h), and this stands for `compute`. It works on the
  /// plan's own buffers, with the values of the node's sizes. Such a node needs no operand, is always live, and keeps
  /// its order among the others.
  std::function<void(const Node& node, std::span<void* const> operands, void* result, const Extents& sizes)>
      communicate;
  /// Whether it waits for what its first operand began. Its result is then that operand's memory.
  bool completes = false;
};

inline bool is_communication(const Node& node) { return node.op == Op::external && node.external->communicate; }
inline bool is_completion(const Node& node) { return node.op == Op::external && node.external->completes; }

}  // namespace tenon

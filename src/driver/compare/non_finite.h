// Following a NaN or an infinity back to the node that made it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "ir/graph.h"

namespace tenon {

enum class NonFinite : uint8_t { nan, infinity };

/// Which values of one run of a graph were not finite.
class NonFiniteValues {
 public:
  /// A node that has such elements although none of its operands has.
  struct Cause {
    NodeId node;
    std::string detail;  ///< How many it has, and how the first came about.
  };

  explicit NonFiniteValues(const Graph& graph) : graph_(graph) {}

  /// Notes a node's value, after those of its operands. `compiled` is what compiled code stored for it, or null.
  void see(NodeId id, std::span<const Tensor> operands, const Tensor& interpreted, const Tensor* compiled);

  /// Where those of the node came from, if it has any.
  std::optional<Cause> cause_in(NodeId id, NonFinite kind) const;
  /// The same for the node's operands.
  std::optional<Cause> cause_before(NodeId id, NonFinite kind) const;
  /// The first cause in the graph.
  std::optional<Cause> first_cause(NonFinite kind) const;

 private:
  using Key = std::pair<NonFinite, NodeId>;

  /// The last of the node's operands to have such elements. Those of a branch or a loop count for its results.
  NodeId carrier_for(NodeId id, NonFinite kind) const;

  const Graph& graph_;
  std::set<Key> carriers_;
  std::map<Key, std::string> causes_;
};

}  // namespace tenon

// How some positions along one axis of a node are computed from parts of its operands. Every split rests on these
// rules. A node without one is computed whole and then sliced, so a missing rule costs time but never a right result.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ir/graph.h"

namespace tenon::dist {

/// An operand of which only a part is needed.
struct Link {
  size_t operand = 0;
  int axis = 0;
  Size scale = 1;      ///< Its positions for each step of the node's.
  int64_t offset = 0;  ///< Its position for the node's first.
  /// The axis consists of so many equal runs, and the same part of each is needed.
  int64_t runs = 1;
};

/// The operands without a link are needed whole.
struct AxisRule {
  std::vector<Link> links;
  Size step = 1;  ///< A part must begin and end at multiples of this.
};

/// The rule for an axis of the node, if it has one.
std::optional<AxisRule> rule_for(const Graph& graph, const Node& node, int axis);

/// What is needed of each node.
struct Demand {
  std::vector<bool> whole;
  std::vector<uint32_t> axes;  ///< A bit for each axis along which a part is needed.
};

/// Gives the rule by which ranks share the work of a node that is needed whole, or nothing if each is to do all of it.
using Claim = std::function<std::optional<AxisRule>(NodeId)>;

/// Follows the rules from the outputs back. What is needed of a state is needed of its next value too.
Demand trace_demand(const Graph& graph, const Claim& claim);

/// The samples of a batch.
struct Batch {
  Size size;
  std::vector<int> axes;  ///< For each node, the axis that has the same number of positions for each sample, or -1.
};

/// The batch that leads the axes of the first input that has any, and of those with the same size there.
std::optional<Batch> find_batch(const Graph& graph);

}  // namespace tenon::dist

// Names for the order in which a buffer's axes lie in memory.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace tenon {

/// The layout of a buffer that is not known to be an image.
constexpr std::string_view kRowMajor = "row-major";

/// Tells the layouts of an optimised graph from what its nodes do. An axis is one of space if a window slides along it
/// anywhere in the graph, and it stays the same axis through maps, views, reductions and the rows of products.
class ImageLayouts {
 public:
  explicit ImageLayouts(const Graph& graph);

  /// A name such as "NHWC" for an image, "Winograd points" for its transform, and "row-major" for anything else.
  std::string name(NodeId id);

 private:
  /// What an axis is for. Of two claims, the later in this list holds.
  enum class Role : uint8_t { unknown, space, taps, groups, features };

  int32_t root(NodeId id, int64_t axis);
  void claim(NodeId id, int64_t axis, Role role);
  void identify(NodeId id, int64_t axis, NodeId other, int64_t other_axis);
  void trace(NodeId id);
  void trace_reshape(NodeId id);
  void trace_product(NodeId id);
  void trace_winograd(NodeId image, NodeId points);

  const Graph& graph_;
  std::vector<int32_t> first_axis_;  ///< For each node, the number of its axis 0 among all the graph's axes.
  std::vector<int32_t> parents_;     ///< A forest over those numbers, with a tree for each set of identical axes.
  std::vector<Role> roles_;          ///< Valid at the roots.
  std::vector<bool> is_points_;
};

}  // namespace tenon

// The steps that compute a graph, in order. A branch or a loop holds a schedule for each of its blocks.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "plan/unit.h"

namespace tenon {

/// What the plan must know of a generated kernel. Its sizes and nodes are those of the unit.
struct KernelNeeds {
  Size tasks = 1;
  Size scratch_bytes = 0;
  std::vector<NodeId> faults;  ///< The node to blame for each number that the kernel may return, from 1.
};

/// The `kernel` of a step that the interpreter carries out.
constexpr int32_t kNoKernel = -1;

struct Schedule;

/// A launch of a unit, or a node that has a `Control`.
struct Step {
  Call call;  ///< Of a control, only the arguments and the results.
  int32_t kernel = kNoKernel;
  KernelNeeds needs;

  NodeId control;
  std::vector<Schedule> blocks;
  std::vector<int32_t> stacks;  ///< The buffers in which a loop's stacked results grow.
};

struct Schedule {
  std::shared_ptr<const Graph> graph;
  std::vector<Step> steps;
  std::map<NodeId, int32_t> buffers;  ///< For each value in memory, the number of its placement.

  /// The buffer that holds a node's value.
  int32_t buffer_of(NodeId id) const { return buffers.at(storage_of(*graph, id)); }
};

/// Calls `visit(schedule, step)` for each launch, in blocks too. That order gives launches their numbers.
template <typename AnySchedule, typename Visit>
void for_each_launch(AnySchedule& schedule, const Visit& visit) {
  for (auto& step : schedule.steps) {
    if (!step.control.valid()) visit(schedule, step);
    for (auto& block : step.blocks) for_each_launch(block, visit);
  }
}

/// The bytes of a node's value.
inline Size bytes_of(const Node& node) { return product(node.shape()) * size_of(node.type.dtype); }

}  // namespace tenon

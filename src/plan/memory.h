// Where each stored value lies.
#pragma once

#include <vector>

#include "plan/schedule.h"
#include "runtime/plan_format.h"

namespace tenon {

/// Every buffer starts on a cache line.
constexpr int64_t kBufferAlignment = 64;

/// The place of one stored value.
struct Placement {
  runtime::Space space = runtime::kInArena;
  int index = 0;       ///< Which input, output, slot of the arena, or cell.
  int64_t offset = 0;  ///< Into the weights or the state.
  Size bytes;

  /// Whether it gets its memory only when it is about to be written.
  bool is_late() const { return space == runtime::kInOutput || space == runtime::kInCell; }
};

/// A value that is made at load.
struct Weight {
  std::shared_ptr<const Graph> graph;
  NodeId node;
  int64_t offset = 0;
};

/// The places of all the values that the steps read or write.
struct MemoryPlan {
  std::vector<Placement> placements;
  /// The arena is a row of slots. Each is as large as the largest of these, the sizes that it holds in turn.
  std::vector<std::vector<Size>> slots;
  /// A cell is like a slot, but grows as a run goes. Cells hold what lies in a block or has a size that depends on
  /// data.
  int cells = 0;
  std::vector<Weight> weights;  ///< In the order in which they are read. Blocks that read the same one share it.
  int64_t weight_bytes = 0;
};

/// Whether values that are never needed at the same time may share a slot.
enum class Reuse : uint8_t { no, yes };

/// Places the values, and fills in the schedule's buffers.
MemoryPlan plan_memory(Schedule& schedule, Reuse reuse);

/// The place of each value outside the blocks, one to a line.
std::string print(const Schedule& schedule, const MemoryPlan& memory);
/// A place in words, such as "arena slot 2".
std::string describe(const Placement& placement);

/// The size of the arena, before alignment.
Size arena_bytes(const MemoryPlan& memory);

}  // namespace tenon

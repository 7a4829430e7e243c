// Where each stored value lies.
#pragma once

#include <map>
#include <vector>

#include "ir/graph.h"
#include "plan/unit.h"
#include "runtime/plan_format.h"

namespace tenon {

/// Every buffer starts on a cache line.
constexpr int64_t kBufferAlignment = 64;

/// The place of one stored value.
struct Placement {
  runtime::Buffer::Space space = runtime::Buffer::arena;
  int index = 0;       ///< Which input, output or slot of the arena.
  int64_t offset = 0;  ///< Into the weights.
  Size bytes;
};

/// The places of all the values that the calls read or write.
struct MemoryPlan {
  std::map<NodeId, Placement> placements;
  /// The arena is a row of slots. Each is as large as the largest of these, the sizes that it holds in turn.
  std::vector<std::vector<Size>> slots;
  int64_t weight_bytes = 0;
};

/// Whether values that are never needed at the same time may share a slot.
enum class Reuse : uint8_t { no, yes };

/// Places the values of `graph` for the calls, which run in order. Weights lie in the order in which they are read.
MemoryPlan plan_memory(const Graph& graph, const std::vector<Call>& calls, Reuse reuse);

/// The place of each value, one to a line.
std::string print(const MemoryPlan& memory);
/// A place in words, such as "arena slot 2".
std::string describe(const Placement& placement);

/// The size of the arena, before alignment.
Size arena_bytes(const MemoryPlan& memory);

}  // namespace tenon

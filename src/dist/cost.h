// The cost model: what each rank does in one run, and when, at given speeds.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "driver/options.h"
#include "ir/graph.h"

namespace tenon::dist {

/// The value that a size which depends on data, such as the length of a cache, is taken to have.
constexpr int64_t kTypicalLateSize = 128;

/// Of one rank. The first three are for a second.
struct Speeds {
  double flops = 0;
  double memory_bytes = 0;  ///< While all ranks read.
  double link_bytes = 0;
  double latency = 0;  ///< Of a message, in seconds.
  /// How many times as fast memory is while the other ranks of the machine leave it alone.
  double lone_factor = 1;
};

/// One thing that a rank does. It is plain bytes, which ranks send to each other.
struct Action {
  enum class Kind : int32_t { compute, send, receive, wait };

  Kind kind = Kind::compute;
  int32_t peer = 0;
  /// A kernel's amounts are weighted so as to take as long as f32 operations and reads at the machine's limits.
  double flops = 0;
  double bytes = 0;
};

/// In bytes.
struct Footprint {
  int64_t weights = 0;
  int64_t state = 0;
  int64_t arena = 0;

  int64_t total() const { return weights + state + arena; }
};

/// The nodes of one kind of communication, and what they send to other ranks.
struct Traffic {
  int64_t nodes = 0;
  double bytes = 0;
};

struct RankCost {
  Footprint memory;
  std::vector<Action> actions;
  // The rest only describes the rank.
  int64_t steps = 0;
  double flops = 0;
  std::map<std::string, Traffic> traffic;
};

/// Plans a rank's graph, and reads its costs off the plan. A size that is not in `sizes` counts as 1, and each block
/// of a branch or a loop as running once.
RankCost cost_of(const Graph& graph, int rank, const CompileOptions& options, const SymbolValues& sizes);
/// The cost of so many runs in a row.
RankCost repeated(RankCost cost, int64_t runs);

/// A stretch of a rank's time, in seconds.
struct Span {
  enum class Kind : uint8_t { compute, wait, communicate };

  Kind kind = Kind::compute;
  double start = 0;
  double end = 0;
};

struct Prediction {
  double seconds = 0;
  std::vector<std::vector<Span>> schedule;  ///< For each rank.
};

/// Plays the ranks' actions. A kernel takes as long as its operations or its bytes do, whichever is longer; messages
/// leave when both of their ranks have come to them, one after another, and no kernel runs meanwhile. Memory
/// is faster for ranks that take turns than for ranks that compute at once.
Prediction predict(std::span<const RankCost> ranks, const Speeds& speeds);

}  // namespace tenon::dist

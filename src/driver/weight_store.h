// The weights that one model holds in memory. Its executables share each that they have in common.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "driver/options.h"
#include "plan/memory.h"
#include "runtime/memory.h"

namespace tenon {

/// Pages that hold weights.
struct WeightBlock {
  explicit WeightBlock(int64_t bytes);
  WeightBlock(const WeightBlock&) = delete;
  WeightBlock& operator=(const WeightBlock&) = delete;
  ~WeightBlock();

  /// Gives back the pages that lie wholly after the first `bytes`.
  void shrink(int64_t bytes);

  runtime::Pages pages;
};

/// What keeps one executable's weights in memory.
struct LoadedWeights {
  const char* base = nullptr;  ///< What its plan's offsets count from.
  std::vector<std::shared_ptr<const WeightBlock>> blocks;
};

/// Knows the blocks for as long as an executable holds them. Several threads may call at once.
class WeightStore {
 public:
  /// Makes the weights of `memory`, and sets the offsets of its placements to where they lie. One that has the same
  /// bytes as a weight of an earlier call is not kept again.
  LoadedWeights load(MemoryPlan& memory, const CompileOptions& options);

 private:
  struct Place {
    std::weak_ptr<const WeightBlock> block;
    const char* data;
  };

  /// The place of a known weight with this content, whose block it adds to `loaded`, or null.
  const char* find(const char* content, int64_t bytes, LoadedWeights& loaded) const;

  std::mutex mutex_;
  std::multimap<std::pair<int64_t, uint64_t>, Place> places_;  ///< By length, and a hash of the first bytes.
};

}  // namespace tenon

#include "driver/weight_store.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "driver/compilation.h"
#include "driver/weights.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/parallel.h"

namespace tenon {
namespace {

constexpr int64_t kHashedBytes = 1024;

std::pair<int64_t, uint64_t> fingerprint(const char* content, int64_t bytes) {
  return {bytes, hash_bytes({content, static_cast<size_t>(std::min(bytes, kHashedBytes))})};
}

void write_weights(const MemoryPlan& memory, char* destination, const CompileOptions& options) {
  const auto jobs = weight_jobs(memory, destination, options);
  parallel_for(jobs.size(), threads_of(options), [&](size_t job) { jobs[job](); });
}

}  // namespace

WeightBlock::WeightBlock(int64_t bytes) : pages(runtime::tenon_map_pages(bytes)) {
  if (pages.data == nullptr) fail("out of memory: the weights need {} bytes", bytes);
}

WeightBlock::~WeightBlock() { runtime::tenon_unmap_pages(pages); }

void WeightBlock::shrink(int64_t bytes) {
  const int64_t kept = round_up(bytes + 1, sysconf(_SC_PAGESIZE)).offset();
  if (kept < pages.bytes && munmap(pages.data + kept, pages.bytes - kept) == 0) pages.bytes = kept;
}

const char* WeightStore::find(const char* content, int64_t bytes, LoadedWeights& loaded) const {
  for (auto [next, end] = places_.equal_range(fingerprint(content, bytes)); next != end; ++next) {
    const std::shared_ptr<const WeightBlock> block = next->second.block.lock();
    if (!block || std::memcmp(content, next->second.data, bytes) != 0) continue;
    if (std::ranges::count(loaded.blocks, block) == 0) loaded.blocks.push_back(block);
    return next->second.data;
  }
  return nullptr;
}

// Folding makes its results anew in each compilation, so only content can tell that two weights are one. A later
// executable therefore makes each weight at the end of its own block, and takes it back if it is known.
LoadedWeights WeightStore::load(MemoryPlan& memory, const CompileOptions& options) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(places_, [](const auto& place) { return place.second.block.expired(); });
  const auto block = std::make_shared<WeightBlock>(memory.weight_bytes);
  LoadedWeights loaded{block->pages.data, {block}};
  const bool is_first = places_.empty();
  if (is_first) write_weights(memory, block->pages.data, options);

  decltype(places_) added;
  std::map<int64_t, int64_t> moved;
  int64_t end = 0;
  for (const auto& [graph, node, offset] : memory.weights) {
    const int64_t bytes = bytes_of((*graph)[node]).offset();
    char* own = block->pages.data + (is_first ? offset : end);
    if (!is_first) write_weights({.weights = {{graph, node, 0}}}, own, options);
    const char* known = find(own, bytes, loaded);
    // An empty weight has the offset of the next, which then sets it for both.
    moved[offset] =
        reinterpret_cast<intptr_t>(known != nullptr ? known : own) - reinterpret_cast<intptr_t>(loaded.base);
    if (known != nullptr) {
      std::memset(own, 0, bytes);
    } else {
      added.emplace(fingerprint(own, bytes), Place{block, own});
      end = round_up(own + bytes - loaded.base, kBufferAlignment).offset();
    }
  }
  if (!is_first) block->shrink(end);
  places_.merge(added);
  for (Placement& placement : memory.placements) {
    if (placement.space == runtime::kInWeights) placement.offset = moved.at(placement.offset);
  }
  return loaded;
}

}  // namespace tenon

#include "driver/device/gpu_weights.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "driver/compilation.h"
#include "driver/weight_store.h"
#include "driver/weights.h"
#include "support/hash.h"
#include "support/parallel.h"

namespace tenon {
namespace {

/// Weights go through the host, and lie on the device, in blocks of about this size. Vulkan limits an allocation.
constexpr int64_t kBlockBytes = 256 << 20;

/// The weights that are on some device, by content. Each keeps its whole block.
class Residents {
 public:
  GpuMemory find(const Gpu& gpu, const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = weights_.find({&gpu, key});
    return found == weights_.end() ? nullptr : found->second.lock();
  }

  void add(const Gpu& gpu, const std::string& key, const GpuMemory& weight) {
    const std::scoped_lock lock(mutex_);
    weights_[{&gpu, key}] = weight;
  }

  void forget_released() {
    const std::scoped_lock lock(mutex_);
    std::erase_if(weights_, [](const auto& entry) { return entry.second.expired(); });
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<const Gpu*, std::string>, std::weak_ptr<char>> weights_;
};

Residents& residents() {
  static Residents known;
  return known;
}

int64_t bytes_of(const Weight& weight) { return bytes_of((*weight.graph)[weight.node]).offset(); }
int64_t padded_bytes_of(const Weight& weight) { return round_up(bytes_of(weight), kBufferAlignment).offset(); }

/// Makes consecutive weights, and appends the place of each on the device to `places`.
void send_block(const Gpu& gpu, std::span<const Weight> weights, const CompileOptions& options,
                std::vector<GpuMemory>& places) {
  MemoryPlan part{.weights = {weights.begin(), weights.end()}};
  for (Weight& weight : part.weights) weight.offset -= weights.front().offset;
  const WeightBlock made(part.weights.back().offset + bytes_of(weights.back()));
  const auto jobs = weight_jobs(part, made.pages.data, options);
  parallel_for(jobs.size(), threads_of(options), [&](size_t job) { jobs[job](); });

  std::vector<std::pair<size_t, std::string>> missing;
  const size_t first = places.size();
  int64_t needed = 0;
  for (const Weight& weight : part.weights) {
    std::string key = content_key({made.pages.data + weight.offset, static_cast<size_t>(bytes_of(weight))});
    if (places.emplace_back(residents().find(gpu, key)) != nullptr) continue;
    missing.emplace_back(places.size() - 1 - first, std::move(key));
    needed += padded_bytes_of(weight);
  }
  if (missing.empty()) return;
  const GpuMemory block = gpu.allocate(needed);
  char* next = block.get();
  for (const auto& [position, key] : missing) {
    const Weight& weight = part.weights[position];
    gpu.copy(next, made.pages.data + weight.offset, bytes_of(weight), runtime::kToDevice);
    residents().add(gpu, key, places[first + position] = GpuMemory(block, next));
    next += padded_bytes_of(weight);
  }
}

}  // namespace

GpuWeights send_weights(const Gpu& gpu, MemoryPlan& memory, const CompileOptions& options) {
  residents().forget_released();
  GpuWeights sent;
  for (auto first = memory.weights.begin(); first != memory.weights.end();) {
    const auto end = std::find_if(first + 1, memory.weights.end(), [&](const Weight& weight) {
      return weight.offset + bytes_of(weight) - first->offset > kBlockBytes;
    });
    send_block(gpu, {first, end}, options, sent.blocks);
    first = end;
  }
  if (sent.blocks.empty()) return sent;
  sent.base = sent.blocks[0].get();
  // An empty weight has the offset of the next, which then sets it for both.
  std::map<int64_t, int64_t> moved;
  for (size_t position = 0; position < sent.blocks.size(); ++position) {
    moved[memory.weights[position].offset] =
        reinterpret_cast<intptr_t>(sent.blocks[position].get()) - reinterpret_cast<intptr_t>(sent.base);
  }
  for (Placement& placement : memory.placements) {
    if (placement.space == runtime::kInWeights) placement.offset = moved.at(placement.offset);
  }
  return sent;
}

}  // namespace tenon

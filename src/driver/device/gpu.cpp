#include "driver/device/gpu.h"

#include <algorithm>
#include <cstddef>
#include <list>
#include <mutex>

#include "support/error.h"

namespace tenon {
namespace {

// The runtime is C and cannot include the generators' header.
static_assert(int{runtime::kFaultWord} == gpu::kFaultAddress && int{runtime::kLaunchWord} == gpu::kLaunchNumber &&
              int{runtime::kScratchWord} == gpu::kScratchAddress && int{runtime::kFixedWords} == gpu::kFirstBuffer);
static_assert(sizeof(runtime::FaultRecord) == sizeof(gpu::FaultRecord) &&
              offsetof(runtime::FaultRecord, launch) == offsetof(gpu::FaultRecord, launch));

constexpr size_t kMostSpares = 64;
/// Spares take at most this part of a device's memory.
constexpr int64_t kSpareShare = 16;

}  // namespace

/// Blocks that were borrowed and given back, the latest first.
struct Gpu::Spares {
  struct Block {
    GpuMemory memory;
    int64_t bytes = 0;
  };

  /// One that wastes at most half of its bytes, or none.
  Block take(int64_t bytes) {
    const std::scoped_lock lock(mutex);
    const auto found =
        std::ranges::find_if(blocks, [&](const Block& one) { return one.bytes >= bytes && one.bytes / 2 <= bytes; });
    if (found == blocks.end()) return {};
    Block block = std::move(*found);
    blocks.erase(found);
    total -= block.bytes;
    return block;
  }

  void keep(Block block, int64_t most_bytes) {
    const std::scoped_lock lock(mutex);
    total += blocks.emplace_front(std::move(block)).bytes;
    for (; blocks.size() > kMostSpares || total > most_bytes; blocks.pop_back()) total -= blocks.back().bytes;
  }

  std::mutex mutex;
  std::list<Block> blocks;
  int64_t total = 0;
};

Gpu::Gpu(runtime::Device& device, std::string name, GpuTarget target, int64_t memory_bytes)
    : device_(device),
      name_(std::move(name)),
      target_(std::move(target)),
      memory_bytes_(memory_bytes),
      spares_(std::make_unique<Spares>()) {}

Gpu::~Gpu() = default;

GpuMemory Gpu::allocate(int64_t bytes) const {
  runtime::Message message;
  char* address = device_.allocate(&device_, bytes, &message);
  if (address == nullptr) {
    spares_->keep({}, 0);
    address = device_.allocate(&device_, bytes, &message);
  }
  if (address == nullptr) throw Error(message.text);
  return {address, [this](char* held) { device_.release(&device_, held); }};
}

GpuMemory Gpu::borrow(int64_t bytes) const {
  Spares::Block block = spares_->take(bytes);
  if (!block.memory) block = {allocate(bytes), bytes};
  char* address = block.memory.get();
  return {address, [this, block](char*) mutable { spares_->keep(std::move(block), memory_bytes_ / kSpareShare); }};
}

void Gpu::clear(char* address, int64_t bytes) const {
  runtime::Message message;
  if (bytes > 0 && !device_.clear(&device_, address, bytes, &message)) throw Error(message.text);
}

void Gpu::copy(void* to, const void* from, int64_t bytes, runtime::Direction direction) const {
  runtime::Message message;
  if (bytes > 0 && !device_.copy(&device_, to, from, bytes, direction, &message)) throw Error(message.text);
}

void Gpu::wait() const {
  runtime::Message message;
  if (!device_.wait(&device_, &message)) throw Error(message.text);
}

std::shared_ptr<runtime::DeviceKernel> Gpu::load(const runtime::DeviceCode& code) const {
  runtime::Message message;
  runtime::DeviceKernel* kernel = device_.load(&device_, &code, &message);
  if (kernel == nullptr) throw Error(message.text);
  return {kernel, [this](runtime::DeviceKernel* held) { device_.unload(&device_, held); }};
}

Tensor Gpu::download(const Tensor& tensor) const {
  Tensor result = Tensor::allocate(tensor.dtype(), tensor.extents());
  copy(result.mutable_data(), tensor.data(), tensor.bytes(), runtime::kToHost);
  return result;
}

}  // namespace tenon

#include "driver/state_memory.h"

#include <sys/mman.h>

#include <algorithm>

#include "driver/backends.h"
#include "driver/device/gpu.h"
#include "driver/float_mode.h"
#include "ir/state.h"
#include "ops/complex.h"
#include "plan/state.h"
#include "reference/interpreter.h"
#include "support/error.h"

namespace tenon {

std::vector<StartingValue> starting_values(const Blueprint& blueprint) {
  const DefaultFloatMode mode;
  const StateLayout layout = state_layout(blueprint.first.graph);
  std::vector<StartingValue> values;
  for (const auto& [name, graph] : blueprint.starts)
    values.push_back({layout.offsets.at(state_name(name)), interpret(lower_complex(graph), {})[0].clone()});
  return values;
}

StateMemory::StateMemory(const Blueprint& blueprint, const CompileOptions& options)
    : starts_(starting_values(blueprint)) {
  const StateLayout layout = state_layout(blueprint.first.graph);
  if (layout.offsets.empty()) return;
  bytes_ = layout.bytes;
  if (const GpuInterface* interface = backend_of(options).gpu) {
    gpu_ = &interface->open();
    on_gpu_ = gpu_->allocate(bytes_);
    reset();
    return;
  }
  // A cache for a long context may be larger than memory, so none is set aside for it.
  const int64_t bytes = std::max<int64_t>(layout.bytes, 1);
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) fail("out of memory: the state needs {} bytes", layout.bytes);
  pages_ = {static_cast<char*>(data), bytes};
  madvise(pages_.data, pages_.bytes, MADV_NOHUGEPAGE);
  reset();
}

void StateMemory::reset() {
  if (data() == nullptr) return;
  const std::scoped_lock held(mutex_);
  if (gpu_ != nullptr) {
    gpu_->clear(data(), bytes_);
    for (const auto& [offset, tensor] : starts_)
      gpu_->copy(data() + offset, tensor.data(), tensor.bytes(), runtime::kToDevice);
    return;
  }
  if (madvise(pages_.data, pages_.bytes, MADV_DONTNEED) != 0) std::fill_n(pages_.data, pages_.bytes, 0);
  for (const auto& [offset, tensor] : starts_)
    std::copy_n(tensor.data(), tensor.bytes(), reinterpret_cast<std::byte*>(pages_.data + offset));
}

}  // namespace tenon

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
  const Graph& graph = blueprint.first.graph;
  for (const Input& input : graph.inputs()) {
    if (!is_state(input.name)) continue;
    const Type& type = graph[input.node].type;
    places_[input.name.substr(kStateMark.size())] = {layout.offsets.at(input.name), type.dtype,
                                                     evaluate(type.shape, {})};
  }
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

std::vector<NamedTensor> StateMemory::tensors() const {
  std::vector<NamedTensor> tensors;
  for (const auto& [name, place] : places_) {
    const Tensor held = Tensor::borrow(place.dtype, place.extents, data() + place.offset);
    tensors.push_back({name, gpu_ != nullptr ? gpu_->download(held) : held});
  }
  return tensors;
}

void StateMemory::write(const std::string& name, const Tensor& tensor) {
  if (!places_.contains(name)) fail("the model has no state '{}'", name);
  const auto& [offset, dtype, extents] = places_.at(name);
  if (dtype != tensor.dtype() || extents != tensor.extents())
    fail("the state '{}' must be {}, but is {}", name, describe(dtype, extents),
         describe(tensor.dtype(), tensor.extents()));
  const std::scoped_lock held(mutex_);
  if (gpu_ != nullptr) return gpu_->copy(data() + offset, tensor.data(), tensor.bytes(), runtime::kToDevice);
  std::copy_n(tensor.data(), tensor.bytes(), reinterpret_cast<std::byte*>(data() + offset));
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

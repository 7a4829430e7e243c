// The memory of the tensors that last between a model's runs.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "driver/options.h"
#include "ir/blueprint.h"
#include "runtime/memory.h"

namespace tenon {

class Gpu;

/// A tensor that does not start as zeros, and where it lies in the state.
struct StartingValue {
  int64_t offset = 0;
  Tensor tensor;
};

/// The starting values of a blueprint's state, computed.
std::vector<StartingValue> starting_values(const Blueprint& blueprint);

/// Pages that are never written cost no memory, so a long cache grows as it is used.
class StateMemory {
 public:
  /// It lies on the GPU of the options' back end, if that has one.
  StateMemory(const Blueprint& blueprint, const CompileOptions& options);
  StateMemory(const StateMemory&) = delete;
  StateMemory& operator=(const StateMemory&) = delete;
  ~StateMemory() { runtime::tenon_unmap_pages(pages_); }

  /// Null if the model has no state.
  char* data() const { return gpu_ != nullptr ? on_gpu_.get() : pages_.data; }
  /// Keeps other runs out, if there is state.
  std::unique_lock<std::mutex> lock() {
    return data() != nullptr ? std::unique_lock(mutex_) : std::unique_lock<std::mutex>();
  }
  /// Restores the starting values.
  void reset();
  /// Each tensor under its name, in place unless it lies on a GPU.
  std::vector<NamedTensor> tensors() const;
  /// Overwrites one. Another name or type is an `Error`.
  void write(const std::string& name, const Tensor& tensor);

 private:
  struct Place {
    int64_t offset = 0;
    DType dtype = DType::f32;
    Extents extents;
  };
  runtime::Pages pages_{};
  const Gpu* gpu_ = nullptr;
  std::shared_ptr<char> on_gpu_;
  int64_t bytes_ = 0;
  std::vector<StartingValue> starts_;
  std::map<std::string, Place> places_;
  std::mutex mutex_;
};

}  // namespace tenon

// The memory of the tensors that last between a model's runs.
#pragma once

#include <mutex>
#include <vector>

#include "ir/blueprint.h"
#include "runtime/memory.h"

namespace tenon {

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
  explicit StateMemory(const Blueprint& blueprint);
  StateMemory(const StateMemory&) = delete;
  StateMemory& operator=(const StateMemory&) = delete;
  ~StateMemory() { runtime::tenon_unmap_pages(pages_); }

  /// Null if the model has no state.
  char* data() const { return pages_.data; }
  /// Keeps other runs out, if there is state.
  std::unique_lock<std::mutex> lock() {
    return data() != nullptr ? std::unique_lock(mutex_) : std::unique_lock<std::mutex>();
  }
  /// Restores the starting values.
  void reset();

 private:
  runtime::Pages pages_{};
  std::vector<StartingValue> starts_;
  std::mutex mutex_;
};

}  // namespace tenon

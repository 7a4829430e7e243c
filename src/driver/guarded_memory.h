// Memory for tests, in which a kernel that goes past the end of a buffer crashes at once.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/memory.h"

namespace tenon {

/// Owns buffers that each end where an inaccessible page begins.
class GuardedMemory {
 public:
  GuardedMemory() = default;
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;
  ~GuardedMemory();

  /// A buffer of `bytes` with a copy of `content`, or null if there is no memory.
  void* copy(const void* content, int64_t bytes);

 private:
  std::vector<runtime::Pages> mappings_;
};

}  // namespace tenon

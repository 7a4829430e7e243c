// Spreading the compiler's own work over threads. Generated code runs on the runtime's pool instead.
#pragma once

#include <cstddef>
#include <functional>

namespace tenon {

/// Calls `job` with each number below `count`, in order of starting, on up to `threads` threads, and rethrows the
/// first failure.
void parallel_for(size_t count, int threads, const std::function<void(size_t)>& job);

}  // namespace tenon

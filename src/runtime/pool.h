// The threads that share a kernel's tasks.
#pragma once

#include <cstdint>

namespace tenon::runtime {

/// Numbered tasks that may run in any order. `thread` is below the pool's thread count, and 0 for the caller.
struct Job {
  void (*run)(void* context, int64_t task, int thread) = nullptr;
  void* context = nullptr;
  int64_t tasks = 0;
};

struct Pool;

/// A pool of `threads` threads, counting the one that enters it, or null if there is no memory.
Pool* create_pool(int threads);
/// Stops the workers and frees the pool.
void destroy_pool(Pool* pool);
/// Whether the workers belong to this process. After a `fork` they do not, and the child needs a new pool.
bool is_own(const Pool& pool);

/// Takes the pool for one run, unless another run has it. Workers stay awake until `leave`.
bool try_enter(Pool& pool);
/// Does the job on the entered pool. It waits for tasks, never for a worker that has not yet woken.
void run_job(Pool& pool, const Job& job);
/// Ends the run. The workers go to sleep unless another follows at once.
void leave(Pool& pool);

}  // namespace tenon::runtime

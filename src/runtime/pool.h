// The threads that share a kernel's tasks.
#pragma once

#include "runtime/linkage.h"

TENON_RUNTIME_BEGIN

/// Numbered tasks that may run in any order. `thread` is below the pool's thread count, and 0 for the caller.
typedef struct {
  void (*run)(void* context, int64_t task, int thread);
  void* context;
  int64_t tasks;
} Job;

typedef struct Pool Pool;

/// A pool of `threads` threads, counting the one that enters it, or null if there is no memory.
TENON_RUNTIME Pool* tenon_create_pool(int threads);
/// Stops the workers and frees the pool.
TENON_RUNTIME void tenon_destroy_pool(Pool* pool);
/// Whether the workers belong to this process. After a `fork` they do not, and the child needs a new pool.
TENON_RUNTIME bool tenon_is_own_pool(const Pool* pool);

/// Takes the pool for one run, unless another run has it. Workers stay awake until it is left.
TENON_RUNTIME bool tenon_try_enter_pool(Pool* pool);
/// Does the job on the entered pool. It waits for tasks, never for a worker that has not yet woken.
TENON_RUNTIME void tenon_run_job(Pool* pool, Job job);
/// Ends the run. The workers go to sleep unless another follows at once.
TENON_RUNTIME void tenon_leave_pool(Pool* pool);

TENON_RUNTIME_END

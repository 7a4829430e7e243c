// The memory of one run, which is kept for the next.
#pragma once

#include "runtime/memory.h"
#include "runtime/plan_format.h"

TENON_RUNTIME_BEGIN

/// Its arrays follow it in the same allocation.
typedef struct {
  Pages arena;
  Pages scratch;  ///< For frames that need more than the first, whose scratch memory follows the arena.
  Pages* cells;
  int64_t* sizes;
  void** addresses;
  // Those of the instruction at hand.
  int64_t* given_sizes;
  void** given_buffers;
} Workspace;

/// A workspace for `plan`, or null if there is no memory.
TENON_RUNTIME Workspace* tenon_create_workspace(const PlanHeader* plan);
TENON_RUNTIME void tenon_destroy_workspace(const PlanHeader* plan, Workspace* workspace);

/// Makes one of a workspace's blocks hold `bytes`, of which the first `kept` stay as they are, if there is memory.
TENON_RUNTIME bool tenon_reserve(Pages* block, int64_t bytes, int64_t kept);

TENON_RUNTIME_END

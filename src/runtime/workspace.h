// The memory of one run, which is kept for the next.
#pragma once

#include "runtime/device.h"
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

  // For a device, which then holds the blocks above too.
  Pages* staged_inputs;
  Pages* staged_outputs;
  Pages* host_outputs;  ///< Where the staged ones go at the end.
  Pages fault_record;
  bool is_record_clear;
  Batch batch;  ///< It has room for each launch of the plan once.
} Workspace;

/// A workspace for `plan`, or null if there is no memory.
TENON_RUNTIME Workspace* tenon_create_workspace(const PlanHeader* plan);
TENON_RUNTIME void tenon_destroy_workspace(const PlanHeader* plan, Device* device, Workspace* workspace);

/// Replaces a workspace's block, on `device` if there is one, by one of at least `bytes` with the same first `kept`.
TENON_RUNTIME bool tenon_enlarge(Device* device, Pages* block, int64_t bytes, int64_t kept, Message* message);

TENON_RUNTIME_END

// The part of a run that happens on a device. Launches gather in a batch until something needs their results.
#pragma once

#include "runtime/run.h"

TENON_RUNTIME_BEGIN

/// Readies the workspace, and gives the device each input that it lacks.
TENON_RUNTIME bool tenon_begin_offload(Run* run);
/// Fetches the outputs of a run that has `succeeded` so far, leaves the device idle, and tells whether it still has.
TENON_RUNTIME bool tenon_end_offload(Run* run, bool succeeded);

/// Adds a launch to the batch, with the workspace's given buffers and sizes.
TENON_RUNTIME bool tenon_add_launch(Run* run, const Instruction* instruction);
/// Hands the batch to the device, if the run has one.
TENON_RUNTIME bool tenon_submit(Run* run);
/// Does the same, and reports a fault that any launch so far has met.
TENON_RUNTIME bool tenon_check_faults(Run* run);

/// Makes one of the workspace's blocks hold `bytes`, of which the first `kept` stay as they are.
TENON_RUNTIME bool tenon_grow(Run* run, Pages* block, int64_t bytes, int64_t kept);
/// Copies after all the launches so far, on a device or without one.
TENON_RUNTIME bool tenon_move_bytes(Run* run, void* to, const void* from, int64_t bytes, Direction direction);

TENON_RUNTIME_END

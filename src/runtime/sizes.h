// Computing and checking the sizes of a run.
#pragma once

#include "runtime/message.h"

TENON_RUNTIME_BEGIN

/// What the size program reads.
typedef struct {
  const Argument* inputs;
  int threads;
  int64_t run;
} Circumstances;

/// Whether each input has its number of axes. If not, `message` says so.
TENON_RUNTIME bool tenon_check_ranks(const PlanHeader* plan, const Argument* inputs, Message* message);
/// Fills the frame's part of `sizes`, and tells whether its checks hold. If not, `message` says why.
TENON_RUNTIME bool tenon_compute_frame(const PlanHeader* plan, const Frame* frame, const Circumstances* circumstances,
                                       int64_t* sizes, Message* message);

TENON_RUNTIME_END

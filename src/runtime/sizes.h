// Working out the sizes of a run.
#pragma once

#include "runtime/message.h"

namespace tenon::runtime {

/// Runs the plan's size program into `sizes`, and tests every condition on them.
bool resolve_sizes(const PlanHeader& plan, const Argument* inputs, int threads, int64_t* sizes, Message& message);

}  // namespace tenon::runtime

// Making a model's weights at load: copying constants, and laying the operands of products out in panels.
#pragma once

#include <functional>
#include <vector>

#include "driver/options.h"
#include "plan/memory.h"

namespace tenon {

/// Jobs that between them write every weight into `destination`, which is zero. They may run in any order and at once,
/// and each lets go of the pages of the file that it has read.
std::vector<std::function<void()>> weight_jobs(const MemoryPlan& memory, char* destination,
                                               const CompileOptions& options);

}  // namespace tenon

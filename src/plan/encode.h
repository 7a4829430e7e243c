// Writing a plan in the runtime's format.
#pragma once

#include <vector>

#include "plan/memory.h"

namespace tenon {

/// The plan, which starts with a `runtime::PlanHeader`, in words so that it is aligned. Its inputs and outputs have the
/// types that they have in `source`, from which the schedule's graph was made, so a complex one lacks the last axis of
/// its pairs.
std::vector<uint64_t> encode_plan(const Graph& source, const Schedule& schedule, const MemoryPlan& memory);

}  // namespace tenon

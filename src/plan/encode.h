// Writing a plan in the runtime's format.
#pragma once

#include <vector>

#include "plan/memory.h"
#include "plan/unit.h"

namespace tenon {

/// What the plan must know of a generated kernel. Its sizes and nodes are those of the unit.
struct KernelNeeds {
  Size tasks = 1;
  Size scratch_bytes = 0;
  std::vector<NodeId> faults;  ///< The node to blame for each number that the kernel may return, from 1.
};

/// A call, and the kernel that carries it out.
struct Launch {
  const Call* call = nullptr;
  int32_t kernel = runtime::kHostKernel;
  KernelNeeds needs;
};

/// The plan, which starts with a `runtime::PlanHeader`, in words so that it is aligned. Its inputs and outputs have the
/// types that they have in `source`, from which `graph` was made, so a complex one lacks the last axis of its pairs.
std::vector<uint64_t> encode_plan(const Graph& source, const Graph& graph, const std::vector<Launch>& launches,
                                  const MemoryPlan& memory);

}  // namespace tenon

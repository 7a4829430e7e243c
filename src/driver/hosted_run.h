// The host's side of a run in this process: outputs as tensors, the interpreter, timing and stopping.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "driver/run_options.h"
#include "plan/unit.h"
#include "runtime/executor.h"

namespace tenon {

/// What the host must know of a plan.
struct Hosting {
  std::shared_ptr<const PlanSummary> summary;
  std::vector<Type> outputs;
  std::map<int32_t, Unit> interpreted;  ///< By step.
  bool guard_buffers = false;
};

/// The outputs for one tensor of the right element type for each input.
std::vector<Tensor> run_hosted(runtime::Executor& executor, const Hosting& hosting,
                               std::span<const Tensor* const> inputs, const RunOptions& options,
                               const runtime::Substitutes* substitutes);

}  // namespace tenon

// The host's side of a run in this process: outputs as tensors, the interpreter, timing and stopping.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "driver/run_options.h"
#include "plan/unit.h"
#include "runtime/executor.h"

namespace tenon {

class Gpu;
struct Compilation;
struct CompileOptions;

/// What the host must know of a plan.
struct Hosting {
  std::shared_ptr<const PlanSummary> summary;
  std::vector<Type> outputs;
  std::map<int32_t, Unit> interpreted;  ///< By step.
  bool guard_buffers = false;
  const Gpu* gpu = nullptr;  ///< Where the buffers lie, if not on the host.
};

/// That of the plan which was compiled from `graph`.
Hosting hosting_of(const Graph& graph, const Compilation& compilation, const CompileOptions& options);

/// The outputs for one tensor of the right element type for each input.
std::vector<Tensor> run_hosted(runtime::Executor& executor, const Hosting& hosting,
                               std::span<const Tensor* const> inputs, const RunOptions& options,
                               const runtime::Substitutes* substitutes);

}  // namespace tenon

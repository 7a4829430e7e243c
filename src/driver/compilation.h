// The pipeline from a graph to kernels and a memory plan.
#pragma once

#include <vector>

#include "driver/options.h"
#include "driver/summary.h"
#include "ir/target.h"
#include "kernel/kernel.h"
#include "plan/encode.h"

namespace tenon {

/// Everything that is decided before machine code. It can be moved but not copied, since launches point at calls.
struct Compilation {
  Target target;
  int threads = 1;
  Graph graph;
  std::vector<Call> calls;
  std::vector<Launch> launches;
  std::vector<kernel::Kernel> kernels;  ///< The distinct ones.
  MemoryPlan memory;
  std::vector<Timing> timings;
};

/// Optimises and plans `graph`, and generates its kernels.
Compilation compile_graph(const Graph& graph, const CompileOptions& options);

/// The target and the number of threads that the options ask for.
Target target_of(const CompileOptions& options);
int threads_of(const CompileOptions& options);

/// The name of a kernel's function.
std::string kernel_name(size_t number);

/// Calls `stage`, and adds the time that it takes to `timings` under `name`.
void timed(std::vector<Timing>& timings, std::string_view name, const std::function<void()>& stage);

/// The compilation as plain data.
PlanSummary summarize(const Compilation& compilation, const CompileOptions& options);

}  // namespace tenon

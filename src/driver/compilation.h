// The pipeline from a graph to kernels and a memory plan.
#pragma once

#include <vector>

#include <span>
#include <string_view>
#include "driver/options.h"
#include "driver/summary.h"
#include "ir/blueprint.h"
#include "ir/target.h"
#include "kernel/kernel.h"
#include "plan/memory.h"

namespace tenon {

/// Everything that is decided before machine code.
struct Compilation {
  Target target;
  int threads = 1;
  Schedule schedule;
  int kernel_count = 0;  ///< Of distinct kernels, which are numbered in the order of their first launches.
  std::vector<kernel::Kernel> kernels;  ///< Empty until they are generated.
  MemoryPlan memory;
  std::vector<Timing> timings;
  std::map<std::string, std::string> refusals;  ///< By the key of each call that a GPU leaves to the CPU, why it does.
};

/// The stage that `disabled_passes` names to keep hot shapes from getting kernels of their own.
constexpr std::string_view kSpecialize = "specialize";

/// Optimises and plans `graph`. Its steps do not yet know their kernels' needs.
Compilation plan_graph(const Graph& graph, const CompileOptions& options);
/// A call of each kernel.
std::vector<const Call*> distinct_calls(const Compilation& compilation);
/// Tells each step the needs of its kernel.
void set_needs(Compilation& compilation, std::span<const KernelNeeds> needs);
/// Plans `graph`, and on a CPU generates its kernels without the cache.
Compilation compile_graph(const Graph& graph, const CompileOptions& options);

/// The target and the number of threads that the options ask for.
Target target_of(const CompileOptions& options);
int threads_of(const CompileOptions& options);
/// The one of `quantization_names()` that the options ask for, or else the model does.
std::string quantization_of(const Graph& graph, const CompileOptions& options);

/// The name of a kernel's function.
std::string kernel_name(size_t number);

/// Calls `stage`, and adds the time that it takes to `timings` under `name`.
void timed(std::vector<Timing>& timings, std::string_view name, const std::function<void()>& stage);

/// The compilation as plain data.
PlanSummary summarize(const Compilation& compilation, const CompileOptions& options);
/// The plan of a model of which nothing can be compiled before a run.
PlanSummary empty_plan(const CompileOptions& options);
/// Ends `plan` with a region for what comes after the draft's question, if it has one.
void add_jit_region(PlanSummary& plan, const Draft& draft);

}  // namespace tenon

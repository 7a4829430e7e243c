#include "driver/executable.h"

#include <algorithm>

#include "backend/cpu/llvm/codegen.h"
#include "backend/cpu/targets.h"
#include "driver/compilation.h"
#include "driver/crews.h"
#include "driver/float_mode.h"
#include "driver/weights.h"
#include "plan/encode.h"
#include "support/error.h"
#include "support/parallel.h"

namespace tenon {
namespace {

std::vector<cpu::ObjectCode> compile_objects(const Compilation& compilation) {
  const std::vector<kernel::Kernel>& kernels = compilation.kernels;
  std::vector<size_t> largest_first;
  for (size_t number = 0; number < kernels.size(); ++number) largest_first.push_back(number);
  std::ranges::sort(largest_first, std::greater(), [&](size_t number) { return kernels[number].instructions.size(); });
  std::vector<cpu::ObjectCode> objects(kernels.size());
  parallel_for(kernels.size(), compilation.threads, [&](size_t job) {
    const size_t number = largest_first[job];
    const std::string name = kernel_name(number);
    objects[number] = {name, cpu::compile_kernel(kernels[number], name, compilation.target, cpu::CodeForm::object)};
  });
  return objects;
}

}  // namespace

Executable::Executable(const Graph& graph, const CompileOptions& options) {
  const DefaultFloatMode mode;
  if (options.traceable) tracer_.emplace(graph);
  Compilation compilation = compile_graph(tracer_ ? tracer_->graph() : graph, options);
  if (options.backend == "cpu" && !cpu::runs_here(compilation.target))
    fail("this processor cannot run code for {}; 'tenon build' makes a library or a program for one that can",
         compilation.target.name);
  plan_ = encode_plan(graph, compilation.schedule, compilation.memory);
  if (tracer_) tracer_->set_schedule(compilation.schedule);
  hosting_.guard_buffers = options.guard_buffers;
  for (const Output& output : graph.outputs()) hosting_.outputs.push_back(graph[output.node].type);
  int32_t launches = 0;
  for_each_launch(compilation.schedule, [&](const Schedule&, const Step& step) {
    if (step.kernel == kNoKernel) hosting_.interpreted[launches] = step.call.unit;
    ++launches;
  });
  timed(compilation.timings, "llvm", [&] { code_.emplace(compile_objects(compilation)); });
  timed(compilation.timings, "weights", [&] {
    weights_.pages = runtime::tenon_map_pages(compilation.memory.weight_bytes);
    if (weights_.pages.data == nullptr)
      fail("out of memory: the weights need {} bytes", compilation.memory.weight_bytes);
    const auto jobs = weight_jobs(compilation.memory, weights_.pages.data);
    parallel_for(jobs.size(), compilation.threads, [&](size_t job) { jobs[job](); });
  });
  hosting_.summary = std::make_shared<const PlanSummary>(summarize(compilation, options));
  crew_ = shared_crew(compilation.threads);
  const runtime::Program program{reinterpret_cast<const runtime::PlanHeader*>(plan_.data()), code_->kernels().data(),
                                 weights_.pages.data};
  executor_.reset(runtime::tenon_create_executor(program, crew_.get()));
  if (!executor_) throw std::bad_alloc();
}

std::vector<Tensor> Executable::run(std::span<const Tensor* const> inputs, const RunOptions& options) const {
  if (tracer_ && options.traces != nullptr)
    return tracer_->trace(inputs, options, [&](const RunOptions& inspected) { return run(inputs, inspected); });
  return run_hosted(*executor_, hosting_, inputs, options);
}

}  // namespace tenon

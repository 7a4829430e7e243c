#include "driver/executable.h"

#include <functional>

#include "backend/cpu/targets.h"
#include "driver/compilation.h"
#include "driver/crews.h"
#include "driver/float_mode.h"
#include "driver/kernel_code.h"
#include "driver/specializer.h"
#include "ir/state.h"
#include "plan/encode.h"
#include "support/error.h"

namespace tenon {

Executable::Executable(const Graph& graph, const CompileOptions& options, Commons& commons) {
  const DefaultFloatMode mode;
  if (options.traceable) tracer_.emplace(graph);
  Compilation compilation = plan_graph(tracer_ ? tracer_->graph() : graph, options);
  if (options.backend == "cpu" && !cpu::runs_here(compilation.target))
    fail("this processor cannot run code for {}; 'tenon build' makes a library or a program for one that can",
         compilation.target.name);
  const KernelCode code = kernel_code(distinct_calls(compilation), compilation.target, cache_of(options),
                                      compilation.threads, compilation.timings);
  commons.costs.compiled += code.compiled;
  set_needs(compilation, code.needs);
  timed(compilation.timings, "link", [&] { code_.emplace(code.objects); });
  timed(compilation.timings, "weights", [&] { weights_ = commons.weights.load(compilation.memory, options); });
  plan_ = encode_plan(graph, compilation.schedule, compilation.memory);
  if (tracer_) tracer_->set_schedule(compilation.schedule);
  hosting_.guard_buffers = options.guard_buffers;
  for (const Output& output : graph.outputs()) {
    if (!is_state(output.name)) hosting_.outputs.push_back(graph[output.node].type);
  }
  int32_t launches = 0;
  for_each_launch(compilation.schedule, [&](const Schedule&, const Step& step) {
    if (step.kernel == kNoKernel) hosting_.interpreted[launches] = step.call.unit;
    ++launches;
  });
  hosting_.summary = std::make_shared<const PlanSummary>(summarize(compilation, options));
  crew_ = shared_crew(compilation.threads);
  const runtime::Program program{reinterpret_cast<const runtime::PlanHeader*>(plan_.data()), code_->kernels().data(),
                                 weights_.base};
  executor_.reset(runtime::tenon_create_executor(program, crew_.get()));
  if (!executor_) throw std::bad_alloc();
  if (!tracer_) specializer_ = Specializer::create(graph, compilation, options, commons.costs.specialized);
}

Executable::~Executable() = default;

std::vector<Tensor> Executable::run(std::span<const Tensor* const> inputs, const RunOptions& options) const {
  if (tracer_ && options.traces != nullptr)
    return tracer_->trace(inputs, options, [&](const RunOptions& inspected) { return run(inputs, inspected); });
  const auto run = [&](const RunOptions& chosen, const runtime::Substitutes* substitutes) {
    return run_hosted(*executor_, hosting_, inputs, chosen, substitutes);
  };
  return specializer_ ? specializer_->dispatch(inputs, options, std::cref(run)) : run(options, nullptr);
}

}  // namespace tenon

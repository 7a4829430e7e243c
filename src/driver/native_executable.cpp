#include "driver/native_executable.h"

#include <functional>
#include <optional>

#include "backend/cpu/llvm/loaded_code.h"
#include "backend/cpu/targets.h"
#include "driver/compilation.h"
#include "driver/crews.h"
#include "driver/float_mode.h"
#include "driver/hosted_run.h"
#include "driver/kernel_code.h"
#include "driver/specializer.h"
#include "driver/trace.h"
#include "plan/encode.h"
#include "support/error.h"

namespace tenon {
namespace {

class NativeExecutable final : public Executable {
 public:
  NativeExecutable(const Graph& graph, const CompileOptions& options, Commons& commons, KernelSource source);

  const PlanSummary& summary() const override { return *hosting_.summary; }
  std::vector<Tensor> run(std::span<const Tensor* const> inputs, const RunOptions& options) const override;

 private:
  Hosting hosting_;
  std::optional<Tracer> tracer_;
  std::vector<uint64_t> plan_;
  LoadedWeights weights_;
  std::optional<cpu::LoadedCode> code_;
  std::shared_ptr<runtime::Crew> crew_;
  std::unique_ptr<runtime::Executor, void (*)(runtime::Executor*)> executor_{nullptr, runtime::tenon_destroy_executor};
  std::unique_ptr<Specializer> specializer_;  ///< Null if no shape can get kernels of its own.
};

NativeExecutable::NativeExecutable(const Graph& graph, const CompileOptions& options, Commons& commons,
                                   KernelSource source) {
  const DefaultFloatMode mode;
  if (options.traceable) tracer_.emplace(graph);
  Compilation compilation = plan_graph(tracer_ ? tracer_->graph() : graph, options);
  if (options.backend != "reference" && !cpu::runs_here(compilation.target))
    fail("this processor cannot run code for {}; 'tenon build' makes a library or a program for one that can",
         compilation.target.name);
  const KernelCode code = source(distinct_calls(compilation), compilation.target, cache_of(options),
                                 compilation.threads, compilation.timings);
  commons.costs.compiled += code.compiled;
  set_needs(compilation, code.needs);
  timed(compilation.timings, "link", [&] { code_.emplace(code.objects); });
  timed(compilation.timings, "weights", [&] { weights_ = commons.weights.load(compilation.memory, options); });
  plan_ = encode_plan(graph, compilation.schedule, compilation.memory);
  if (tracer_) tracer_->set_schedule(compilation.schedule);
  hosting_ = hosting_of(graph, compilation, options);
  crew_ = shared_crew(compilation.threads);
  const runtime::Program program{reinterpret_cast<const runtime::PlanHeader*>(plan_.data()), code_->kernels().data(),
                                 weights_.base};
  executor_.reset(runtime::tenon_create_executor(program, crew_.get()));
  if (!executor_) throw std::bad_alloc();
  if (!tracer_) specializer_ = Specializer::create(graph, compilation, options, commons.costs.specialized);
}

std::vector<Tensor> NativeExecutable::run(std::span<const Tensor* const> inputs, const RunOptions& options) const {
  if (tracer_ && options.traces != nullptr)
    return tracer_->trace(inputs, options, [&](const RunOptions& inspected) { return run(inputs, inspected); });
  const auto run = [&](const RunOptions& chosen, const runtime::Substitutes* substitutes) {
    return run_hosted(*executor_, hosting_, inputs, chosen, substitutes);
  };
  return specializer_ ? specializer_->dispatch(inputs, options, std::cref(run)) : run(options, nullptr);
}

}  // namespace

std::unique_ptr<Executable> load_native(const Graph& graph, const CompileOptions& options, Commons& commons) {
  return load_with_kernels(graph, options, commons, kernel_code);
}

std::unique_ptr<Executable> load_with_kernels(const Graph& graph, const CompileOptions& options, Commons& commons,
                                              KernelSource source) {
  return std::make_unique<NativeExecutable>(graph, options, commons, source);
}

}  // namespace tenon

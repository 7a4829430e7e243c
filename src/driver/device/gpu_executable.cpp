#include "driver/device/gpu_executable.h"

#include <optional>

#include "driver/backends.h"
#include "driver/crews.h"
#include "driver/device/gpu_code.h"
#include "driver/device/gpu_weights.h"
#include "driver/device/transfers.h"
#include "driver/float_mode.h"
#include "driver/hosted_run.h"
#include "driver/trace.h"
#include "plan/encode.h"
#include "plan/state.h"
#include "support/error.h"

namespace tenon {
namespace {

void require_target(const Gpu& gpu, const GpuTarget& wanted) {
  const int has = gpu.target().traits.compute_capability;
  const int needs = wanted.traits.compute_capability;
  if (has / 10 != needs / 10 || has < needs || gpu.target().traits.shared_bytes < wanted.traits.shared_bytes)
    fail("{} cannot run code for {}; 'tenon build' makes a program for a GPU that can", gpu.name(), wanted.name);
}

class GpuExecutable final : public Executable {
 public:
  GpuExecutable(const Graph& graph, const CompileOptions& options, Commons& commons);

  const PlanSummary& summary() const override { return *hosting_.summary; }
  std::vector<Tensor> run(std::span<const Tensor* const> inputs, const RunOptions& options) const override;

 private:
  std::vector<Tensor> trace(std::span<const Tensor* const> inputs, const RunOptions& options) const;

  const Gpu& gpu_;
  Hosting hosting_;
  std::optional<Tracer> tracer_;
  std::vector<Unit> traced_units_;  ///< By step.
  std::vector<uint64_t> plan_;
  GpuWeights weights_;
  std::vector<std::shared_ptr<runtime::DeviceKernel>> loaded_;
  std::vector<runtime::DeviceKernel*> kernels_;
  std::shared_ptr<runtime::Crew> crew_ = shared_crew(1);
  std::unique_ptr<runtime::Executor, void (*)(runtime::Executor*)> executor_{nullptr, runtime::tenon_destroy_executor};
};

GpuExecutable::GpuExecutable(const Graph& graph, const CompileOptions& options, Commons& commons)
    : gpu_(backend_of(options).gpu->open()) {
  const DefaultFloatMode mode;
  require_target(gpu_, backend_of(options).gpu->find_target(options.target));
  if (options.traceable) tracer_.emplace(graph);
  Compilation compilation = plan_graph(tracer_ ? tracer_->graph() : graph, options);
  const GpuCode code = gpu_code(compilation, options);
  commons.costs.compiled += code.compiled;
  timed(compilation.timings, "link", [&] {
    for (const GpuKernel& kernel : code.kernels)
      kernels_.push_back(loaded_.emplace_back(gpu_.load(kernel.code())).get());
  });
  timed(compilation.timings, "weights", [&] { weights_ = send_weights(gpu_, compilation.memory, options); });
  plan_ = encode_plan(graph, compilation.schedule, compilation.memory);
  if (tracer_) {
    tracer_->set_schedule(compilation.schedule);
    for_each_launch(compilation.schedule,
                    [&](const Schedule&, const Step& step) { traced_units_.push_back(step.call.unit); });
  }
  hosting_ = hosting_of(graph, compilation, options);
  hosting_.gpu = &gpu_;
  hosting_.guard_buffers = false;
  const runtime::Program program{.plan = reinterpret_cast<const runtime::PlanHeader*>(plan_.data()),
                                 .weights = weights_.base,
                                 .device = &gpu_.device(),
                                 .device_kernels = kernels_.data()};
  executor_.reset(runtime::tenon_create_executor(program, crew_.get()));
  if (!executor_) throw std::bad_alloc();
}

std::vector<Tensor> GpuExecutable::run(std::span<const Tensor* const> inputs, const RunOptions& options) const {
  if (tracer_ && options.traces != nullptr) return trace(inputs, options);
  return run_hosted(*executor_, hosting_, inputs, options, nullptr);
}

// The tracer is shown copies of the state and of each step's buffers.
std::vector<Tensor> GpuExecutable::trace(std::span<const Tensor* const> inputs, const RunOptions& options) const {
  Tensor state = Tensor::allocate(DType::u8, {state_layout(tracer_->graph()).bytes});
  const auto fetch_state = [&] { gpu_.copy(state.mutable_data(), options.state, state.bytes(), runtime::kToHost); };
  RunOptions on_host = options;
  on_host.state = reinterpret_cast<char*>(state.mutable_data());
  fetch_state();
  return tracer_->trace(inputs, on_host, [&](const RunOptions& tracing) {
    RunOptions on_device = tracing;
    on_device.state = options.state;
    on_device.inspect = [&](int32_t step, void* const* buffers, const int64_t* sizes) {
      with_host_buffers(gpu_, traced_units_[step], buffers, sizes, Results::read,
                        [&](void* const* copies) { tracing.inspect(step, copies, sizes); });
    };
    std::vector<Tensor> outputs = run(inputs, on_device);
    fetch_state();
    return outputs;
  });
}

}  // namespace

std::unique_ptr<Executable> load_on_gpu(const Graph& graph, const CompileOptions& options, Commons& commons) {
  return std::make_unique<GpuExecutable>(graph, options, commons);
}

}  // namespace tenon

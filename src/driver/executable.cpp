#include "driver/executable.h"

#include <algorithm>
#include <chrono>

#include "backend/cpu/llvm/codegen.h"
#include "backend/cpu/targets.h"
#include "driver/compilation.h"
#include "driver/float_mode.h"
#include "driver/guarded_memory.h"
#include "driver/weights.h"
#include "reference/interpreter.h"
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

void interpret_unit(const Unit& unit, void* const* buffers, const int64_t* sizes) {
  SymbolValues symbols;
  for (size_t position = 0; position < unit.parameter_count; ++position)
    symbols[parameter_name(position)] = sizes[position];
  std::vector<Tensor> inputs;
  for (const Input& input : unit.graph.inputs()) {
    const Type& type = unit.graph[input.node].type;
    inputs.push_back(Tensor::borrow(type.dtype, evaluate(type.shape, symbols), *buffers++));
  }
  for (const Tensor& result : interpret(unit.graph, inputs, symbols)) {
    std::copy_n(result.data(), result.bytes(), static_cast<std::byte*>(*buffers++));
  }
}

}  // namespace

/// The host's side of one run. No exception may pass through the runtime, so each callback keeps its own.
class HostedRun {
 public:
  HostedRun(const Executable& executable, std::vector<StepTime>* profile)
      : executable_(executable), outputs_(executable.outputs_.size()), profile_(profile) {
    if (executable.guard_buffers_) guarded_ = std::make_shared<GuardedMemory>();
  }

  std::vector<Tensor> run(const runtime::Argument* inputs) {
    const runtime::Host host{this, allocate_output, run_step, profile_ != nullptr ? observe : nullptr,
                             guarded_ ? relocate : nullptr};
    runtime::Message message;
    if (executable_.executor_->run(inputs, host, message)) return std::move(outputs_);
    if (failure_) std::rethrow_exception(failure_);
    throw Error(message.text);
  }

 private:
  template <typename Action>
  static bool attempt(void* context, Action action) {
    auto& self = *static_cast<HostedRun*>(context);
    try {
      action(self);
    } catch (...) {
      self.failure_ = std::current_exception();
    }
    return !self.failure_;
  }

  static void* allocate_output(void* context, int32_t output, const int64_t* shape) {
    void* data = nullptr;
    attempt(context, [&](HostedRun& self) {
      const Type& type = self.executable_.outputs_[output];
      Tensor& tensor = self.outputs_[output] = Tensor::allocate(type.dtype, {shape, shape + type.rank()});
      if (self.guarded_)
        tensor = Tensor::borrow(type.dtype, tensor.extents(), relocate(context, tensor.data(), tensor.bytes()),
                                self.guarded_);
      data = tensor.mutable_data();
    });
    return data;
  }

  static bool run_step(void* context, int32_t step, void* const* buffers, const int64_t* sizes,
                       runtime::Message& /*message*/) {
    return attempt(context,
                   [&](HostedRun& self) { interpret_unit(self.executable_.interpreted_.at(step), buffers, sizes); });
  }

  static void observe(void* context, int32_t step) {
    auto& self = *static_cast<HostedRun*>(context);
    const auto now = std::chrono::steady_clock::now();
    if (step == 0) self.start_ = now;
    const double seconds = std::chrono::duration<double>(now - self.start_).count();
    if (step > 0) (*self.profile_)[step - 1].end = seconds;
    if (step < self.profile_->size()) (*self.profile_)[step].start = seconds;
  }

  static void* relocate(void* context, const void* buffer, int64_t bytes) {
    return static_cast<HostedRun*>(context)->guarded_->copy(buffer, bytes);
  }

  const Executable& executable_;
  std::vector<Tensor> outputs_;
  std::vector<StepTime>* profile_;
  std::chrono::steady_clock::time_point start_;
  std::shared_ptr<GuardedMemory> guarded_;
  std::exception_ptr failure_;
};

Executable::Executable(const Graph& graph, const CompileOptions& options) : guard_buffers_(options.guard_buffers) {
  const DefaultFloatMode mode;
  Compilation compilation = compile_graph(graph, options);
  if (options.backend == "cpu" && !cpu::runs_here(compilation.target))
    fail("this processor cannot run code for {}", compilation.target.name);
  threads_ = compilation.threads;
  plan_ = encode_plan(graph, compilation.graph, compilation.launches, compilation.memory);
  for (const Output& output : graph.outputs()) outputs_.push_back(graph[output.node].type);
  for (int32_t step = 0; step < compilation.calls.size(); ++step) {
    if (compilation.launches[step].kernel == runtime::kHostKernel) interpreted_[step] = compilation.calls[step].unit;
  }
  timed(compilation.timings, "llvm", [&] { code_.emplace(compile_objects(compilation)); });
  timed(compilation.timings, "weights", [&] {
    weights_.pages = runtime::map_pages(compilation.memory.weight_bytes);
    if (weights_.pages.data == nullptr)
      fail("out of memory: the weights need {} bytes", compilation.memory.weight_bytes);
    const auto jobs = weight_jobs(compilation.graph, compilation.memory, weights_.pages.data);
    parallel_for(jobs.size(), threads_, [&](size_t job) { jobs[job](); });
  });
  summary_ = summarize(compilation, options);
  const runtime::Program program{reinterpret_cast<const runtime::PlanHeader*>(plan_.data()), code_->kernels().data(),
                                 weights_.pages.data};
  executor_ = std::make_unique<runtime::Executor>(program, threads_);
}

std::vector<Tensor> Executable::run(std::span<const Tensor* const> inputs, std::vector<StepTime>* profile) const {
  std::vector<Tensor> aligned;
  std::vector<runtime::Argument> arguments;
  arguments.reserve(inputs.size());
  for (const Tensor* input : inputs) {
    const bool is_aligned = reinterpret_cast<uintptr_t>(input->data()) % size_of(part_type(input->dtype())) == 0;
    const void* data = is_aligned ? input->data() : aligned.emplace_back(input->clone()).data();
    arguments.push_back({data, input->extents().data(), static_cast<int32_t>(input->extents().size())});
  }
  if (profile != nullptr) profile->assign(reinterpret_cast<const runtime::PlanHeader*>(plan_.data())->steps.count, {});
  return HostedRun(*this, profile).run(arguments.data());
}

}  // namespace tenon

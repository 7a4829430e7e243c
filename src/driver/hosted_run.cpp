#include "driver/hosted_run.h"

#include <algorithm>
#include <exception>

#include "driver/compilation.h"
#include "driver/device/transfers.h"
#include "driver/guarded_memory.h"
#include "driver/run_watcher.h"
#include "ir/external.h"
#include "ir/state.h"
#include "reference/interpreter.h"
#include "support/error.h"

namespace tenon {
namespace {

void communicate(const Unit& unit, void* const* buffers, const SymbolValues& symbols) {
  const Graph& graph = unit.graph;
  const Node& node = graph[unit.anchor];
  std::vector<void*> operands;
  for (const NodeId id : node.operands) operands.push_back(buffers[graph[storage_of(graph, id)].axis()]);
  node.external->communicate(node, operands, buffers[graph.inputs().size()], evaluate(node.sizes, symbols));
}

void interpret_unit(const Unit& unit, void* const* buffers, const int64_t* sizes) {
  SymbolValues symbols;
  for (size_t position = 0; position < unit.parameter_count; ++position)
    symbols[parameter_name(position)] = sizes[position];
  if (is_communication(unit.graph[unit.anchor])) return communicate(unit, buffers, symbols);
  std::vector<Tensor> inputs;
  for (const Input& input : unit.graph.inputs()) {
    const Type& type = unit.graph[input.node].type;
    inputs.push_back(Tensor::borrow(type.dtype, evaluate(type.shape, symbols), *buffers++));
  }
  for (const Tensor& result : interpret(unit.graph, inputs, symbols)) {
    std::copy_n(result.data(), result.bytes(), static_cast<std::byte*>(*buffers++));
  }
}

/// No exception may pass through the runtime, so each callback keeps its own.
class HostedRun {
 public:
  HostedRun(const Hosting& hosting, const RunOptions& options)
      : hosting_(hosting), options_(options), watcher_(options, hosting.summary), outputs_(hosting.outputs.size()) {
    if (hosting.guard_buffers) guarded_ = std::make_shared<GuardedMemory>();
  }

  std::vector<Tensor> run(runtime::Executor& executor, const runtime::Argument* inputs,
                          const runtime::Substitutes* substitutes) {
    const runtime::Host host{this,
                             allocate_output,
                             shape_output,
                             run_step,
                             options_.is_stopped ? is_stopped : nullptr,
                             options_.timeline != nullptr ? observe : nullptr,
                             guarded_ ? relocate : nullptr,
                             options_.inspect ? inspect : nullptr,
                             substitutes,
                             options_.state,
                             options_.keeps_outputs_on_device};
    runtime::Message message;
    const bool succeeded = runtime::tenon_execute(&executor, inputs, &host, &message);
    watcher_.rethrow();
    if (failure_) std::rethrow_exception(failure_);
    if (!succeeded) throw Error(message.text);
    return std::move(outputs_);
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

  Tensor allocate(int64_t bytes) const {
    if (!options_.keeps_outputs_on_device) return Tensor::allocate(DType::u8, {bytes});
    const GpuMemory memory = hosting_.gpu->borrow(bytes);
    return Tensor::borrow(DType::u8, {bytes}, memory.get(), memory);
  }

  static void* allocate_output(void* context, int32_t output, int64_t bytes) {
    void* data = nullptr;
    attempt(context, [&](HostedRun& self) {
      Tensor& tensor = self.outputs_[output] = self.allocate(bytes);
      if (self.guarded_)
        tensor = Tensor::borrow(DType::u8, {bytes}, relocate(context, tensor.data(), bytes), self.guarded_);
      data = tensor.mutable_data();
    });
    return data;
  }

  static void shape_output(void* context, int32_t output, const int64_t* shape) {
    attempt(context, [&](HostedRun& self) {
      const Type& type = self.hosting_.outputs[output];
      self.outputs_[output] = self.outputs_[output].part(0, type.dtype, {shape, shape + type.rank()});
    });
  }

  static bool run_step(void* context, int32_t step, void* const* buffers, const int64_t* sizes) {
    return attempt(context, [&](HostedRun& self) {
      const Unit& unit = self.hosting_.interpreted.at(step);
      const auto interpret = [&](void* const* reachable) { interpret_unit(unit, reachable, sizes); };
      if (self.hosting_.gpu == nullptr) return interpret(buffers);
      with_host_buffers(*self.hosting_.gpu, unit, buffers, sizes, Results::written, interpret);
    });
  }

  static bool is_stopped(void* context) { return static_cast<HostedRun*>(context)->watcher_.is_stopped(); }
  static void observe(void* context, int32_t step) { static_cast<HostedRun*>(context)->watcher_.observe(step); }

  static void inspect(void* context, int32_t step, void* const* buffers, const int64_t* sizes) {
    attempt(context, [&](HostedRun& self) { self.options_.inspect(step, buffers, sizes); });
  }

  static void* relocate(void* context, const void* buffer, int64_t bytes) {
    return static_cast<HostedRun*>(context)->guarded_->copy(buffer, bytes);
  }

  const Hosting& hosting_;
  const RunOptions& options_;
  RunWatcher watcher_;
  std::vector<Tensor> outputs_;
  std::shared_ptr<GuardedMemory> guarded_;
  std::exception_ptr failure_;
};

}  // namespace

Hosting hosting_of(const Graph& graph, const Compilation& compilation, const CompileOptions& options) {
  Hosting hosting{.summary = std::make_shared<const PlanSummary>(summarize(compilation, options)),
                  .guard_buffers = options.guard_buffers};
  for (const Output& output : graph.outputs()) {
    if (!is_state(output.name)) hosting.outputs.push_back(graph[output.node].type);
  }
  int32_t launches = 0;
  for_each_launch(compilation.schedule, [&](const Schedule&, const Step& step) {
    if (step.kernel == kNoKernel) hosting.interpreted[launches] = step.call.unit;
    ++launches;
  });
  return hosting;
}

std::vector<Tensor> run_hosted(runtime::Executor& executor, const Hosting& hosting,
                               std::span<const Tensor* const> inputs, const RunOptions& options,
                               const runtime::Substitutes* substitutes) {
  std::vector<Tensor> aligned;
  std::vector<runtime::Argument> arguments;
  arguments.reserve(inputs.size());
  for (const Tensor* input : inputs) {
    const bool is_on_device = std::ranges::count(options.device_inputs, input->data()) > 0;
    const bool is_aligned =
        is_on_device || reinterpret_cast<uintptr_t>(input->data()) % size_of(part_type(input->dtype())) == 0;
    const void* data = is_aligned ? input->data() : aligned.emplace_back(input->clone()).data();
    arguments.push_back({data, input->extents().data(), static_cast<int32_t>(input->extents().size()), is_on_device});
  }
  return HostedRun(hosting, options).run(executor, arguments.data(), substitutes);
}

}  // namespace tenon

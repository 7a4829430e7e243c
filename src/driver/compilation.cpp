#include "driver/compilation.h"

#include <algorithm>
#include <chrono>
#include <map>

#include "backend/cpu/generators.h"
#include "backend/cpu/targets.h"
#include "driver/backends.h"
#include "driver/device/gpu.h"
#include "driver/float_mode.h"
#include "driver/native_executable.h"
#include "ir/block.h"
#include "ir/external.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "ir/verify.h"
#include "ops/complex.h"
#include "opt/passes.h"
#include "opt/scalars.h"
#include "opt/weight_storage.h"
#include "plan/state.h"
#include "plugin/claims.h"
#include "runtime/processors.h"
#include "support/error.h"
#include "support/parallel.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr int kMostThreads = 1024;

/// The stage before a back end's passes in which plugins take their regions.
constexpr std::string_view kClaim = "claim";
/// The stages after a back end's passes that can be switched off in the same way.
constexpr std::string_view kLiftScalars = "lift-scalars";
constexpr std::string_view kFuse = "fuse";
constexpr std::string_view kReuseMemory = "reuse-memory";

bool contains(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::count(names, name) > 0;
}

std::vector<std::string> graph_pass_names() {
  std::vector<std::string> names;
  for (const Backend& backend : backends()) {
    for (const Pass& pass : backend.passes) {
      if (!contains(names, pass.name)) names.emplace_back(pass.name);
    }
  }
  return names;
}

void check_options(const CompileOptions& options) {
  if (!options.precision.empty() && !contains(precision_names(), options.precision))
    fail("there is no precision '{}'; the precisions are {}", options.precision, join(precision_names(), ", "));
  if (!options.quantize.empty() && !contains(quantization_names(), options.quantize))
    fail("there is no quantisation '{}'; the choices are {}", options.quantize, join(quantization_names(), ", "));
  for (const std::vector<std::string>* names : {&options.disabled_passes, &options.dump_after}) {
    for (const std::string& name : *names) {
      if (!contains(pass_names(), name))
        fail("there is no pass '{}'; the passes are {}", name, join(pass_names(), ", "));
    }
  }
}

/// The sizes of each launch that a hot shape could make constant.
std::string print_parameters(const Schedule& schedule) {
  std::string text;
  for_each_launch(schedule, [&](const Schedule&, const Step& step) {
    if (step.kernel != kNoKernel)
      text += fmt::format("{}: {}\n", kernel_name(step.kernel), to_string(step.call.parameters));
  });
  return text;
}

class Pipeline {
 public:
  explicit Pipeline(const CompileOptions& options)
      : options_(options), backend_(backend_of(options)), interpreted_(backend_.fusion == Fusion::interpreted) {}

  Compilation run(const Graph& graph) {
    scheme_ = scheme_named(quantization_of(graph, options_));
    result_.threads = threads_of(options_);
    if (backend_.gpu != nullptr) gpu_target_ = backend_.gpu->find_target(options_.target);
    if (!interpreted_) result_.target = gpu_target_ ? Target{gpu_target_->name} : target_of(options_);
    if (options_.verify_passes) verify(graph);
    scalars_ = scalar_constants(graph);
    precision_ = options_.precision.empty() ? graph.precision : options_.precision;
    result_.schedule = schedule(optimize(graph), graph.outputs().size());
    if (enabled(kReuseMemory)) write_state_in_place(result_.schedule);
    dump(kFuse, [&] {
      std::string text;
      for_each_launch(result_.schedule,
                      [&](const Schedule&, const Step& step) { text += print(step.call.unit.graph); });
      return text;
    });
    timed(result_.timings, kReuseMemory,
          [&] { result_.memory = plan_memory(result_.schedule, enabled(kReuseMemory) ? Reuse::yes : Reuse::no); });
    dump(kReuseMemory, [&] { return print(result_.schedule, result_.memory); });
    number_kernels();
    dump(kSpecialize, [&] { return print_parameters(result_.schedule); });
    return std::move(result_);
  }

 private:
  bool enabled(std::string_view name) const { return !interpreted_ && !contains(options_.disabled_passes, name); }

  void dump(std::string_view name, const std::function<std::string()>& text) const {
    if (options_.dump && contains(options_.dump_after, name)) options_.dump(std::string(name), text());
  }

  void apply(std::string_view name, Graph& graph, const std::function<Graph(const Graph&)>& pass) {
    if (enabled(name)) timed(result_.timings, name, [&] { graph = pass(graph); });
    if (options_.verify_passes) verify(graph);
    dump(name, [&] { return print(graph); });
  }

  /// Runs the passes on the graph, and then on each of its blocks.
  Graph optimize(const Graph& source) {
    Graph graph = lower_complex(source);
    apply(kClaim, graph, [&](const Graph& old) { return claim_regions(old, options_.plugins); });
    if (scheme_ != nullptr) graph = quantize_weights(std::move(graph), *scheme_);
    graph = lower_quantized(std::move(graph));
    for (const Pass& pass : backend_.passes) {
      if (pass.precision.empty() || pass.precision == precision_) {
        apply(pass.name, graph, pass.run);
      } else {
        dump(pass.name, [&] { return print(graph); });
      }
    }
    // A pass that only another back end has shows the graph as this one's leave it.
    for (const std::string& name : graph_pass_names()) {
      if (std::ranges::count(backend_.passes, name, &Pass::name) == 0) dump(name, [&] { return print(graph); });
    }
    apply(kLiftScalars, graph, [&](const Graph& old) { return lift_scalars(old, scalars_); });
    if (!has_blocks(graph)) return graph;
    return rewrite(graph, [&](Rewriting& rewriting, NodeId id) {
      return rewriting.to.add(with_blocks(rewriting.carry(id), [&](const Graph& block) { return optimize(block); }));
    });
  }

  /// The steps of a graph whose first `separate` outputs each need memory of their own.
  Schedule schedule(Graph graph, size_t separate) {
    separate_outputs(graph, separate);
    const Fusion fusion = interpreted_ || enabled(kFuse) ? backend_.fusion : Fusion::views_only;
    Schedule result;
    timed(result_.timings, kFuse, [&] {
      for (const Group& group : fuse(graph, fusion)) {
        const NodeId control = group.generator == Generator::control ? group.anchor : NodeId{};
        result.steps.push_back({.call = extract(graph, group), .control = control});
        if (fusion == Fusion::gpu) mark_weights(graph, result.steps.back().call);
      }
    });
    for (Step& step : result.steps) {
      if (!step.control.valid()) continue;
      const Node& node = graph[step.control];
      for (const Graph& block : node.control->blocks)
        step.blocks.push_back(schedule(block, node.op == Op::loop ? carried_count(node) : block.outputs().size()));
    }
    result.graph = std::make_shared<const Graph>(std::move(graph));
    return result;
  }

  void leave_to_cpu_if_refused(Call& call) {
    if (call.unit.generator == Generator::interpreter) return;
    const std::optional<std::string> reason = gpu::refusal(call.unit, gpu_target_->traits);
    if (!reason) return;
    if (const Node& node = call.unit.graph[call.unit.anchor]; options_.no_fallback)
      throw Error(locate(node.origin, fmt::format("{} would run on the CPU ({}), and fallback is switched off",
                                                  name_of(node), *reason)));
    call.unit.generator = Generator::interpreter;
    result_.refusals[call.key] = *reason;
  }

  void number_kernels() {
    std::map<std::string, int32_t> numbers;
    for_each_launch(result_.schedule, [&](const Schedule&, Step& step) {
      if (gpu_target_) leave_to_cpu_if_refused(step.call);
      const Unit& unit = step.call.unit;
      if (unit.generator != Generator::interpreter) {
        step.kernel = numbers.emplace(step.call.key, numbers.size()).first->second;
      } else if (const Node& node = unit.graph[unit.anchor];
                 options_.no_fallback && !is_claimed(node) && !is_communication(node)) {
        throw Error(locate(node.origin, name_of(node) + " would run in the interpreter, and fallback is switched off"));
      }
    });
    result_.kernel_count = static_cast<int>(numbers.size());
  }

  const CompileOptions& options_;
  const Backend& backend_;
  bool interpreted_;
  std::optional<GpuTarget> gpu_target_;
  const Scheme* scheme_ = nullptr;
  ScalarSet scalars_;
  std::string precision_;
  Compilation result_;
};

}  // namespace

std::vector<std::string> pass_names() {
  std::vector<std::string> names = graph_pass_names();
  names.emplace(names.begin(), kClaim);
  names.emplace_back(kLiftScalars);
  names.emplace_back(kFuse);
  names.emplace_back(kReuseMemory);
  names.emplace_back(kSpecialize);
  return names;
}

std::vector<std::string> quantization_names() {
  std::vector<std::string> names = scheme_names();
  names.insert(names.begin(), "none");
  return names;
}

std::vector<std::string> target_names() {
  std::vector<std::string> names = cpu::target_names();
  std::ranges::copy(cuda_target_names(), std::back_inserter(names));
  return names;
}

Target target_of(const CompileOptions& options) { return cpu::find_target(options.target); }

std::string quantization_of(const Graph& graph, const CompileOptions& options) {
  const std::string& name = options.quantize.empty() ? graph.quantize : options.quantize;
  return name.empty() ? "none" : name;
}

int threads_of(const CompileOptions& options) {
  if (options.threads < 0 || options.threads > kMostThreads)
    fail("the number of threads must be from 1 to {}, but is {}", kMostThreads, options.threads);
  return options.threads > 0 ? options.threads : std::min(runtime::tenon_available_processors(), kMostThreads);
}

std::string kernel_name(size_t number) { return "kernel" + std::to_string(number); }

void timed(std::vector<Timing>& timings, std::string_view name, const std::function<void()>& stage) {
  const auto start = std::chrono::steady_clock::now();
  stage();
  auto timing = std::ranges::find(timings, name, &Timing::name);
  if (timing == timings.end()) timing = timings.insert(timing, {std::string(name)});
  timing->seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

PlanSummary empty_plan(const CompileOptions& options) { return summarize(plan_graph({}, options), options); }

Compilation plan_graph(const Graph& graph, const CompileOptions& options) {
  check_options(options);
  const DefaultFloatMode mode;
  return Pipeline(options).run(graph);
}

std::vector<const Call*> distinct_calls(const Compilation& compilation) {
  std::vector<const Call*> calls;
  for_each_launch(compilation.schedule, [&](const Schedule&, const Step& step) {
    if (step.kernel == std::ssize(calls)) calls.push_back(&step.call);
  });
  return calls;
}

void set_needs(Compilation& compilation, std::span<const KernelNeeds> needs) {
  for_each_launch(compilation.schedule, [&](const Schedule&, Step& step) {
    if (step.kernel != kNoKernel) step.needs = needs[step.kernel];
  });
}

Compilation compile_graph(const Graph& graph, const CompileOptions& options) {
  const DefaultFloatMode mode;
  Compilation result = plan_graph(graph, options);
  if (backend_of(options).load != load_native) return result;
  const std::vector<const Call*> calls = distinct_calls(result);
  std::vector<KernelNeeds> needs(calls.size());
  result.kernels.resize(calls.size());
  timed(result.timings, "generate", [&] {
    parallel_for(calls.size(), result.threads, [&](size_t number) {
      result.kernels[number] = cpu::generate(calls[number]->unit, result.target);
      needs[number] = result.kernels[number].needs;
    });
  });
  set_needs(result, needs);
  return result;
}

}  // namespace tenon

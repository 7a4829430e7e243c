#include "driver/compilation.h"

#include <algorithm>
#include <chrono>
#include <map>

#include "backend/cpu/generators.h"
#include "backend/cpu/targets.h"
#include "driver/float_mode.h"
#include "ir/block.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "ir/verify.h"
#include "ops/complex.h"
#include "opt/passes.h"
#include "runtime/processors.h"
#include "support/error.h"
#include "support/parallel.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr int kMostThreads = 1024;

struct Pass {
  std::string_view name;
  Graph (*run)(const Graph&);
};

/// The passes for a CPU, in order. Some run again because decomposing gives them new work.
constexpr Pass kCpuPasses[] = {
    {"fold", fold_constants},
    {"sink", sink_constants},
    {"canonicalize", canonicalize},
    {"cse", eliminate_common_subexpressions},
    {"raise", raise_patterns},
    {"fold-scales", fold_scales},
    {"winograd", use_winograd},
    {"decompose", decompose},
    {"canonicalize", canonicalize},
    {"layout", choose_layouts},
    {"fold", fold_constants},
    {"cse", eliminate_common_subexpressions},
    {"pack", pack_operands},
    {"merge-siblings", merge_siblings},
    {"dead-code", eliminate_dead_code},
};
/// The stages after them that can be switched off in the same way.
constexpr std::string_view kFuse = "fuse";
constexpr std::string_view kReuseMemory = "reuse-memory";

bool contains(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::count(names, name) > 0;
}

void check_options(const CompileOptions& options) {
  if (options.backend != "cpu" && options.backend != "reference")
    fail("there is no back end '{}'; the back ends are cpu, reference", options.backend);
  for (const std::vector<std::string>* names : {&options.disabled_passes, &options.dump_after}) {
    for (const std::string& name : *names) {
      if (!contains(pass_names(), name))
        fail("there is no pass '{}'; the passes are {}", name, join(pass_names(), ", "));
    }
  }
}

class Pipeline {
 public:
  explicit Pipeline(const CompileOptions& options) : options_(options), interpreted_(options.backend == "reference") {}

  Compilation run(const Graph& graph) {
    result_.threads = threads_of(options_);
    if (!interpreted_) result_.target = target_of(options_);
    if (options_.verify_passes) verify(graph);
    result_.schedule = schedule(optimize(graph), graph.outputs().size());
    dump(kFuse, [&] {
      std::string text;
      for_each_launch(result_.schedule,
                      [&](const Schedule&, const Step& step) { text += print(step.call.unit.graph); });
      return text;
    });
    timed(result_.timings, kReuseMemory,
          [&] { result_.memory = plan_memory(result_.schedule, enabled(kReuseMemory) ? Reuse::yes : Reuse::no); });
    dump(kReuseMemory, [&] { return print(result_.schedule, result_.memory); });
    timed(result_.timings, "generate", [&] { generate_kernels(); });
    return std::move(result_);
  }

 private:
  bool enabled(std::string_view name) const { return !interpreted_ && !contains(options_.disabled_passes, name); }

  void dump(std::string_view name, const std::function<std::string()>& text) const {
    if (options_.dump && contains(options_.dump_after, name)) options_.dump(std::string(name), text());
  }

  /// Runs the passes on the graph, and then on each of its blocks.
  Graph optimize(const Graph& source) {
    Graph graph = lower_complex(source);
    for (const Pass& pass : kCpuPasses) {
      if (enabled(pass.name)) timed(result_.timings, pass.name, [&] { graph = pass.run(graph); });
      if (options_.verify_passes) verify(graph);
      dump(pass.name, [&] { return print(graph); });
    }
    if (!has_blocks(graph)) return graph;
    return rewrite(graph, [&](Rewriting& rewriting, NodeId id) {
      return rewriting.to.add(with_blocks(rewriting.carry(id), [&](const Graph& block) { return optimize(block); }));
    });
  }

  /// The steps of a graph whose first `separate` outputs each need memory of their own.
  Schedule schedule(Graph graph, size_t separate) {
    separate_outputs(graph, separate);
    const Fusion fusion = interpreted_ ? Fusion::interpreted : enabled(kFuse) ? Fusion::full : Fusion::views_only;
    Schedule result;
    timed(result_.timings, kFuse, [&] {
      for (const Group& group : fuse(graph, fusion)) {
        const NodeId control = group.generator == Generator::control ? group.anchor : NodeId{};
        result.steps.push_back({.call = extract(graph, group), .control = control});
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

  void generate_kernels() {
    std::map<std::string, int32_t> numbers;
    std::vector<const Unit*> distinct;
    for_each_launch(result_.schedule, [&](const Schedule&, Step& step) {
      const Unit& unit = step.call.unit;
      if (unit.generator != Generator::interpreter) {
        const auto [known, is_new] = numbers.emplace(step.call.key, distinct.size());
        if (is_new) distinct.push_back(&unit);
        step.kernel = known->second;
      } else if (const Node& node = unit.graph[unit.anchor]; options_.no_fallback) {
        throw Error(locate(node.origin, name_of(node) + " would run in the interpreter, and fallback is switched off"));
      }
    });
    result_.kernels.resize(distinct.size());
    parallel_for(distinct.size(), result_.threads,
                 [&](size_t number) { result_.kernels[number] = cpu::generate(*distinct[number], result_.target); });
    for_each_launch(result_.schedule, [&](const Schedule&, Step& step) {
      if (step.kernel != kNoKernel) step.needs = result_.kernels[step.kernel].needs;
    });
  }

  const CompileOptions& options_;
  bool interpreted_;
  Compilation result_;
};

}  // namespace

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  for (const Pass& pass : kCpuPasses) {
    if (!contains(names, pass.name)) names.emplace_back(pass.name);
  }
  names.emplace_back(kFuse);
  names.emplace_back(kReuseMemory);
  return names;
}

std::vector<std::string> target_names() { return cpu::target_names(); }

Target target_of(const CompileOptions& options) { return cpu::find_target(options.target); }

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

PlanSummary empty_plan(const CompileOptions& options) { return summarize(compile_graph({}, options), options); }

Compilation compile_graph(const Graph& graph, const CompileOptions& options) {
  check_options(options);
  const DefaultFloatMode mode;
  return Pipeline(options).run(graph);
}

}  // namespace tenon

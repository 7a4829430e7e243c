#include "driver/compilation.h"

#include <algorithm>
#include <chrono>
#include <map>

#include "backend/cpu/generators.h"
#include "backend/cpu/targets.h"
#include "driver/float_mode.h"
#include "ir/print.h"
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
    result_.graph = lower_complex(graph);
    if (options_.verify_passes) verify(graph);
    for (const Pass& pass : kCpuPasses) optimize(pass);

    separate_outputs(result_.graph);
    const Fusion fusion = interpreted_ ? Fusion::interpreted : enabled(kFuse) ? Fusion::full : Fusion::views_only;
    timed(result_.timings, kFuse, [&] {
      for (const Group& group : fuse(result_.graph, fusion)) result_.calls.push_back(extract(result_.graph, group));
    });
    dump(kFuse, [&] { return join(result_.calls, "", [](const Call& call) { return print(call.unit.graph); }); });
    timed(result_.timings, kReuseMemory, [&] {
      result_.memory = plan_memory(result_.graph, result_.calls, enabled(kReuseMemory) ? Reuse::yes : Reuse::no);
    });
    dump(kReuseMemory, [&] { return print(result_.memory); });
    timed(result_.timings, "generate", [&] { generate_kernels(); });
    return std::move(result_);
  }

 private:
  bool enabled(std::string_view name) const { return !interpreted_ && !contains(options_.disabled_passes, name); }

  void dump(std::string_view name, const std::function<std::string()>& text) const {
    if (options_.dump && contains(options_.dump_after, name)) options_.dump(std::string(name), text());
  }

  void optimize(const Pass& pass) {
    if (enabled(pass.name)) timed(result_.timings, pass.name, [&] { result_.graph = pass.run(result_.graph); });
    if (options_.verify_passes) verify(result_.graph);
    dump(pass.name, [&] { return print(result_.graph); });
  }

  void generate_kernels() {
    std::map<std::string, int32_t> numbers;
    std::vector<const Unit*> distinct;
    for (const Call& call : result_.calls) {
      Launch& launch = result_.launches.emplace_back(Launch{&call});
      if (call.unit.generator == Generator::interpreter) {
        const Node& node = call.unit.graph[call.unit.anchor];
        if (options_.no_fallback)
          throw Error(
              locate(node.origin, name_of(node) + " would run in the interpreter, and fallback is switched off"));
        continue;
      }
      const auto [known, is_new] = numbers.emplace(call.key, distinct.size());
      if (is_new) distinct.push_back(&call.unit);
      launch.kernel = known->second;
    }
    result_.kernels.resize(distinct.size());
    parallel_for(distinct.size(), result_.threads,
                 [&](size_t number) { result_.kernels[number] = cpu::generate(*distinct[number], result_.target); });
    for (Launch& launch : result_.launches) {
      if (launch.kernel != runtime::kHostKernel) launch.needs = result_.kernels[launch.kernel].needs;
    }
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
  return options.threads > 0 ? options.threads : std::min(runtime::available_processors(), kMostThreads);
}

std::string kernel_name(size_t number) { return "kernel" + std::to_string(number); }

void timed(std::vector<Timing>& timings, std::string_view name, const std::function<void()>& stage) {
  const auto start = std::chrono::steady_clock::now();
  stage();
  auto timing = std::ranges::find(timings, name, &Timing::name);
  if (timing == timings.end()) timing = timings.insert(timing, {std::string(name)});
  timing->seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Compilation compile_graph(const Graph& graph, const CompileOptions& options) {
  check_options(options);
  const DefaultFloatMode mode;
  return Pipeline(options).run(graph);
}

}  // namespace tenon

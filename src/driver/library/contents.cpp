#include "driver/library/contents.h"

#include <algorithm>

#include "backend/cpu/llvm/codegen.h"
#include "driver/compilation.h"
#include "driver/compiled_graph.h"
#include "driver/float_mode.h"
#include "driver/state_memory.h"
#include "driver/weights.h"
#include "ir/state.h"
#include "plan/encode.h"
#include "plan/state.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/parallel.h"

namespace tenon::library {
namespace {

/// Older exporters make every weight an input with a default. A plan that takes those could double the weights.
constexpr int64_t kMostReplaceableBytes = 1 << 20;

std::string_view bytes_in(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.bytes())};
}

/// What the general plan takes for granted: only the defaults that cannot be replaced.
Assumptions general_assumptions(const Graph& graph, const Assumptions& usual, Runs runs) {
  if (runs == Runs::usual) return usual;
  Assumptions pinned;
  int64_t bytes = 0;
  for (const Input& input : graph.inputs()) {
    if (!usual.defaulted.contains(input.name)) continue;
    if (input.pinned) {
      pinned.defaulted.insert(input.name);
    } else {
      bytes += input.default_value->bytes();
    }
  }
  return runs == Runs::any || bytes <= kMostReplaceableBytes ? pinned : Assumptions{.defaulted = usual.defaulted};
}

void refuse_fallback(const Schedule& schedule) {
  for_each_launch(schedule, [](const Schedule&, const Step& step) {
    if (step.kernel != kNoKernel) return;
    const Node& node = step.call.unit.graph[step.call.unit.anchor];
    throw Error(locate(node.origin, name_of(node) + " runs only in the interpreter, so the model cannot be built"));
  });
}

class ContentsCompiler {
 public:
  ContentsCompiler(const Graph& graph, const CompileOptions& options, const std::string& prefix)
      : graph_(specialize(graph, {.symbols = {options.dims.begin(), options.dims.end()}})),
        options_(options),
        prefix_(prefix) {}

  Contents run(const std::vector<Target>& targets, Runs runs) {
    const Assumptions usual = usual_assumptions(graph_);
    const Assumptions general = general_assumptions(graph_, usual, runs);
    bool has_general = general.symbols != usual.symbols || general.defaulted != usual.defaulted;
    for (const Target& target : targets) {
      options_.target = target.name;
      // It adds only products of bytes to the next target.
      if (target.byte_dot == ByteDot::quads && targets.size() > 1 && !multiplies_bytes(usual)) continue;
      contents_.description.targets.push_back(target.name);
      contents_.targets.push_back({target.name});
      add_plan(usual);
      try {
        if (has_general) add_plan(general);
      } catch (const Error&) {
        // A default that has become an input may leave a node to the interpreter, which need not stop usual runs.
        if (runs == Runs::any || contents_.targets.size() > 1) throw;
        has_general = false;
      }
    }
    for (const Input& input : graph_.inputs()) {
      if (is_state(input.name)) continue;
      add_rule(input, !usual.defaulted.contains(input.name), has_general && !general.defaulted.contains(input.name));
    }
    const Blueprint model(graph_);
    contents_.description.inputs = model.inputs;
    contents_.description.outputs = model.outputs;
    contents_.description.requirements = graph_.requirements();
    contents_.assumes_sizes = !usual.symbols.empty();
    return std::move(contents_);
  }

 private:
  bool multiplies_bytes(const Assumptions& assumptions) const {
    CompileOptions quiet = options_;
    quiet.dump = nullptr;
    const PlanSummary plan = summarize(plan_graph(specialize(graph_, assumptions), quiet), quiet);
    return std::ranges::any_of(plan.regions, [](const RegionSummary& region) {
      return std::ranges::count(region.steps, DType::u8, &StepSummary::factors) > 0;
    });
  }

  void add_plan(const Assumptions& assumptions) {
    const Graph narrowed = specialize(graph_, assumptions);
    Compilation compilation = compile_graph(narrowed, options_);
    options_.dump = nullptr;
    refuse_fallback(compilation.schedule);
    if (contents_.targets[0].plans.empty()) contents_.description.plan = summarize(compilation, options_);
    pool_weights(compilation.memory, compilation.threads);
    const std::vector<uint64_t> words = encode_plan(narrowed, compilation.schedule, compilation.memory);
    contents_.targets.back().plans.push_back(
        {{reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint64_t)}, compile_kernels(compilation)});
  }

  /// Makes each weight, and points the plan at its place in the pool.
  void pool_weights(MemoryPlan& memory, int threads) {
    contents_.weights.reserve(memory.weight_bytes);
    std::map<int64_t, int64_t> moved;
    for (const Weight& weight : memory.weights) {
      std::string bytes(bytes_of((*weight.graph)[weight.node]).constant().value(), '\0');
      const MemoryPlan alone{.weights = {{weight.graph, weight.node}}};
      const auto jobs = weight_jobs(alone, bytes.data(), options_);
      parallel_for(jobs.size(), threads, [&](size_t job) { jobs[job](); });
      // An empty weight shares its offset with the next, which comes later here.
      moved[weight.offset] = contents_.weights.add(bytes);
    }
    for (Placement& placement : memory.placements) {
      if (placement.space == runtime::kInWeights) placement.offset = moved.at(placement.offset);
    }
  }

  /// The position of each kernel's object. Most of the general plan's are the usual one's.
  std::vector<size_t> compile_kernels(const Compilation& compilation) {
    std::vector<size_t> positions;
    std::vector<const kernel::Kernel*> fresh;
    const size_t first = contents_.objects.size();
    for (const kernel::Kernel& kernel : compilation.kernels) {
      const std::string code = cpu::compile_kernel(kernel, "kernel", compilation.target, cpu::CodeForm::llvm_ir);
      const auto [known, is_new] =
          positions_.emplace(compilation.target.name + content_key(code), first + fresh.size());
      if (is_new) fresh.push_back(&kernel);
      positions.push_back(known->second);
    }
    contents_.objects.resize(first + fresh.size());
    parallel_for(fresh.size(), compilation.threads, [&](size_t job) {
      contents_.objects[first + job] = cpu::compile_kernel(*fresh[job], kernel_symbol(prefix_, first + job),
                                                           compilation.target, cpu::CodeForm::object);
    });
    return positions;
  }

  void add_rule(const Input& input, bool usual_takes, bool general_takes) {
    InputRule& rule = contents_.rules.emplace_back(InputRule{usual_takes, general_takes, input.pinned});
    if (!input.default_value || !(usual_takes || general_takes || input.pinned)) return;
    rule.default_offset = contents_.weights.add(bytes_in(*input.default_value));
    rule.default_shape = input.default_value->extents();
  }

  Graph graph_;
  CompileOptions options_;
  const std::string& prefix_;
  Contents contents_;
  std::map<std::string, size_t> positions_;  ///< Of objects, by target and content.
};

}  // namespace

int64_t WeightPool::add(std::string_view bytes) {
  const auto [known, is_new] = offsets_.emplace(content_key(bytes), bytes_.size());
  if (is_new) bytes_.append(bytes).append(-bytes.size() % kBufferAlignment, '\0');
  return known->second;
}

std::string kernel_symbol(const std::string& prefix, size_t position) {
  return fmt::format("tenon_kernel{}_of_{}", position, prefix);
}

Contents compile_contents(const Graph& graph, const CompileOptions& options, const std::vector<Target>& targets,
                          Runs runs, const std::string& prefix) {
  const DefaultFloatMode mode;
  return ContentsCompiler(graph, options, prefix).run(targets, runs);
}

void add_state(Contents& contents, const Blueprint& model) {
  const Graph& graph = model.first.graph;
  const StateLayout layout = state_layout(graph);
  std::map<int64_t, int64_t> starts;
  for (const auto& [offset, tensor] : starting_values(model)) {
    if (tensor.bytes() > 0) starts[offset] = contents.weights.add(bytes_in(tensor));
  }
  for (const Input& input : graph.inputs()) {
    if (!is_state(input.name)) continue;
    const Type& type = graph[input.node].type;
    const int64_t offset = layout.offsets.at(input.name);
    contents.states.push_back({{input.name.substr(kStateMark.size()), type},
                               offset,
                               byte_count(type.dtype, evaluate(type.shape, {})),
                               starts.contains(offset) ? starts.at(offset) : -1});
  }
  contents.state_bytes = layout.bytes;
}

}  // namespace tenon::library

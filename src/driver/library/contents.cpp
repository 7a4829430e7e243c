#include "driver/library/contents.h"

#include <algorithm>
#include <cmath>

#include "backend/cpu/llvm/codegen.h"
#include "driver/backends.h"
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

constexpr int64_t kLeastNoiseBytes = 64 << 10;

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

void refuse_fallback(const Compilation& compilation) {
  for_each_launch(compilation.schedule, [&](const Schedule&, const Step& step) {
    if (step.kernel != kNoKernel) return;
    const Node& node = step.call.unit.graph[step.call.unit.anchor];
    const auto refusal = compilation.refusals.find(step.call.key);
    const std::string where =
        refusal == compilation.refusals.end() ? "in the interpreter" : "on the CPU (" + refusal->second + ")";
    throw Error(
        locate(node.origin, fmt::format("{} runs only {}, so the model cannot be built", name_of(node), where)));
  });
}

class ContentsCompiler {
 public:
  ContentsCompiler(const Graph& graph, const CompileOptions& options, const BuildOptions& build,
                   const std::string& prefix)
      : graph_(specialize(graph, {.symbols = {options.dims.begin(), options.dims.end()}})),
        options_(options),
        build_(build),
        prefix_(prefix) {}

  Contents run(const std::vector<std::string>& targets) {
    const Runs runs = build_.runs;
    const Assumptions usual = usual_assumptions(graph_);
    const Assumptions general = general_assumptions(graph_, usual, runs);
    bool has_general = general.symbols != usual.symbols || general.defaulted != usual.defaulted;
    for (const std::string& target : targets) {
      options_.target = target;
      // It adds only products of bytes to the next target.
      const bool has_quads = options_.backend == "cpu" && target_of(options_).byte_dot == ByteDot::quads;
      if (has_quads && targets.size() > 1 && !multiplies_bytes(usual)) continue;
      contents_.description.targets.push_back(target);
      contents_.targets.push_back({target});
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
    refuse_fallback(compilation);
    const std::vector<size_t> kernels =
        backend_of(options_).gpu != nullptr ? add_gpu_kernels(compilation) : compile_kernels(compilation);
    if (contents_.targets[0].plans.empty()) contents_.description.plan = summarize(compilation, options_);
    pool_weights(compilation.memory, compilation.threads);
    const std::vector<uint64_t> words = encode_plan(narrowed, compilation.schedule, compilation.memory);
    contents_.targets.back().plans.push_back(
        {{reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint64_t)}, kernels});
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
      moved[weight.offset] = pool_weight((*weight.graph)[weight.node].type, bytes);
    }
    for (Placement& placement : memory.placements) {
      if (placement.space == runtime::kInWeights) placement.offset = moved.at(placement.offset);
    }
  }

  int64_t pool_weight(const Type& type, std::string_view bytes) {
    if (build_.weights != WeightsPlace::seeded) return contents_.weights.add(bytes);
    const auto offset =
        contents_.weights.add_noise(Tensor::borrow(type.dtype, evaluate(type.shape, {}), bytes.data()), build_.seed);
    return offset ? *offset : contents_.weights.add(bytes);
  }

  std::vector<size_t> add_gpu_kernels(Compilation& compilation) {
    std::vector<size_t> positions;
    for (GpuKernel& kernel : gpu_code(compilation, options_).kernels) {
      const std::string key =
          fmt::format("{} {} {}", content_key(kernel.bytes), kernel.form.threads, kernel.form.shared_bytes);
      const auto [known, is_new] = positions_.emplace(key, contents_.gpu_kernels.size());
      if (is_new) contents_.gpu_kernels.push_back(std::move(kernel));
      positions.push_back(known->second);
    }
    return positions;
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
  const BuildOptions& build_;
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

std::optional<int64_t> WeightPool::add_noise(const Tensor& weight, uint64_t seed) {
  if (weight.bytes() < kLeastNoiseBytes || (weight.dtype() != DType::f32 && !is_half(weight.dtype())))
    return std::nullopt;
  const std::string key = content_key(bytes_in(weight));
  if (const auto known = offsets_.find(key); known != offsets_.end()) return known->second;
  constexpr int64_t kSamples = 4096;
  double sum = 0;
  double sum_of_squares = 0;
  double count = 0;
  for (int64_t sample = 0; sample < kSamples; ++sample) {
    const double value = weight.at(static_cast<int64_t>(hash_combine(0, sample) % weight.count())).to_double();
    sum += value;
    sum_of_squares += value * value;
    count += value != 0 ? 1 : 0;  // Zeros are the padding of panels.
  }
  const double mean = sum / std::max(count, 1.0);
  const double mean_square = sum_of_squares / std::max(count, 1.0);
  if (!std::isfinite(static_cast<float>(mean_square))) return std::nullopt;
  const int64_t offset =
      (noises_.empty() ? 0 : noises_.back().offset) - round_up(weight.bytes(), kBufferAlignment).offset();
  noises_.push_back({offset, weight.count(), weight.dtype(), hash_combine(seed, hash_bytes(key)), mean,
                     std::sqrt(3 * std::max(mean_square - mean * mean, 0.0))});
  return offsets_[key] = offset;
}

std::string kernel_symbol(const std::string& prefix, size_t position) {
  return fmt::format("tenon_kernel{}_of_{}", position, prefix);
}

Contents compile_contents(const Graph& graph, const CompileOptions& options, const std::vector<std::string>& targets,
                          const BuildOptions& build, const std::string& prefix) {
  const DefaultFloatMode mode;
  return ContentsCompiler(graph, options, build, prefix).run(targets);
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

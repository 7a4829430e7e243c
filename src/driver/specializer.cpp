#include "driver/specializer.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <optional>
#include <utility>

#include "driver/background.h"
#include "driver/float_mode.h"
#include "ir/external.h"
#include "ir/state.h"

namespace tenon {
namespace {

/// One run in so many is timed. It is a prime, so that shapes which come in turns are all seen.
constexpr uint64_t kSampling = 17;
/// A shape is hot when its runs have taken this long in all, by at least so many samples.
constexpr double kHotSeconds = 0.5;
constexpr int kHotSamples = 4;
/// A longer run spends its time in inner loops that constant sizes leave as they are.
constexpr double kLongestRunSeconds = 0.02;
constexpr size_t kMostWatchedShapes = 64;
/// The timed runs of each side, and the most that a kernel may take of its original's time to be kept.
constexpr size_t kTrials = 24;
constexpr double kWorthKeeping = 0.97;

enum class Stage : uint8_t { compiling, on_trial, settled, dropped };

bool same_bits(const Tensor& first, const Tensor& second) {
  return first.extents() == second.extents() && std::equal(first.data(), first.data() + first.bytes(), second.data());
}

/// Whether a kernel reads the number of the run, as one that draws random numbers does. A trial would change it.
bool counts_runs(const Schedule& schedule) {
  bool counts = false;
  for_each_launch(schedule, [&](const Schedule&, const Step& step) {
    for (const Size& parameter : step.call.parameters)
      counts |= any_atom(parameter, [](const Atom& atom) { return atom.name == "$run"; });
  });
  return counts;
}

/// Whether a run writes state or talks to other ranks, so that it must happen exactly once.
bool has_effects(const Graph& graph) {
  for (NodeId id{0}; id.index < graph.size(); ++id.index) {
    if (is_communication(graph[id])) return true;
  }
  return std::ranges::any_of(graph.outputs(), is_state, &Output::name);
}

double lower_quartile(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 4];
}

}  // namespace

struct Specializer::HotShape {
  Extents values;
  std::shared_ptr<const VariantSource> source;
  SymbolValues symbols;
  std::atomic<Stage> stage = Stage::compiling;
  std::optional<Variant> variant;  ///< The background's until the trials begin.
  size_t trials = 0;
  /// For each kernel, its time in each trial without the variant, and with it.
  std::vector<std::array<std::vector<double>, 2>> seconds;

  /// Does a little of the compiling, and tells whether any is left.
  bool advance() {
    if (!variant) variant.emplace(source, symbols);
    return variant->compile_next();
  }

  /// The same as a step of the background.
  bool advance_to_trial() {
    Stage next = Stage::dropped;
    try {
      if (stage != Stage::compiling) return false;
      if (advance()) return true;
      if (variant->kernel_count() > 0) next = Stage::on_trial;
    } catch (const std::exception&) {
      variant.reset();
    }
    stage = next;
    return false;
  }
};

std::unique_ptr<Specializer> Specializer::create(const Graph& graph, const Compilation& compilation,
                                                 const CompileOptions& options, std::atomic<int>& kept) {
  if (std::ranges::count(options.disabled_passes, kSpecialize) > 0 || counts_runs(compilation.schedule)) return nullptr;
  std::unique_ptr<Specializer> result(new Specializer(kept));
  result->at_once_ = options.specialize_at_once;
  result->has_effects_ = has_effects(graph);
  for (size_t input = 0; input < graph.inputs().size(); ++input) {
    const Shape& shape = graph[graph.inputs()[input].node].shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Atom* atom = shape[axis].atom();
      if (atom != nullptr && atom->kind == Atom::Kind::symbol &&
          std::ranges::count(result->axes_, atom->name, &Axis::symbol) == 0)
        result->axes_.push_back({atom->name, input, axis});
    }
  }
  if (result->axes_.empty() || compilation.kernel_count == 0) return nullptr;
  VariantSource source{compilation.target, cache_of(options), compilation.threads};
  for_each_launch(compilation.schedule, [&](const Schedule&, const Step& step) {
    source.launches.push_back({step.kernel, step.call.parameters});
    if (step.kernel == std::ssize(source.kernels)) source.kernels.push_back({step.call.unit, step.needs.faults});
  });
  result->source_ = std::make_shared<const VariantSource>(std::move(source));
  return result;
}

// The background holds its shape, so it need only be told to stop.
Specializer::~Specializer() {
  for (size_t number = 0; number < shape_count_; ++number) shapes_[number]->stage = Stage::dropped;
}

int64_t Specializer::value_at(size_t axis, std::span<const Tensor* const> inputs) const {
  const Extents& extents = inputs[axes_[axis].input]->extents();
  return axes_[axis].axis < extents.size() ? extents[axes_[axis].axis] : -1;
}

Extents Specializer::values_of(std::span<const Tensor* const> inputs) const {
  Extents values;
  for (size_t axis = 0; axis < axes_.size(); ++axis) values.push_back(value_at(axis, inputs));
  return values;
}

Specializer::HotShape* Specializer::find(std::span<const Tensor* const> inputs) const {
  for (const std::shared_ptr<HotShape>& shape : std::span(shapes_).first(shape_count_)) {
    size_t axis = 0;
    while (axis < axes_.size() && shape->values[axis] == value_at(axis, inputs)) ++axis;
    if (axis == axes_.size()) return shape.get();
  }
  return nullptr;
}

std::vector<Tensor> Specializer::dispatch(std::span<const Tensor* const> inputs, const RunOptions& options,
                                          const Run& run) {
  if (at_once_) compile_at_once(inputs);
  HotShape* shape = find(inputs);
  const Stage stage = shape != nullptr ? shape->stage.load() : Stage::compiling;
  if (stage == Stage::settled) {
    const runtime::Substitutes substitutes = shape->variant->substitutes();
    return run(options, &substitutes);
  }
  if (stage == Stage::on_trial && options.timeline == nullptr) return try_out(*shape, options, run);
  if (stage != Stage::compiling || ++runs_ % kSampling != 0) return run(options, nullptr);
  const auto start = std::chrono::steady_clock::now();
  std::vector<Tensor> outputs = run(options, nullptr);
  warm(values_of(inputs), std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  return outputs;
}

void Specializer::warm(const Extents& values, double seconds) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || is_compiling() || shape_count_ == kMostVariants || seconds > kLongestRunSeconds) return;
  const auto has_them = [&](const std::shared_ptr<HotShape>& shape) { return shape && shape->values == values; };
  if (std::ranges::any_of(shapes_, has_them)) return;
  if (heats_.size() == kMostWatchedShapes && !heats_.contains(values))
    heats_.erase(std::ranges::min_element(heats_, {}, [](const auto& entry) { return entry.second.seconds; }));
  Heat& heat = heats_[values];
  heat = {heat.samples + 1, heat.seconds + kSampling * seconds};
  if (heat.samples < kHotSamples || heat.seconds < kHotSeconds) return;
  heats_.erase(values);
  add_shape(values);
  ++shape_count_;
  compiling_process_ = 0;
  is_compiling();
}

// It also starts the work on the newest shape if this process has not, as a child of `fork` must.
bool Specializer::is_compiling() {
  if (shape_count_ == 0 || shapes_[shape_count_ - 1]->stage != Stage::compiling) return false;
  const std::shared_ptr<HotShape>& shape = shapes_[shape_count_ - 1];
  if (std::exchange(compiling_process_, getpid()) != getpid() &&
      !in_background([shape] { return shape->advance_to_trial(); }))
    shape->stage = Stage::dropped;
  return true;
}

// Other threads see the shape once it is counted.
std::shared_ptr<Specializer::HotShape> Specializer::add_shape(const Extents& values) {
  const auto shape = std::make_shared<HotShape>();
  shape->values = values;
  shape->source = source_;
  for (size_t axis = 0; axis < axes_.size(); ++axis) shape->symbols[axes_[axis].symbol] = values[axis];
  return shapes_[shape_count_] = shape;
}

void Specializer::compile_at_once(std::span<const Tensor* const> inputs) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || find(inputs) != nullptr || shape_count_ == kMostVariants) return;
  const DefaultFloatMode mode;
  const std::shared_ptr<HotShape> shape = add_shape(values_of(inputs));
  while (shape->advance()) continue;
  settle(*shape, std::vector(shape->variant->kernel_count(), true));
  ++shape_count_;
}

std::vector<Tensor> Specializer::try_out(HotShape& shape, const RunOptions& options, const Run& run) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || shape.stage != Stage::on_trial) return run(options, nullptr);
  const runtime::Substitutes substitutes = shape.variant->substitutes();
  const std::vector<std::vector<int32_t>> launches = shape.variant->launches();
  if (shape.seconds.empty()) {
    // Without effects, the first trial can run both sides. It is a net under the rules of variant.cpp.
    std::vector<Tensor> outputs = run(options, nullptr);
    const bool agrees = has_effects_ || std::ranges::equal(outputs, run(options, &substitutes), same_bits);
    shape.seconds.resize(launches.size());
    if (!agrees) settle(shape, std::vector(launches.size(), false));
    return outputs;
  }
  // Each side runs twice in a row, since the first run after a change finds the processor's caches cold.
  const size_t side = shape.trials / 2 % 2;
  Timeline timeline;
  RunOptions timed_options = options;
  timed_options.timeline = &timeline;
  std::vector<Tensor> outputs = run(timed_options, side == 1 ? &substitutes : nullptr);
  for (size_t kernel = 0; kernel < launches.size(); ++kernel) {
    double& total = shape.seconds[kernel][side].emplace_back();
    for (const int32_t step : launches[kernel]) total += timeline.steps[step].seconds;
  }
  if (++shape.trials < 2 * kTrials) return outputs;
  std::vector<bool> kept;
  for (const auto& [without, with] : shape.seconds)
    kept.push_back(lower_quartile(with) < kWorthKeeping * lower_quartile(without));
  settle(shape, kept);
  return outputs;
}

void Specializer::settle(HotShape& shape, const std::vector<bool>& kept) {
  shape.variant->keep(kept);
  shape.seconds.clear();
  kept_ += shape.variant->kernel_count();
  shape.stage = shape.variant->kernel_count() > 0 ? Stage::settled : Stage::dropped;
}

}  // namespace tenon

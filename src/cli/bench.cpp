// `tenon bench`: measures a model's compile time, latency and memory.
#include <chrono>
#include <fstream>
#include <map>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/measurement.h"
#include "cli/train_arguments.h"
#include "driver/feeds.h"
#include "driver/machine.h"
#include "support/error.h"

namespace tenon::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// How long to go on running.
struct Budget {
  double seconds;
  size_t least_runs;
  size_t most_runs;
};

constexpr Budget kWarmUp{0.2, 1, 1000};
constexpr Budget kTiming{1, 5, 100'000};
constexpr Budget kProfiling{0.5, 3, 1000};

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

/// The time of each call of `work`, in order.
template <typename Work>
std::vector<double> repeat(const Budget& budget, Work work) {
  std::vector<double> times;
  double total = 0;
  while (times.size() < budget.least_runs || (total < budget.seconds && times.size() < budget.most_runs)) {
    const Clock::time_point start = Clock::now();
    work();
    total += times.emplace_back(seconds_since(start));
  }
  return times;
}

/// `getrusage` would count the memory of the process that started this one.
int64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  int64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes * 1024;
}

std::vector<StepSummary> steps_of(const PlanSummary& plan) {
  std::vector<StepSummary> steps;
  for (const RegionSummary& region : plan.regions) steps.insert(steps.end(), region.steps.begin(), region.steps.end());
  return steps;
}

int64_t value_of(const Size& size, const SymbolValues& sizes) { return substitute(size, sizes).constant().value_or(0); }

void measure_runs(const Model& model, const SymbolValues& sizes, Measurement& measurement) {
  const Progress progress("timing");
  const auto run = [&] { model.run(measurement.feeds); };
  repeat(kWarmUp, run);
  measurement.latencies = repeat(kTiming, run);
  std::ranges::sort(measurement.latencies);
  measurement.peak_bytes = peak_resident_bytes();

  Timeline timeline;
  model.run(measurement.feeds, {&timeline});
  const PlanSummary& plan = *timeline.plan;
  measurement.backend = plan.backend;
  measurement.target = plan.target;
  measurement.threads = model.threads();
  measurement.stats = model.stats();
  measurement.stages = plan.timings;
  measurement.weight_bytes = plan.weight_bytes;
  measurement.arena_bytes = value_of(plan.arena_bytes, sizes);
  const StepTime* time = timeline.steps.data();
  bool is_known = true;
  for (const StepSummary& step : steps_of(plan)) {
    const int64_t calls = time++->calls;
    is_known &= calls == 0 || substitute(step.flops, sizes).constant().has_value();
    measurement.flops += value_of(step.flops, sizes) * calls;
  }
  // A part of the operations over the whole time would be a false rate.
  if (!is_known) measurement.flops = 0;
}

/// The timelines of several runs, from the fastest to the slowest.
std::vector<Timeline> record_timelines(const Model& model, std::span<const NamedTensor> feeds) {
  const Progress progress("profiling");
  std::vector<Timeline> timelines;
  repeat(kProfiling, [&] { model.run(feeds, {&timelines.emplace_back()}); });
  std::ranges::sort(timelines, {}, &Timeline::seconds);
  return timelines;
}

double median_seconds(std::span<const Timeline> timelines, size_t step) {
  std::vector<double> times;
  for (const Timeline& timeline : timelines) times.push_back(timeline.steps[step].seconds);
  std::ranges::sort(times);
  return times[times.size() / 2];
}

std::vector<KernelProfile> profile_kernels(std::span<const StepSummary> steps, std::span<const Timeline> timelines,
                                           const SymbolValues& sizes) {
  // The interpreter's steps have no kernel, so the operations tell them apart.
  std::map<std::pair<int, std::vector<std::string>>, KernelProfile> groups;
  for (size_t index = 0; index < steps.size(); ++index) {
    const StepSummary& step = steps[index];
    const int64_t calls = timelines[0].steps[index].calls;
    if (calls == 0) continue;
    KernelProfile& kernel = groups.try_emplace({step.kernel, step.operations}, KernelProfile{step}).first->second;
    kernel.calls += calls;
    kernel.seconds += median_seconds(timelines, index);
    kernel.flops += value_of(step.flops, sizes) * calls;
    kernel.bytes += value_of(step.bytes, sizes) * calls;
  }
  std::vector<KernelProfile> kernels;
  for (auto& [key, kernel] : groups) kernels.push_back(std::move(kernel));
  std::ranges::sort(kernels, std::greater(), &KernelProfile::seconds);
  return kernels;
}

Profile with_limits(std::vector<KernelProfile> kernels, const CompileOptions& options) {
  const Progress progress("measuring the machine");
  const MachineLimits limits = measure_limits(options);
  Profile profile{std::move(kernels), limits.bytes_per_second, {{DType::f32, limits.flops_per_second}}};
  for (const KernelProfile& kernel : profile.kernels) {
    const DType factors = kernel.first_step.factors;
    if (!profile.operations_per_second.contains(factors))
      profile.operations_per_second[factors] = measure_products(options, factors);
  }
  return profile;
}

}  // namespace

void bench_command(Parser& parser) {
  ModelArguments arguments;
  TrainArguments training;
  InputArguments inputs;
  bool profile = false;
  bool json = false;
  std::string trace;
  parser.flag("--profile", "Also show each kernel's time, source and share of the machine's limit", profile);
  parser.flag("--json", "Write JSON", json);
  parser.add({"--trace", "FILE", "Write the steps of a typical run for Perfetto"}, trace);
  inputs.declare(parser);
  arguments.declare_model(parser, kInputDimHelp);
  arguments.declare_compilation(parser);
  training.declare_optional(parser);
  parser.parse();
  check_destination(trace, arguments.path);

  Measurement measurement{arguments.path};
  const Model model = [&] {
    const Clock::time_point start = Clock::now();
    const Blueprint blueprint = training.load_to_inspect(arguments);
    measurement.load_seconds = seconds_since(start);
    measurement.feeds = inputs.feeds(blueprint, arguments);
    return arguments.compile(blueprint);
  }();
  const SymbolValues sizes = sizes_in_feeds(model.inputs(), measurement.feeds);
  measure_runs(model, sizes, measurement);

  if (profile || !trace.empty()) {
    const std::vector<Timeline> timelines = record_timelines(model, measurement.feeds);
    const std::vector<StepSummary> steps = steps_of(*timelines[0].plan);
    if (!trace.empty()) deliver(trace_json(steps, timelines[timelines.size() / 2].steps), trace);
    if (profile) measurement.profile = with_limits(profile_kernels(steps, timelines, sizes), arguments.options);
  }
  print(json ? measurement_json(measurement) : measurement_text(measurement));
}

}  // namespace tenon::cli

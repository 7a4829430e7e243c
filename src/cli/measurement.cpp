#include "cli/measurement.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "driver/backends.h"
#include "driver/report.h"
#include "support/display.h"
#include "support/text.h"

namespace tenon::cli {
namespace {

using Json = nlohmann::ordered_json;

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

std::string percent(double fraction) { return fmt::format("{:.0f}%", 100 * fraction); }

bool is_on_gpu(const Measurement& measurement) { return backend_of({.backend = measurement.backend}).gpu != nullptr; }

std::string factors_name(DType factors) { return factors == DType::u8 ? "int8" : std::string(name_of(factors)); }
std::string_view unit_of(DType factors) { return factors == DType::u8 ? "OP" : "FLOP"; }

/// The limit that a kernel is nearer to, and the least time that it allows.
struct Bound {
  bool is_memory = false;
  double seconds = 0;
};

Bound bound_of(const KernelProfile& kernel, const Profile& profile) {
  const double moving = ratio(kernel.bytes, profile.bytes_per_second);
  const double multiplying = ratio(kernel.flops, profile.operations_per_second.at(kernel.first_step.factors));
  return {moving >= multiplying, std::max(moving, multiplying)};
}

std::string rate(double amount, double seconds, std::string_view unit) {
  return fmt::format("{:.1f} G{}/s", ratio(amount, seconds) / 1e9, unit);
}

std::string profile_text(const Measurement& measurement) {
  const Profile& profile = *measurement.profile;
  double total = 0;
  double least = 0;
  double known = 0;
  for (const KernelProfile& kernel : profile.kernels) total += kernel.seconds;

  Table table(">>>>>><", "");
  table.add({"kernel", "calls", "time", "share", "rate", "of limit", "what"});
  for (const KernelProfile& kernel : profile.kernels) {
    const StepSummary& step = kernel.first_step;
    const Bound bound = bound_of(kernel, profile);
    least += std::min(bound.seconds, kernel.seconds);
    const std::string speed = bound.is_memory ? rate(kernel.bytes, kernel.seconds, "B")
                                              : rate(kernel.flops, kernel.seconds, unit_of(step.factors));
    // Sizes that follow from data are not known here.
    const bool is_known = bound.seconds > 0;
    known += is_known ? kernel.seconds : 0;
    table.add({step.generator == "interpreter" ? "-" : std::to_string(step.kernel), std::to_string(kernel.calls),
               quantity(kernel.seconds, "s"), percent(ratio(kernel.seconds, total)), is_known ? speed : "",
               is_known ? percent(ratio(bound.seconds, kernel.seconds)) : "",
               fmt::format("{}: {}", step.generator, operations_text(step))});
    if (!step.sources.empty()) table.add({"", "", "", "", "", "", "  from " + step.sources[0]});
  }
  table.add({"all", "", quantity(total, "s"), "", measurement.flops > 0 ? rate(measurement.flops, total, "FLOP") : "",
             percent(ratio(least, known))});
  const auto limit_text = [](const auto& limit) {
    return fmt::format("{} in {}", rate(limit.second, 1, unit_of(limit.first)), factors_name(limit.first));
  };
  return fmt::format("\n{}\nThis machine's limits on {}: {}, and {} from memory (caches are faster).\n", table.text(),
                     is_on_gpu(measurement) ? "the GPU" : counted(measurement.threads, "thread"),
                     join(profile.operations_per_second, ", ", limit_text), rate(profile.bytes_per_second, 1, "B"));
}

Json profile_json(const Profile& profile) {
  Json kernels = Json::array();
  for (const KernelProfile& kernel : profile.kernels) {
    const StepSummary& step = kernel.first_step;
    const Bound bound = bound_of(kernel, profile);
    kernels.push_back({{"kernel", step.generator == "interpreter" ? Json() : Json(step.kernel)},
                       {"generator", step.generator},
                       {"operations", step.operations},
                       {"sources", step.sources},
                       {"calls", kernel.calls},
                       {"seconds", kernel.seconds},
                       {"flops", kernel.flops},
                       {"bytes", kernel.bytes},
                       {"limit", bound.is_memory ? "memory" : factors_name(step.factors)},
                       {"share_of_limit", ratio(bound.seconds, kernel.seconds)}});
  }
  return {{"limit_flops_per_second", profile.operations_per_second.at(DType::f32)},
          {"limit_bytes_per_second", profile.bytes_per_second},
          {"kernels", kernels}};
}

std::string dump(const Json& object) {
  return object.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + '\n';
}

}  // namespace

std::string measurement_text(const Measurement& measurement) {
  const auto seconds = [](double value) { return quantity(value, "s"); };
  const auto bytes = [](int64_t value) { return quantity(static_cast<double>(value), "B"); };
  Table table("<<", "");
  table.add({"model", measurement.model});
  table.add({"device", device_text(measurement.backend, measurement.target) +
                           (is_on_gpu(measurement) ? "" : ", " + counted(measurement.threads, "thread"))});
  std::string label = "inputs";
  for (const auto& [name, tensor] : measurement.feeds) {
    table.add({std::exchange(label, ""), fmt::format("{}: {}", name, describe(tensor.dtype(), tensor.extents()))});
  }
  table.add({"load", seconds(measurement.load_seconds)});
  table.add({"compile", fmt::format("{} for {} ({} not in the cache), {}", seconds(measurement.stats.compile_seconds),
                                    counted(measurement.stats.kernels, "kernel"), measurement.stats.compiled,
                                    counted(measurement.stats.fallback_nodes, "fallback node"))});
  for (const auto& [name, time] : measurement.stages) table.add({"", fmt::format("{:>9}  {}", seconds(time), name)});
  table.add({"latency", fmt::format("{} median, {} min, {} p90, of {}", seconds(measurement.latency(0.5)),
                                    seconds(measurement.latency(0)), seconds(measurement.latency(0.9)),
                                    counted(std::ssize(measurement.latencies), "run"))});
  if (measurement.flops > 0) {
    table.add({"matmuls", fmt::format("{} at {}", quantity(measurement.flops, "FLOP"),
                                      rate(measurement.flops, measurement.latency(0.5), "FLOP"))});
  }
  table.add({"memory", fmt::format("{} peak, with {} of weights and {} of arena", bytes(measurement.peak_bytes),
                                   bytes(measurement.weight_bytes), bytes(measurement.arena_bytes))});
  return table.text() + (measurement.profile ? profile_text(measurement) : "");
}

std::string measurement_json(const Measurement& measurement) {
  Json inputs = Json::object();
  for (const auto& [name, tensor] : measurement.feeds) {
    inputs[name] = {{"dtype", name_of(tensor.dtype())}, {"shape", tensor.extents()}};
  }
  Json stages = Json::array();
  for (const auto& [name, seconds] : measurement.stages) stages.push_back({{"name", name}, {"seconds", seconds}});
  Json object = {{"model", measurement.model},
                 {"backend", measurement.backend},
                 {"target", measurement.target},
                 {"threads", measurement.threads},
                 {"inputs", inputs},
                 {"kernels", measurement.stats.kernels},
                 {"compiled", measurement.stats.compiled},
                 {"specialized", measurement.stats.specialized},
                 {"fallback_nodes", measurement.stats.fallback_nodes},
                 {"load_seconds", measurement.load_seconds},
                 {"compile_seconds", measurement.stats.compile_seconds},
                 {"compile_stages", stages},
                 {"runs", measurement.latencies.size()},
                 {"median_seconds", measurement.latency(0.5)},
                 {"min_seconds", measurement.latency(0)},
                 {"p90_seconds", measurement.latency(0.9)},
                 {"flops", measurement.flops},
                 {"weight_bytes", measurement.weight_bytes},
                 {"arena_bytes", measurement.arena_bytes},
                 {"peak_bytes", measurement.peak_bytes}};
  if (measurement.profile) object["profile"] = profile_json(*measurement.profile);
  return dump(object);
}

std::string trace_json(std::span<const StepSummary> steps, std::span<const StepTime> times) {
  constexpr double kMicroseconds = 1e6;
  Json events = Json::array();
  for (size_t index = 0; index < steps.size(); ++index) {
    const StepSummary& step = steps[index];
    if (times[index].calls == 0) continue;
    events.push_back({{"name", operations_text(step)},
                      {"cat", step.generator},
                      {"ph", "X"},
                      {"ts", times[index].start * kMicroseconds},
                      {"dur", times[index].seconds * kMicroseconds},
                      {"pid", 1},
                      {"tid", 1},
                      {"args", {{"step", index}, {"kernel", step.kernel}, {"sources", join(step.sources, "\n")}}}});
  }
  return dump({{"traceEvents", events}});
}

}  // namespace tenon::cli

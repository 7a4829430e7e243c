#include "driver/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "driver/backends.h"
#include "driver/image_layouts.h"
#include "support/display.h"
#include "support/text.h"

namespace tenon {
namespace {

using Json = nlohmann::ordered_json;
using Counts = std::vector<std::pair<std::string, int64_t>>;

constexpr size_t kLongestPeriod = 256;

/// What all the steps add up to.
struct Totals {
  int64_t steps = 0;
  Size flops;
  Counts operations;  ///< The most frequent comes first.
  Counts layouts;     ///< Of the results that are not row-major.
};

void tally(Counts& counts, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    auto found = std::ranges::find(counts, name, &Counts::value_type::first);
    if (found == counts.end()) found = counts.insert(found, {name, 0});
    ++found->second;
  }
}

Totals totals_of(const PlanSummary& plan) {
  Totals totals;
  for (const RegionSummary& region : plan.regions) {
    for (const StepSummary& step : region.steps) {
      ++totals.steps;
      totals.flops = totals.flops + step.flops;
      tally(totals.operations, step.operations);
      if (step.layout != kRowMajor) tally(totals.layouts, {step.layout});
    }
  }
  std::ranges::sort(totals.operations, {}, [](const auto& count) { return std::pair(-count.second, count.first); });
  return totals;
}

std::string amount(const Size& size, std::string_view unit) {
  if (const auto value = size.constant()) return quantity(static_cast<double>(*value), unit);
  return fmt::format("{} {}", to_string(size), unit);
}

void add_step(Table& table, size_t number, const StepSummary& step) {
  table.add({std::to_string(number), step.kernel < 0 ? "-" : std::to_string(step.kernel), step.generator,
             operations_text(step)});
  const std::string results = join(step.results, ", ", [](const Type& type) { return to_string(type); });
  const std::string work = step.flops.constant() > 0 ? ", " + amount(step.flops, "FLOP") : "";
  const std::string layout = step.layout == kRowMajor ? "" : " as " + step.layout;
  table.add({"", "", "", fmt::format("  -> {}{} in {}{}", results, layout, step.placement, work)});
  if (step.bytes_to_device != 0)
    table.add({"", "", "",
               fmt::format("  transfers {} to the CPU and {} back", amount(step.bytes_to_host, "B"),
                           amount(step.bytes_to_device, "B"))});
  if (!step.notes.empty()) table.add({"", "", "", "  " + join(step.notes, ", ")});
  if (step.sources.empty()) return;
  const std::string others = step.sources.size() > 1 ? fmt::format(" and {} more", step.sources.size() - 1) : "";
  table.add({"", "", "", fmt::format("  from {}{}", step.sources[0], others)});
}

std::string steps_text(std::span<const StepSummary> steps, size_t first_number) {
  Table table(">><<");
  table.add({"step", "kernel", "generator", "fused operations"});
  for (size_t position = 0; position < steps.size();) {
    const auto [period, times] = repetition_at(steps.subspan(position));
    const size_t number = first_number + position;
    if (times > 1) {
      table.add_line("");
      table.add_line(fmt::format("steps {} to {} are {} rounds of:", number, number + period * times - 1, times));
    }
    for (size_t offset = 0; offset < period; ++offset) add_step(table, number + offset, steps[position + offset]);
    position += period * times;
    if (times > 1 && position < steps.size() && repetition_at(steps.subspan(position)).times == 1) {
      table.add_line("");
      table.add_line("then:");
    }
  }
  return table.text();
}

std::string layouts_text(const PlanSummary& plan, const Totals& totals) {
  std::string text;
  for (const auto& [layout, count] : totals.layouts)
    text += fmt::format("{} as {}; ", counted(count, "buffer"), layout);
  if (plan.packed_bytes > 0) text += amount(plan.packed_bytes, "B") + " of weights packed in panels; ";
  return text + (text.empty() ? "all row-major" : "all else row-major");
}

std::string overview_text(const PlanSummary& plan) {
  const Totals totals = totals_of(plan);
  Table table("<<", "");
  table.add({"device", device_text(plan.backend, plan.target)});
  table.add(
      {"code", fmt::format("{}, {}, {}, {}", counted(std::ssize(plan.regions), "region"), counted(totals.steps, "step"),
                           counted(plan.kernels, "distinct kernel"), counted(plan.fallback_nodes, "fallback node"))});
  std::string label = "operations";
  constexpr size_t kPerLine = 8;
  for (size_t start = 0; start < totals.operations.size(); start += kPerLine) {
    const auto line = std::span(totals.operations).subspan(start, std::min(kPerLine, totals.operations.size() - start));
    table.add({std::exchange(label, ""),
               join(line, ", ", [](const auto& count) { return fmt::format("{} {}", count.second, count.first); })});
  }
  table.add({"matmuls", amount(totals.flops, "FLOP")});
  table.add({"weights", amount(plan.weight_bytes, "B")});
  table.add({"arena", amount(plan.arena_bytes, "B")});
  table.add({"layouts", layouts_text(plan, totals)});
  return table.text();
}

bool is_gpu(const std::string& backend) { return backend_of({.backend = backend}).gpu != nullptr; }

Json size_json(const Size& size) { return size.constant() ? Json(*size.constant()) : Json(to_string(size)); }

Json step_json(const StepSummary& step) {
  Json results = Json::array();
  for (const Type& type : step.results) {
    Json shape = Json::array();
    for (const Size& size : type.shape) shape.push_back(size_json(size));
    results.push_back({{"dtype", name_of(type.dtype)}, {"shape", shape}});
  }
  return {{"kernel", step.kernel < 0 ? Json() : Json(step.kernel)},
          {"generator", step.generator},
          {"operations", step.operations},
          {"sources", step.sources},
          {"notes", step.notes},
          {"results", results},
          {"placement", step.placement},
          {"layout", step.layout},
          {"flops", size_json(step.flops)},
          {"bytes", size_json(step.bytes)},
          {"bytes_to_host", size_json(step.bytes_to_host)},
          {"bytes_to_device", size_json(step.bytes_to_device)}};
}

}  // namespace

Repetition repetition_at(std::span<const StepSummary> steps) {
  const auto alike = [](const StepSummary& left, const StepSummary& right) {
    return left.kernel == right.kernel && left.operations == right.operations && left.results == right.results &&
           left.notes == right.notes;
  };
  Repetition best;
  for (size_t period = 1; period <= std::min(kLongestPeriod, steps.size() / 2); ++period) {
    const auto matched = std::ranges::mismatch(steps, steps.subspan(period), alike).in1 - steps.begin();
    const size_t times = 1 + matched / period;
    if (period * (times - 1) > best.period * (best.times - 1)) best = {period, times};
  }
  return best;
}

std::string printable(const std::string& text) {
  auto valid = Json::parse(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace)).get<std::string>();
  std::ranges::replace_if(valid, [](unsigned char c) { return c < ' '; }, ' ');
  for (const std::string_view noncharacter : {"\uFFFE", "\uFFFF"}) {
    for (size_t at = 0; (at = valid.find(noncharacter, at)) != std::string::npos;)
      valid.replace(at, noncharacter.size(), "\uFFFD");
  }
  return valid;
}

std::string device_text(const std::string& backend, const std::string& target) {
  return fmt::format("{}, back end {}{}", is_gpu(backend) ? "GPU" : "CPU", backend,
                     target.empty() ? "" : ", target " + target);
}

std::string operations_text(const StepSummary& step) {
  Counts counts;
  tally(counts, step.operations);
  return join(counts, ", ", [](const auto& count) {
    return count.second == 1 ? count.first : fmt::format("{} x{}", count.first, count.second);
  });
}

std::string plan_text(const PlanSummary& plan) {
  std::string text = overview_text(plan);
  size_t steps_before = 0;
  for (size_t index = 0; index < plan.regions.size(); ++index) {
    const RegionSummary& region = plan.regions[index];
    text += fmt::format("\nregion {}: {} ({})\n", index, region.strategy, region.reason);
    text += region.steps.empty() ? "  This and all that depends on it is compiled when a run gets here.\n"
                                 : steps_text(region.steps, steps_before);
    steps_before += region.steps.size();
  }
  return text;
}

std::string plan_json(const PlanSummary& plan) {
  const Totals totals = totals_of(plan);
  Json operations = Json::object();
  for (const auto& [name, count] : totals.operations) operations[name] = count;
  Json regions = Json::array();
  for (const RegionSummary& region : plan.regions) {
    Json steps = Json::array();
    for (const StepSummary& step : region.steps) steps.push_back(step_json(step));
    regions.push_back({{"strategy", region.strategy}, {"reason", region.reason}, {"steps", std::move(steps)}});
  }
  const Json object = {{"device", is_gpu(plan.backend) ? "gpu" : "cpu"},
                       {"backend", plan.backend},
                       {"target", plan.target},
                       {"kernels", plan.kernels},
                       {"fallback_nodes", plan.fallback_nodes},
                       {"operations", operations},
                       {"flops", size_json(totals.flops)},
                       {"weight_bytes", plan.weight_bytes},
                       {"packed_bytes", plan.packed_bytes},
                       {"arena_bytes", size_json(plan.arena_bytes)},
                       {"regions", std::move(regions)}};
  return object.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + '\n';
}

}  // namespace tenon

#include "driver/diagram.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <span>

#include "driver/compilation.h"
#include "driver/report.h"
#include "support/display.h"
#include "support/text.h"

namespace tenon {
namespace {

/// A region of up to this many steps is drawn in full.
constexpr size_t kLongestUnfolded = 16;
/// A longer text loses its middle.
constexpr size_t kLongestText = 600;

std::string colour_of(const StepSummary& step) {
  if (step.generator == name_of(Generator::contraction)) return "#dbe9fb";
  if (step.generator == name_of(Generator::attention)) return "#ebdffa";
  return step.generator == name_of(Generator::interpreter) ? "#fde0d9" : "#e0f3e0";
}

/// Appends `text` as lines that fit a box, broken at a space where one is near.
void add_wrapped(std::vector<std::string>& lines, std::string text) {
  if (text.size() > kLongestText) text.replace(kLongestText / 2, text.size() - kLongestText, "...");
  text = printable(text);
  // Counting bytes leaves room for characters that are drawn wide.
  while (text.size() > Diagram::kColumns) {
    size_t end = text.rfind(' ', Diagram::kColumns);
    if (end == std::string::npos || end < Diagram::kColumns / 2) end = Diagram::kColumns;
    while ((static_cast<unsigned char>(text[end]) & 0xC0U) == 0x80U) --end;
    lines.push_back(text.substr(0, end));
    text.erase(0, text[end] == ' ' ? end + 1 : end);
  }
  lines.push_back(std::move(text));
}

class DiagramMaker {
 public:
  explicit DiagramMaker(const Compilation& compilation) : compilation_(compilation), graph_(compilation.graph) {}

  Diagram run(const PlanSummary& plan) {
    for (const Input& input : graph_.inputs()) makers_[input.node] = add_port("input", input.name, input.node);
    for (size_t number = 0; number < plan.regions.size(); ++number) add_region(number, plan.regions[number]);
    for (const Output& output : graph_.outputs()) connect(output.node, add_port("output", output.name, output.node));
    diagram_.title =
        fmt::format("{}, {}, {} of weights", counted(static_cast<int64_t>(steps_), "step"),
                    counted(plan.kernels, "distinct kernel"), quantity(static_cast<double>(plan.weight_bytes), "B"));
    return std::move(diagram_);
  }

 private:
  size_t add_port(std::string_view role, const std::string& name, NodeId node) {
    Diagram::Box& box = diagram_.boxes.emplace_back(Diagram::Box{.colour = "#fff6d6", .is_port = true});
    add_wrapped(box.lines, fmt::format("{} {}: {}", role, name, to_string(graph_[node].type)));
    return diagram_.boxes.size() - 1;
  }

  void add_region(size_t number, const RegionSummary& region) {
    const size_t frame = diagram_.frames.size();
    diagram_.frames.push_back(
        {printable(fmt::format("region {}: {} ({})", number, region.strategy, region.reason)), diagram_.boxes.size()});
    for (std::span<const StepSummary> steps = region.steps; !steps.empty();) {
      const auto [period, times] = region.steps.size() > kLongestUnfolded ? repetition_at(steps) : Repetition{};
      add_rounds(steps.first(period), times);
      steps = steps.subspan(period * times);
    }
    diagram_.frames[frame].end = diagram_.boxes.size();
  }

  /// Draws the steps once, with the arrows of every round.
  void add_rounds(std::span<const StepSummary> steps, size_t times) {
    const size_t first = diagram_.boxes.size();
    const size_t count = steps.size() * times;
    if (times > 1) {
      diagram_.frames.push_back({fmt::format("steps {} to {}: {} rounds of", steps_, steps_ + count - 1, times), first,
                                 first + steps.size(), true});
    }
    for (size_t offset = 0; offset < steps.size(); ++offset) add_step(steps_ + offset, steps[offset]);
    for (size_t offset = 0; offset < count; ++offset) {
      const Call& call = compilation_.calls[steps_++];
      const size_t box = first + offset % steps.size();
      for (const NodeId argument : call.arguments) connect(argument, box);
      for (const NodeId result : call.results) makers_[result] = box;
    }
  }

  void add_step(size_t number, const StepSummary& step) {
    Diagram::Box& box = diagram_.boxes.emplace_back(Diagram::Box{.colour = colour_of(step)});
    box.lines.push_back(step.generator == name_of(Generator::interpreter)
                            ? fmt::format("step {}: interpreter", number)
                            : fmt::format("step {}: kernel {} ({})", number, step.kernel, step.generator));
    add_wrapped(box.lines, operations_text(step));
    if (!step.sources.empty()) {
      const std::string others = step.sources.size() > 1 ? fmt::format(" and {} more", step.sources.size() - 1) : "";
      add_wrapped(box.lines, "from " + step.sources[0] + others);
    }
    add_wrapped(box.lines, "gives " + join(step.results, ", ", [](const Type& type) { return to_string(type); }));
  }

  /// Weights have no box, and so no arrow.
  void connect(NodeId value, size_t reader) {
    auto maker = makers_.find(value);
    if (maker == makers_.end()) maker = makers_.find(storage_of(graph_, value));
    if (maker != makers_.end()) diagram_.arrows.insert({maker->second, reader});
  }

  const Compilation& compilation_;
  const Graph& graph_;
  Diagram diagram_;
  std::map<NodeId, size_t> makers_;  ///< The box that gives each stored value.
  size_t steps_ = 0;
};

}  // namespace

Diagram diagram_of(const Compilation& compilation, const PlanSummary& plan) {
  return DiagramMaker(compilation).run(plan);
}

}  // namespace tenon

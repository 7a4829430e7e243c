#include "driver/diagram.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <span>

#include "driver/compilation.h"
#include "driver/report.h"
#include "ir/block.h"
#include "ir/state.h"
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
  explicit DiagramMaker(const Compilation& compilation) : schedule_(compilation.schedule), graph_(*schedule_.graph) {
    for_each_launch(schedule_,
                    [&](const Schedule& schedule, const Step& step) { launches_.emplace_back(&schedule, &step); });
    trace_loops(schedule_);
  }

  Diagram run(const PlanSummary& plan) {
    for (const Input& input : graph_.inputs())
      makers_[schedule_.buffer_of(input.node)] = {add_port("input", input.name, input.node)};
    for (size_t number = 0; number < plan.regions.size(); ++number) add_region(number, plan.regions[number]);
    for (const Output& output : graph_.outputs())
      connect(schedule_.buffer_of(output.node), add_port("output", output.name, output.node));
    diagram_.title =
        fmt::format("{}, {}, {} of weights", counted(static_cast<int64_t>(steps_), "step"),
                    counted(plan.kernels, "distinct kernel"), quantity(static_cast<double>(plan.weight_bytes), "B"));
    return std::move(diagram_);
  }

 private:
  size_t add_port(std::string_view role, const std::string& name, NodeId node) {
    Diagram::Box& box = diagram_.boxes.emplace_back(Diagram::Box{.colour = "#fff6d6", .is_port = true});
    add_wrapped(box.lines,
                fmt::format("{} {}: {}", role, is_state(name) ? name.substr(1) : name, to_string(graph_[node].type)));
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
    if (region.steps.empty())
      diagram_.boxes.push_back({.lines = {"compiled when a run gets here"}, .colour = "#eeeeee"});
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
      const auto [schedule, step] = launches_[steps_++];
      const size_t box = first + offset % steps.size();
      for (const NodeId argument : step->call.arguments) connect(schedule->buffers.at(argument), box);
      for (const NodeId result : step->call.results) makers_[schedule->buffers.at(result)].push_back(box);
    }
  }

  /// Notes where the values that loops take in and give out come from.
  void trace_loops(const Schedule& schedule) {
    for (const Step& step : schedule.steps) {
      for (const Schedule& block : step.blocks) trace_loops(block);
      if (!step.control.valid() || (*schedule.graph)[step.control].op != Op::loop) continue;
      const Schedule& body = step.blocks[0];
      for (size_t position = 0; position < step.call.results.size(); ++position) {
        copied_from_[schedule.buffers.at(step.call.results[position])] =
            body.buffer_of(body.graph->outputs()[position].node);
        if (position < carried_count((*schedule.graph)[step.control]))
          copied_from_[body.buffer_of(body.graph->inputs()[position].node)] =
              schedule.buffer_of(step.call.arguments[position]);
      }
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
  void connect(int32_t buffer, size_t reader) {
    for (const size_t maker : makers_[buffer]) diagram_.arrows.insert({maker, reader});
    if (copied_from_.contains(buffer)) connect(copied_from_[buffer], reader);
  }

  const Schedule& schedule_;
  const Graph& graph_;
  std::vector<std::pair<const Schedule*, const Step*>> launches_;
  Diagram diagram_;
  std::map<int32_t, std::vector<size_t>> makers_;  ///< The boxes that write each buffer.
  std::map<int32_t, int32_t> copied_from_;
  size_t steps_ = 0;
};

}  // namespace

Diagram diagram_of(const Compilation& compilation, const PlanSummary& plan) {
  return DiagramMaker(compilation).run(plan);
}

}  // namespace tenon

#include <algorithm>
#include <iterator>

#include "driver/backends.h"
#include "driver/compilation.h"
#include "driver/image_layouts.h"
#include "ir/external.h"
#include "ops/strips.h"
#include "plugin/claims.h"
#include "support/error.h"

namespace tenon {
namespace {

Size flops_of(const Graph& graph, const Node& node) {
  if (node.op == Op::contract || node.is(Composite::packed_contract) || node.is(Composite::quantized_contract))
    return 2 * product(node.shape()) * graph.operand(node).shape().back();
  if (!node.is(Composite::attention)) return 0;
  const Size keys = graph.operand(node, 1).shape().end()[-2];
  return 2 * keys * (product(graph.operand(node).shape()) + product(node.shape()));
}

DType factors_of(const Graph& graph, const Node& anchor) {
  if (anchor.is(Composite::quantized_contract)) return format_of(anchor).is_exact ? DType::f32 : DType::u8;
  const DType left = anchor.is(Composite::packed_contract) ? graph.operand(anchor).type.dtype : DType::f32;
  return left == DType::bf16 || left == DType::u8 ? left : DType::f32;
}

/// The bytes that a unit reads from one of its inputs, of which a gather or a slice takes only a part, and a write in
/// place none.
Size bytes_read(const Unit& unit, const std::vector<std::vector<NodeId>>& users, NodeId id) {
  const Graph& graph = unit.graph;
  for (const NodeId user : users[id.index]) {
    const Node& node = graph[user];
    if (node.operands[0] != id) continue;
    if (node.op == Op::gather) return bytes_of(node);
    if (node.op == Op::scatter && unit.in_place) return 0;
    const bool has_no_repeats = node.op == Op::slice || node.op == Op::reshape || node.op == Op::transpose;
    if (has_no_repeats && users[id.index].size() == 1) return bytes_read(unit, users, user);
  }
  return bytes_of(graph[id]);
}

std::vector<std::string> operations_of(const Node& node) {
  return node.external && node.external->operations ? *node.external->operations : std::vector{name_of(node)};
}

std::vector<std::string> notes_of(const Graph& graph) {
  std::vector<std::string> notes;
  const auto add = [&](bool holds, const std::string& note) {
    if (holds && std::ranges::count(notes, note) == 0) notes.push_back(note);
  };
  for (int32_t index = 0; index < graph.size(); ++index) {
    if (graph[{index}].op == Op::input) continue;
    const Hints& hints = hints_of(graph[{index}].origin);
    add(hints.replica > 0, "backward");
    add(hints.recompute && hints.replica > 0, "recomputed");
    add(hints.no_grad, "no gradient");
    add(hints.preserve, "preserved");
    for (const std::string& note : hints.notes) add(true, fmt::format("hint {:?}", note));
  }
  return notes;
}

StepSummary summarize_step(const MemoryPlan& memory, const Schedule& schedule, const Step& launch) {
  const Call& call = launch.call;
  const Graph& graph = call.unit.graph;
  StepSummary step{.kernel = launch.kernel, .generator = std::string(name_of(call.unit.generator))};
  const auto add_source = [&](const Node& node) {
    if (node.origin && !node.origin->label.empty() && std::ranges::count(step.sources, node.origin->label) == 0)
      step.sources.push_back(node.origin->label);
  };
  const Node& anchor = graph[call.unit.anchor];
  const std::vector<std::vector<NodeId>> users = users_of(graph);
  step.factors = factors_of(graph, anchor);
  if (is_communication(anchor)) step.generator = "communication";
  add_source(anchor);
  if (is_claimed(anchor)) step.generator = anchor.external->backend;
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    if (node.op == Op::input) step.bytes = step.bytes + in_model_terms(call, bytes_read(call.unit, users, {index}));
    if (node.op <= Op::iota || node.is_view()) continue;
    std::ranges::move(operations_of(node), std::back_inserter(step.operations));
    step.flops = step.flops + in_model_terms(call, flops_of(graph, node));
    if (call.unit.generator != Generator::interpreter) add_source(node);
  }
  if (step.operations.empty()) step.operations.emplace_back("copy");
  for (const NodeId result : call.results) {
    step.results.push_back((*schedule.graph)[result].type);
    const bool writes_a_part = call.unit.in_place && anchor.op == Op::scatter;
    step.bytes = step.bytes + (writes_a_part ? in_model_terms(call, bytes_of(graph.operand(anchor, 1)))
                                             : bytes_of((*schedule.graph)[result]));
  }
  const int32_t buffer = schedule.buffers.at(call.results[0]);
  step.placement = describe(memory.placements[buffer]);
  step.notes = notes_of(graph);
  if (std::ranges::any_of(call.arguments, [&](NodeId id) { return schedule.buffers.at(id) == buffer; }))
    step.notes.emplace_back("in place");
  return step;
}

void add_transfers(StepSummary& step, const Schedule& schedule, const Call& call) {
  for (const NodeId id : call.arguments) step.bytes_to_host = step.bytes_to_host + bytes_of((*schedule.graph)[id]);
  for (const NodeId id : call.results) step.bytes_to_device = step.bytes_to_device + bytes_of((*schedule.graph)[id]);
}

std::string label_of(const Node& node) { return node.origin ? node.origin->label : "a " + name_of(node); }

/// Adds a schedule's launches to a plan, in a new region wherever the strategy or its reason changes.
class RegionWriter {
 public:
  RegionWriter(PlanSummary& plan, const Compilation& compilation)
      : plan_(plan), memory_(compilation.memory), refusals_(compilation.refusals) {}

  void add(const Schedule& schedule, std::string reason) {
    ImageLayouts layouts(*schedule.graph);
    const bool is_block = !reason.empty();
    if (!is_block) reason = "every size follows from the sizes of the inputs";
    for (const Step& step : schedule.steps) {
      if (!step.control.valid()) {
        add_launch(schedule, step, reason).layout = layouts.name(step.call.results[0]);
        continue;
      }
      const Node& node = (*schedule.graph)[step.control];
      for (const Schedule& block : step.blocks) {
        const bool is_first = &block == &step.blocks.front();
        add(block, fmt::format("the {} of {}",
                               node.op == Op::loop ? "body"
                               : is_first          ? "first branch"
                                                   : "second branch",
                               label_of(node)));
      }
      if (!is_block && !node.control->symbols.empty()) reason = "some sizes follow from data, at " + label_of(node);
    }
  }

 private:
  StepSummary& add_launch(const Schedule& schedule, const Step& step, const std::string& reason) {
    const Unit& unit = step.call.unit;
    const bool is_hosted = step.kernel == kNoKernel && !is_communication(unit.graph[unit.anchor]);
    RegionSummary region = is_hosted ? fallback_region(step.call) : RegionSummary{"aot", reason};
    if (plan_.regions.empty() || plan_.regions.back().reason != region.reason)
      plan_.regions.push_back(std::move(region));
    StepSummary& summary = plan_.regions.back().steps.emplace_back(summarize_step(memory_, schedule, step));
    if (plan_.regions.back().strategy == "fallback")
      plan_.fallback_nodes += static_cast<int>(summary.operations.size());
    if (step.kernel == kNoKernel && backend_of({.backend = plan_.backend}).gpu != nullptr)
      add_transfers(summary, schedule, step.call);
    return summary;
  }

  RegionSummary fallback_region(const Call& call) const {
    const Unit& unit = call.unit;
    if (refusals_.contains(call.key)) return {"fallback", "on the CPU: " + refusals_.at(call.key)};
    if (plan_.backend == "reference") return {"fallback", "the reference back end was chosen"};
    const Node& node = unit.graph[unit.anchor];
    if (is_claimed(node)) return {"plugin", fmt::format("the back end '{}' claimed it", node.external->backend)};
    if (node.op == Op::external)
      return {"fallback", fmt::format("only the interpreter runs {}, in {}", name_of(node), label_of(node))};
    return {"fallback", "no generator takes " + name_of(node) + " whole"};
  }

  PlanSummary& plan_;
  const MemoryPlan& memory_;
  const std::map<std::string, std::string>& refusals_;
};

}  // namespace

PlanSummary summarize(const Compilation& compilation, const CompileOptions& options) {
  PlanSummary summary{.backend = options.backend,
                      .target = compilation.target.name,
                      .kernels = compilation.kernel_count,
                      .weight_bytes = compilation.memory.weight_bytes,
                      .arena_bytes = arena_bytes(compilation.memory),
                      .timings = compilation.timings};
  RegionWriter(summary, compilation).add(compilation.schedule, "");
  for (const auto& [graph, node, offset] : compilation.memory.weights) {
    if ((*graph)[node].op != Op::constant) summary.packed_bytes += bytes_of((*graph)[node]).offset();
  }
  return summary;
}

void add_jit_region(PlanSummary& plan, const Draft& draft) {
  if (draft.question) plan.regions.push_back({"jit", draft.question->reason});
}

}  // namespace tenon

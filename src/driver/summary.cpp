#include <algorithm>

#include "driver/compilation.h"
#include "driver/image_layouts.h"

namespace tenon {
namespace {

Size flops_of(const Graph& graph, const Node& node) {
  if (node.op == Op::contract || node.is(Composite::packed_contract))
    return 2 * product(node.shape()) * graph.operand(node).shape().back();
  if (!node.is(Composite::attention)) return 0;
  const Size keys = graph.operand(node, 1).shape().end()[-2];
  return 2 * keys * (product(graph.operand(node).shape()) + product(node.shape()));
}

/// The bytes that a unit reads from one of its inputs, of which a gather takes only a part.
Size bytes_read(const Graph& graph, NodeId input) {
  for (int32_t index = input.index; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    if (node.op == Op::gather && node.operands[0] == input) return product(node.shape()) * size_of(node.type.dtype);
  }
  return product(graph[input].shape()) * size_of(graph[input].type.dtype);
}

StepSummary summarize_step(const Compilation& compilation, const Launch& launch) {
  const Call& call = *launch.call;
  const Graph& graph = call.unit.graph;
  StepSummary step{.kernel = launch.kernel, .generator = std::string(name_of(call.unit.generator))};
  const auto add_source = [&](const Node& node) {
    if (node.origin && std::ranges::count(step.sources, node.origin->label) == 0)
      step.sources.push_back(node.origin->label);
  };
  add_source(graph[call.unit.anchor]);
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    if (node.op == Op::input) step.bytes = step.bytes + in_model_terms(call, bytes_read(graph, {index}));
    if (node.operands.empty() || node.is_view()) continue;
    step.operations.push_back(name_of(node));
    step.flops = step.flops + in_model_terms(call, flops_of(graph, node));
    if (call.unit.generator != Generator::interpreter) add_source(node);
  }
  if (step.operations.empty()) step.operations.emplace_back("copy");
  for (const NodeId result : call.results) {
    step.results.push_back(compilation.graph[result].type);
    step.bytes = step.bytes + compilation.memory.placements.at(result).bytes;
  }
  step.placement = describe(compilation.memory.placements.at(call.results[0]));
  return step;
}

RegionSummary region_for(const Launch& launch, const CompileOptions& options) {
  if (launch.kernel != runtime::kHostKernel) return {"aot", "every size follows from the sizes of the inputs"};
  if (options.backend == "reference") return {"fallback", "the reference back end was chosen"};
  const Unit& unit = launch.call->unit;
  return {"fallback", "no generator takes " + name_of(unit.graph[unit.anchor]) + " whole"};
}

}  // namespace

PlanSummary summarize(const Compilation& compilation, const CompileOptions& options) {
  PlanSummary summary{.backend = options.backend,
                      .target = compilation.target.name,
                      .kernels = static_cast<int>(compilation.kernels.size()),
                      .weight_bytes = compilation.memory.weight_bytes,
                      .arena_bytes = arena_bytes(compilation.memory),
                      .timings = compilation.timings};
  ImageLayouts layouts(compilation.graph);
  for (const Launch& launch : compilation.launches) {
    RegionSummary region = region_for(launch, options);
    if (summary.regions.empty() || summary.regions.back().reason != region.reason)
      summary.regions.push_back(std::move(region));
    StepSummary& step = summary.regions.back().steps.emplace_back(summarize_step(compilation, launch));
    step.layout = layouts.name(launch.call->results[0]);
    if (launch.kernel == runtime::kHostKernel) summary.fallback_nodes += static_cast<int>(step.operations.size());
  }
  for (const auto& [id, placement] : compilation.memory.placements) {
    if (placement.space == runtime::Buffer::weights && compilation.graph[id].op != Op::constant)
      summary.packed_bytes += placement.bytes.offset();
  }
  return summary;
}

}  // namespace tenon

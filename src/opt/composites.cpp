// Raising primitives to composites, and lowering composites to primitives.
#include "ir/rewrite.h"
#include "ops/composite.h"
#include "opt/gpu_passes.h"
#include "opt/passes.h"
#include "opt/patterns.h"

namespace tenon {
namespace {

bool must_expand(const Graph& graph, const Node& node) { return node.op == Op::call && !has_generator(graph, node); }

Graph expand_once(const Graph& graph, bool (*is_chosen)(const Graph&, const Node&)) {
  return rewrite(graph, [&](Rewriting& rewriting, NodeId id) {
    Node node = rewriting.carry(id);
    if (!is_chosen(rewriting.to, node)) return rewriting.to.add(std::move(node));
    std::vector<Value> operands;
    for (const NodeId operand : node.operands) operands.push_back({&rewriting.to, operand});
    return expand(node, operands).id;
  });
}

}  // namespace

Graph raise_patterns(const Graph& graph) {
  return rewrite(graph, [](Rewriting& rewriting, NodeId id) {
    const Value value{&rewriting.to, rewriting.to.add(rewriting.carry(id))};
    if (!is_float(value.dtype()) || value.node().operands.empty()) return value.id;
    for (const auto pattern : {match_attention, match_softmax, match_norm, match_gelu}) {
      if (const std::optional<Value> raised = pattern(value)) return raised->id;
    }
    return value.id;
  });
}

Graph decompose(const Graph& graph) {
  Graph result = expand_once(graph, must_expand);
  for (int32_t index = 0; index < result.size(); ++index) {
    if (must_expand(result, result[{index}])) return decompose(result);
  }
  return result;
}

Graph expand_quantized_products(const Graph& graph) {
  return expand_once(graph, [](const Graph&, const Node& node) { return node.is(Composite::quantized_contract); });
}

}  // namespace tenon

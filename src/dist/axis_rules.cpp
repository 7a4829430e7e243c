#include "dist/axis_rules.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "ir/state.h"
#include "ops/prepared.h"
#include "ops/quantized.h"

namespace tenon::dist {
namespace {

using Rule = std::optional<AxisRule>;

/// The most runs of a link. Queries, keys and values that one product gives make three.
constexpr int64_t kMostRuns = 4;

std::optional<Size> exact_quotient(const Size& dividend, const Size& divisor) {
  const Size quotient = floor_div(dividend, divisor);
  return quotient * divisor == dividend ? std::optional(quotient) : std::nullopt;
}

/// Every operand along the same axis, if `holds`.
Rule alike(const Node& node, int axis, bool holds = true) {
  if (!holds) return std::nullopt;
  AxisRule rule;
  for (size_t position = 0; position < node.operands.size(); ++position) rule.links.push_back({position, axis});
  return rule;
}

Rule reshape_rule(const Shape& from, const Shape& to, int axis) {
  if (product(to) == 0) return std::nullopt;
  const Size outer = product(std::span(to).first(axis));
  const Size inner = product(std::span(to).subspan(axis + 1));
  for (int source = static_cast<int>(from.size()); source-- > 0;) {
    const std::optional<Size> runs = exact_quotient(outer, product(std::span(from).first(source)));
    if (!runs || from[source] == 1) continue;
    if (runs->constant().value_or(INT64_MAX) > kMostRuns || !exact_quotient(from[source], *runs)) break;
    const Size source_inner = product(std::span(from).subspan(source + 1));
    const auto rule = [&](const Size& scale, const Size& step) {
      return AxisRule{{{.axis = source, .scale = scale, .runs = runs->offset()}}, step};
    };
    if (const std::optional<Size> scale = exact_quotient(inner, source_inner)) return rule(*scale, 1);
    if (const std::optional<Size> step = exact_quotient(source_inner, inner)) return rule(1, *step);
    if (!inner.constant() || !source_inner.constant()) break;
    const int64_t common = std::gcd(inner.offset(), source_inner.offset());
    return rule(inner.offset() / common, source_inner.offset() / common);
  }
  return std::nullopt;
}

Rule contract_rule(const Graph& graph, const Node& node, int axis) {
  const int right_rank = graph.operand(node, 1).type.rank();
  if (axis == node.type.rank() - 1) return AxisRule{{{1, right_rank - 1}}};
  return axis < right_rank - 2 ? alike(node, axis) : AxisRule{{{0, axis}}};
}

Rule gather_rule(const Node& node, int axis) {
  if (std::ranges::count(node.integers, axis) > 1) return std::nullopt;
  AxisRule rule;
  for (size_t position = 1; position < node.operands.size(); ++position) rule.links.push_back({position, axis});
  if (const auto source = std::ranges::find(node.integers, axis); source != node.integers.end())
    rule.links.push_back({0, static_cast<int>(source - node.integers.begin())});
  return rule;
}

Rule scatter_rule(const Graph& graph, const Node& node, int axis) {
  const int followed = static_cast<int>(node.integers[axis]);
  if (followed == kIndexed || std::ranges::count(node.integers, followed) > 1 ||
      graph.operand(node, 1).shape()[followed] != node.shape()[axis])
    return std::nullopt;
  AxisRule rule{{{0, axis}}};
  for (size_t position = 1; position < node.operands.size(); ++position) rule.links.push_back({position, followed});
  return rule;
}

/// A part of the rows holds whole blocks of every factor, and whole groups of the activations that it will meet.
Rule blocks_rule(const Graph& graph, const Node& node) {
  if (!static_extents(node.shape()) || node.shape()[1] == 0) return std::nullopt;
  const int64_t length = node.shape()[1].offset();
  int64_t step = length % kGroupSize == 0 ? kGroupSize : 1;
  for (const NodeId part : node.operands) {
    if (const int64_t blocks = graph[part].shape()[1].offset(); blocks > 1) step = std::lcm(step, length / blocks);
  }
  AxisRule rule{.step = step};
  for (size_t position = 0; position < node.operands.size(); ++position) {
    const int64_t blocks = graph.operand(node, position).shape()[1].offset();
    if (blocks > 1) rule.links.push_back({position, 1, step * blocks / length});
  }
  return rule;
}

Rule composite_rule(const Graph& graph, const Node& node, int axis) {
  const int last = node.type.rank() - 1;
  switch (node.composite) {
    case Composite::softmax: return alike(node, axis, axis != node.axis());
    case Composite::layer_norm:
    case Composite::rms_norm: return alike(node, axis, axis != last);
    case Composite::standardize: return alike(node, axis, std::ranges::count(node.integers, axis) == 0);
    case Composite::attention: {
      Rule rule = alike(node, axis, axis != last);
      // Each query needs all the keys and values.
      if (axis == last - 1) rule->links.erase(rule->links.begin() + 1, rule->links.begin() + 3);
      return rule;
    }
    case Composite::conv:
      if (axis == 0) return AxisRule{{{0, 0}}};
      return axis == 1 && node.integers[0] == 1 ? Rule(AxisRule{{{1, 0}}}) : std::nullopt;
    case Composite::dequantize: return axis == 0 ? alike(node, axis) : blocks_rule(graph, node);
    default: return std::nullopt;
  }
}

/// Marks what the node's operands must give, by the rule or else whole.
void pass_on(const Node& node, const Rule& rule, Demand& demand) {
  for (size_t position = 0; position < node.operands.size(); ++position) {
    const int32_t operand = node.operands[position].index;
    const auto link = rule ? std::ranges::find(rule->links, position, &Link::operand) : decltype(rule->links.begin()){};
    if (rule && link != rule->links.end()) {
      demand.axes[operand] |= 1U << link->axis;
    } else {
      demand.whole[operand] = true;
    }
  }
}

void trace_back(const Graph& graph, const std::vector<bool>& constant, const Claim& claim, Demand& demand) {
  for (int32_t index = graph.size(); index-- > 0;) {
    const Node& node = graph[{index}];
    // A part of a weight is made from its own data, even if the whole is needed too.
    for (int axis = 0; axis < node.type.rank() && (!demand.whole[index] || constant[index]); ++axis) {
      if ((demand.axes[index] >> axis & 1) == 0) continue;
      const Rule rule = rule_for(graph, node, axis);
      if (rule) pass_on(node, rule, demand);
      if (!rule) demand.whole[index] = true;
    }
    if (demand.whole[index]) pass_on(node, constant[index] ? std::nullopt : claim({index}), demand);
  }
}

}  // namespace

std::optional<AxisRule> rule_for(const Graph& graph, const Node& node, int axis) {
  const auto keeps_size = [&] { return graph.operand(node).shape()[axis] == node.shape()[axis]; };
  switch (node.op) {
    case Op::input: return alike(node, axis, is_state(graph.inputs()[node.axis()].name));
    case Op::constant: return alike(node, axis, product(std::span(node.shape()).first(axis)) == 1);
    case Op::fill:
    case Op::size:
    case Op::iota:
    case Op::map:
    case Op::check: return alike(node, axis);
    case Op::reshape: return reshape_rule(graph.operand(node).shape(), node.shape(), axis);
    case Op::transpose: return AxisRule{{{0, static_cast<int>(node.integers[axis])}}};
    case Op::broadcast: return graph.operand(node).shape()[axis] == 1 ? AxisRule{} : alike(node, axis, keeps_size());
    case Op::slice:
      if (node.integers[axis] != 1 || !node.sizes[axis].constant()) return std::nullopt;
      return AxisRule{{{.axis = axis, .offset = node.sizes[axis].offset()}}};
    case Op::pad: return alike(node, axis, keeps_size());
    case Op::window:
      if (axis == node.axis() || axis == node.axis() + 1) return std::nullopt;
      return alike(node, axis < node.axis() ? axis : axis - 1);
    case Op::concat:
    case Op::reduce:
    case Op::scan: return alike(node, axis, axis != node.axis());
    case Op::sort: return alike(node, axis, axis != node.type.rank() - 1);
    case Op::contract: return contract_rule(graph, node, axis);
    case Op::gather: return gather_rule(node, axis);
    case Op::scatter: return scatter_rule(graph, node, axis);
    case Op::call: return composite_rule(graph, node, axis);
    default: return std::nullopt;
  }
}

Demand trace_demand(const Graph& graph, const Claim& claim) {
  const std::vector<bool> constant = constant_nodes(graph);
  Demand seeds{std::vector<bool>(graph.size()), std::vector<uint32_t>(graph.size())};
  for (int32_t index = 0; index < graph.size(); ++index)
    seeds.whole[index] = graph[{index}].control && !graph[{index}].control->symbols.empty();
  std::map<std::string, NodeId> next_values;
  for (const auto& [name, node] : graph.outputs()) {
    if (is_state(name)) next_values[name] = node;
    if (!is_state(name)) seeds.whole[node.index] = true;
  }
  for (;;) {
    Demand demand = seeds;
    trace_back(graph, constant, claim, demand);
    const Demand before = seeds;
    for (const Input& input : graph.inputs()) {
      if (!next_values.contains(input.name)) continue;
      const int32_t next = next_values[input.name].index;
      seeds.whole[next] = seeds.whole[next] || demand.whole[input.node.index];
      seeds.axes[next] |= demand.axes[input.node.index];
    }
    if (seeds.whole == before.whole && seeds.axes == before.axes) return demand;
  }
}

std::optional<Batch> find_batch(const Graph& graph) {
  std::optional<Batch> batch;
  for (const Input& input : graph.inputs()) {
    const Shape& shape = graph[input.node].shape();
    if (is_state(input.name) || shape.empty() || shape[0] == 0) continue;
    if (!batch) batch = {shape[0], std::vector(graph.size(), -1)};
    if (shape[0] == batch->size) batch->axes[input.node.index] = 0;
  }
  for (int32_t index = 0; batch && index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    if (std::ranges::none_of(node.operands, [&](NodeId id) { return batch->axes[id.index] >= 0; })) continue;
    const auto holds_samples = [&](const Link& link) {
      return link.runs == 1 && batch->axes[node.operands[link.operand].index] == link.axis;
    };
    for (int axis = 0; axis < node.type.rank() && batch->axes[index] < 0; ++axis) {
      const Rule rule = exact_quotient(node.shape()[axis], batch->size) ? rule_for(graph, node, axis) : std::nullopt;
      if (rule && std::ranges::any_of(rule->links, holds_samples)) batch->axes[index] = axis;
    }
  }
  return batch;
}

}  // namespace tenon::dist

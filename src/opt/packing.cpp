// Preparing matrix products for the contraction generator.
#include <algorithm>
#include <map>
#include <set>

#include "ir/rewrite.h"
#include "ops/linear.h"
#include "ops/movement.h"
#include "ops/tiled_products.h"
#include "ops/winograd.h"
#include "opt/gpu_passes.h"
#include "opt/passes.h"

namespace tenon {
namespace {

constexpr int kLongestViewChain = 32;
/// How many nodes may stand between a product and the attention that computes them as it reads.
constexpr size_t kLongestPrologue = 48;

/// `value` as a view of a constant, if it is one but for casts that packing it as `element` does anyway.
std::optional<Value> as_view_of_constant(Value value, DType element, int views = 0) {
  const Node& node = value.node();
  if (node.op == Op::constant) return value;
  if (node.is(Composite::winograd_filter))
    return value.operand().node().op == Op::constant ? std::optional(value) : std::nullopt;
  if (views == kLongestViewChain || !static_extents(node.shape()) || !static_extents(node.sizes)) return std::nullopt;
  if (node.is(Function::cast)) {
    const DType from = value.operand().dtype();
    const bool is_implied = value.dtype() == element && (is_half(from) || from == DType::f32);
    return is_implied ? as_view_of_constant(value.operand(), DType::f32, views + 1) : std::nullopt;
  }
  if (!node.is_view() || node.op == Op::broadcast) return std::nullopt;
  const std::optional<Value> source = as_view_of_constant(value.operand(), element, views + 1);
  if (!source || *source == value.operand()) return source ? std::optional(value) : std::nullopt;
  Node view = node;
  view.type.dtype = source->dtype();
  return emit(std::move(view), {*source});
}

Value packed_operand(Value right) {
  const DType element = right.dtype();
  if (const std::optional<Value> weights = as_view_of_constant(right, element)) return pack(*weights, element);
  if (right.node().is(Composite::winograd_filter))
    return pack_winograd_filter(right.operand(), right.node().integers[0]);
  return define_pack(right, element);
}

/// Whether the rows of `id` should be stored a little apart. Rows that are a whole number of pages long all fall in one
/// set of the first-level cache, where those of a tile push each other out. The gap is free if only products read them.
bool needs_gaps(const Graph& graph, const std::vector<std::vector<NodeId>>& users, NodeId id) {
  const int64_t page = 4096 / size_of(graph[id].type.dtype);
  const Size& length = graph[id].shape().back();
  if (!length.constant() || length == 0 || length.offset() % page != 0 || product(graph[id].shape()) == length)
    return false;
  const auto multiplies = [&](NodeId user) { return graph[user].op == Op::contract && graph[user].operands[1] != id; };
  if (!std::ranges::all_of(users[id.index], multiplies)) return false;
  while (graph[id].op == Op::reshape && users[graph[id].operands[0].index].size() == 1) id = graph[id].operands[0];
  return graph[id].op == Op::map;
}

Value with_gaps(Value rows) {
  Shape after(rows.rank(), 0);
  after.back() = kPanelWidth * word_length(rows.dtype());
  return slice(pad(rows, Shape(rows.rank(), 0), after, Scalar::of(rows.dtype(), 0)), -1, {.count = rows.size(-1)});
}

/// The attention that alone reads `id`, through nothing but views and maps.
std::optional<NodeId> sole_attention(const Graph& graph, const std::vector<std::vector<NodeId>>& users, NodeId id) {
  std::optional<NodeId> attention;
  std::set<NodeId> waiting = {id};
  for (size_t visited = 0; !waiting.empty(); ++visited) {
    const NodeId next = waiting.extract(waiting.begin()).value();
    const Node& node = graph[next];
    if (node.is(Composite::attention) && !attention) {
      attention = next;
      continue;
    }
    const bool passes = next == id || node.is_view() || node.op == Op::map || node.op == Op::concat;
    if (!passes || users[next.index].empty() || visited == kLongestPrologue) return std::nullopt;
    waiting.insert(users[next.index].begin(), users[next.index].end());
  }
  return attention;
}

/// Copies a packed constant, which the rewrite may not have reached yet.
Value copy_weight(Rewriting& rewriting, NodeId id) {
  Node node = rewriting.from[id];
  for (NodeId& operand : node.operands) operand = copy_weight(rewriting, operand).id;
  return {&rewriting.to, rewriting.to.add(std::move(node))};
}

/// Runs the siblings as one product, and gives each its columns of it.
void merge(Rewriting& rewriting, const std::vector<NodeId>& siblings, std::map<NodeId, NodeId>& merged) {
  const Graph& graph = rewriting.from;
  std::vector<Value> weights;
  for (const NodeId id : siblings) weights.push_back(copy_weight(rewriting, graph[id].operands[1]));
  const Value panels = concat(weights, 0);
  const Value input{&rewriting.to, rewriting.counterparts[graph[siblings[0]].operands[0].index]};
  const Value all = packed_contract(input, panels, panels.size(0) * panels.size(-1));
  Size start = 0;
  for (size_t position = 0; position < siblings.size(); ++position) {
    merged[siblings[position]] = slice(all, -1, {start, graph[siblings[position]].shape().back()}).id;
    start = start + weights[position].size(0) * panels.size(-1);
  }
}

Graph merge_products(const Graph& graph) {
  const std::vector<std::vector<NodeId>> users = users_of(graph);
  std::map<std::pair<NodeId, NodeId>, std::vector<NodeId>> families;
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    if (!node.is(Composite::packed_contract) || !graph.operand(node, 1).is(Composite::pack) ||
        graph.operand(node, 1).type.rank() != 3)
      continue;
    if (const std::optional<NodeId> attention = sole_attention(graph, users, {index}))
      families[{node.operands[0], *attention}].push_back({index});
  }
  std::map<NodeId, const std::vector<NodeId>*> by_eldest;
  for (const auto& [key, siblings] : families) {
    if (siblings.size() > 1) by_eldest[siblings[0]] = &siblings;
  }
  std::map<NodeId, NodeId> merged;
  return rewrite(graph, [&](Rewriting& rewriting, NodeId id) {
    if (by_eldest.contains(id)) merge(rewriting, *by_eldest[id], merged);
    return merged.contains(id) ? merged[id] : rewriting.to.add(rewriting.carry(id));
  });
}

/// The zeros after a pad's operand along each axis.
Shape padding_after(const Graph& graph, const Node& pad) {
  Shape after;
  for (size_t axis = 0; axis < pad.sizes.size(); ++axis)
    after.push_back(pad.shape()[axis] - graph.operand(pad).shape()[axis] - pad.sizes[axis]);
  return after;
}

/// Whether the node is a known amount of zeros for windows to slide over, and so is stored.
bool pads_for_windows(const Graph& graph, const std::vector<std::vector<NodeId>>& users, NodeId id) {
  const Node& node = graph[id];
  return node.op == Op::pad && node.scalar.bits == 0 && static_extents(node.sizes) &&
         static_extents(padding_after(graph, node)) && node.shape().back() == graph.operand(node).shape().back() &&
         std::ranges::all_of(users[id.index], [&](NodeId user) { return graph[user].op == Op::window; });
}

/// Pads a value once for all the windows over it, and gives each its part of that.
Graph share_padding(const Graph& graph) {
  const std::vector<std::vector<NodeId>> users = users_of(graph);
  std::map<NodeId, Value> padded;
  return rewrite(graph, [&](Rewriting& rewriting, NodeId id) {
    Node node = rewriting.carry(id);
    if (!pads_for_windows(graph, users, id)) return rewriting.to.add(std::move(node));
    const NodeId source = graph[id].operands[0];
    Shape before(node.sizes.size(), 0);
    Shape after = before;
    for (const NodeId sibling : users[source.index]) {
      if (!pads_for_windows(graph, users, sibling)) continue;
      const auto greater = [](const Size& first, const Size& second) { return max(first, second); };
      std::ranges::transform(before, graph[sibling].sizes, before.begin(), greater);
      std::ranges::transform(after, padding_after(graph, graph[sibling]), after.begin(), greater);
    }
    if (!padded.contains(source)) padded[source] = pad({&rewriting.to, node.operands[0]}, before, after, node.scalar);
    Value part = padded[source];
    for (int axis = 0; axis < part.rank(); ++axis) {
      if (part.size(axis) != node.shape()[axis])
        part = slice(part, axis, {before[axis] - node.sizes[axis], node.shape()[axis]});
    }
    return part.id;
  });
}

}  // namespace

Graph pack_operands(const Graph& graph) {
  const std::vector<std::vector<NodeId>> users = users_of(graph);
  std::map<NodeId, Value> packed;
  std::map<NodeId, Value> spaced;
  return rewrite(graph, [&](Rewriting& rewriting, NodeId id) {
    Node node = rewriting.carry(id);
    if (!has_tiles(rewriting.to, node)) return rewriting.to.add(std::move(node));
    const Value right{&rewriting.to, node.operands[1]};
    if (!packed.contains(right.id)) packed[right.id] = packed_operand(right);
    const Value left{&rewriting.to, node.operands[0]};
    if (!spaced.contains(left.id))
      spaced[left.id] = needs_gaps(graph, users, graph[id].operands[0]) ? with_gaps(left) : left;
    return packed_contract(spaced[left.id], packed[right.id], right.size(-1)).id;
  });
}

Graph pack_weights(const Graph& graph) {
  std::map<NodeId, Value> packed;
  return rewrite(graph, [&](Rewriting& rewriting, NodeId id) {
    Node node = rewriting.carry(id);
    if (!has_tiles(rewriting.to, node)) return rewriting.to.add(std::move(node));
    const Value right{&rewriting.to, node.operands[1]};
    const std::optional<Value> weights = as_view_of_constant(right, right.dtype());
    // Packing rounds nothing to f16, and must not widen what it holds.
    if (!weights || size_of(weights->dtype()) < size_of(right.dtype()) ||
        (right.dtype() == DType::f16 && weights->dtype() != DType::f16))
      return rewriting.to.add(std::move(node));
    // Tensor cores take runs along the depth.
    if (!packed.contains(right.id))
      packed[right.id] = (is_half(right.dtype()) ? pack_by_columns : pack)(*weights, right.dtype());
    return packed_contract({&rewriting.to, node.operands[0]}, packed[right.id], right.size(-1)).id;
  });
}

Graph merge_siblings(const Graph& graph) { return share_padding(merge_products(graph)); }

}  // namespace tenon

#include "lang/states.h"

#include <algorithm>
#include <map>
#include <set>

#include <ranges>
#include "ir/rewrite.h"
#include "ir/state.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduction.h"

namespace tenon::lang {
namespace {

using CacheParts = std::vector<Value>;

/// How rows of f32 become the tensors that are stored, and back. Integers have a scale for each block of a row.
class CacheCode {
 public:
  CacheCode(std::string_view type, int64_t width)
      : bits_(type == "f16"                      ? 16
              : type == "int4" && width % 2 == 0 ? 4
                                                 : 8),
        width_(width),
        block_(width % kBlock == 0 ? kBlock : width) {}

  std::vector<Type> types(const Shape& shape) const {
    if (bits_ == 16) return {{DType::f16, shape}};
    return {{bits_ == 8 ? DType::i8 : DType::u8, with_row(shape, width_ * bits_ / 8)},
            {DType::bf16, with_row(shape, width_ / block_)}};
  }

  CacheParts encode(Value rows) const {
    if (bits_ == 16) return {cast(rows, DType::f16)};
    const double reach = bits_ == 8 ? 127 : kMiddle;
    const Value blocks = in_blocks(rows);
    const Value scales = cast(reduce(Function::max, abs(blocks), {}) / reach, DType::bf16);
    const Value steps = unsqueeze(widen(scales), -1);
    const Value levels = reshape(maximum(minimum(where(steps > 0, blocks / steps, 0), reach), -reach), rows.shape());
    if (bits_ == 8) return {cast(round(levels), DType::i8), scales};
    const Value codes = cast(round(levels + kMiddle), DType::u8);
    return {slice(codes, -1, {0, width_ / 2}) | (slice(codes, -1, {width_ / 2, width_ / 2}) << 4), scales};
  }

  Value decode(const CacheParts& parts) const {
    if (bits_ == 16) return widen(parts[0]);
    const Shape shape = with_row(parts[0].shape(), width_);
    Value levels = parts[0];
    if (bits_ == 4) {
      const Value shifts = cast(iota(*levels.graph, {2, 1}, 0), DType::u8) * 4;
      levels = cast(reshape((unsqueeze(levels, -2) >> shifts) & 15, shape), DType::f32) - kMiddle;
    }
    return reshape(in_blocks(cast(levels, DType::f32)) * unsqueeze(widen(parts[1]), -1), shape);
  }

 private:
  static constexpr int64_t kBlock = 32;
  static constexpr double kMiddle = 7.5;  ///< Of the codes of 4 bits, which lie evenly on both sides of 0.

  static Shape with_row(Shape shape, int64_t width) {
    shape.back() = width;
    return shape;
  }
  Value in_blocks(Value rows) const {
    Shape shape = with_row(rows.shape(), width_ / block_);
    shape.emplace_back(block_);
    return reshape(rows, shape);
  }

  int bits_;
  int64_t width_;
  int64_t block_;
};

/// The axis along which `node` replaces whole rows, if it is what `update` makes.
std::optional<int> updated_axis(const Graph& graph, const Node& node) {
  if (node.op != Op::scatter || node.function != Function::select || node.operands.size() != 3) return std::nullopt;
  const Node& index = graph.operand(node, 2);
  if (index.op != Op::map || index.function != Function::add) return std::nullopt;
  const Node& steps = graph.operand(index, 0);
  const Node* start = &graph.operand(index, 1);
  while (start->is_view()) start = &graph.operand(*start);
  if (steps.op != Op::iota || product(start->shape()) != 1 || steps.shape().back() != node.shape().back()) return {};
  const int axis = static_cast<int>(steps.axis());
  return axis < node.type.rank() - 1 && node.integers[axis] == kIndexed ? std::optional(axis) : std::nullopt;
}

/// The inputs of the caches, and the nodes that write them.
std::set<NodeId> versions_of_caches(const Graph& graph) {
  std::map<std::string, NodeId> outputs;
  for (const Output& output : graph.outputs()) outputs[output.name] = output.node;
  std::set<NodeId> versions;
  for (const Input& state : graph.inputs()) {
    const Type& type = graph[state.node].type;
    if (!is_state(state.name) || type.dtype != DType::f32 || product(type.shape) == 0) continue;
    if (!outputs.contains(state.name) || outputs.contains(start_name(state.name.substr(kStateMark.size())))) continue;
    std::vector<NodeId> chain = {outputs[state.name]};
    while (updated_axis(graph, graph[chain.back()])) chain.push_back(graph[chain.back()].operands[0]);
    if (chain.back() == state.node) versions.insert(chain.begin(), chain.end());
  }
  return versions;
}

/// The nodes in an order in which assertions come before any write in place, unless they follow a branch or need a
/// write's result.
std::vector<NodeId> assertions_first(const Graph& graph) {
  std::vector<bool> needs_write(graph.size());
  std::vector<bool> is_early(graph.size());
  std::vector<NodeId> order;
  bool may_move = true;
  for (NodeId id{0}; id.index < graph.size(); ++id.index) {
    const Node& node = graph[id];
    const auto is_written = [&](NodeId operand) -> bool { return needs_write[operand.index]; };
    needs_write[id.index] = node.op == Op::scatter || std::ranges::any_of(node.operands, is_written);
    // Later nodes may use the sizes that this one binds.
    if (node.control && (node.op != Op::bind || needs_write[id.index])) may_move = false;
    is_early[id.index] = node.op == Op::bind && may_move;
    order.push_back(id);
  }
  for (const NodeId id : order | std::views::reverse) {
    for (const NodeId operand : graph[id].operands)
      is_early[operand.index] = is_early[operand.index] || is_early[id.index];
  }
  std::ranges::sort(order, {}, [&](NodeId id) { return std::pair(!is_early[id.index], id.index); });
  return order;
}

/// Whether `node` chooses or reorders rows of its operand, and leaves each as it is.
bool moves_whole_rows(const Graph& graph, const Node& node) {
  if (!node.is_view() || node.type.rank() == 0 || node.shape().back() != graph.operand(node).shape().back())
    return false;
  return node.op == Op::reshape || (node.op == Op::slice && node.integers.back() == 1) ||
         (node.op == Op::transpose && node.integers.back() == node.type.rank() - 1);
}

class StateSettler {
 public:
  StateSettler(const Graph& graph, std::string_view cache_type)
      : graph_(graph), cache_type_(cache_type), rewriting_{graph, {}, std::vector<NodeId>(graph.size())} {
    if (cache_type != "f32") versions_ = versions_of_caches(graph);
  }

  Graph run() && {
    for (const Requirement& requirement : graph_.requirements()) result_.require(requirement);
    for (const bool are_states : {false, true}) {
      for (const Input& given : graph_.inputs()) {
        if (is_state(given.name) == are_states) add_input(given);
      }
    }
    const std::vector<bool> live = live_nodes(graph_);
    for (const NodeId id : assertions_first(graph_)) {
      if (live[id.index] && graph_[id].op != Op::input) add_node(id);
    }
    result_.current_origin = nullptr;
    for (const auto& [name, node] : graph_.names) {
      if (live[node.index]) result_.names.push_back({name, counterpart(node)});
    }
    for (const auto& [name, node] : graph_.outputs()) {
      const CacheParts parts =
          is_state(name) && versions_.contains(node) ? stored_.at(node) : CacheParts{{&result_, counterpart(node)}};
      for (size_t at = 0; at < parts.size(); ++at) result_.add_output(part_name(name, at), parts[at].id);
    }
    return std::move(result_);
  }

 private:
  static std::string part_name(const std::string& name, size_t at) { return at == 0 ? name : name + " scales"; }
  NodeId& counterpart(NodeId id) { return rewriting_.counterparts[id.index]; }
  CacheCode code_of(NodeId id) const { return {cache_type_, graph_[id].shape().back().offset()}; }

  void store(NodeId id, const CacheParts& parts) { counterpart(id) = code_of(id).decode(stored_[id] = parts).id; }

  void add_input(const Input& given) {
    const Node& node = graph_[given.node];
    result_.current_origin = node.origin;
    if (!versions_.contains(given.node)) {
      counterpart(given.node) = result_.add_input(given.name, node.type);
      return;
    }
    CacheParts parts;
    for (const Type& type : code_of(given.node).types(node.shape()))
      parts.push_back(input(result_, part_name(given.name, parts.size()), type));
    store(given.node, parts);
  }

  void add_node(NodeId id) {
    const Node& node = graph_[id];
    result_.current_origin = node.origin;
    if (versions_.contains(id)) return store(id, written(id));
    const bool reads_cache = node.is_view() && stored_.contains(node.operands[0]);
    if (reads_cache && moves_whole_rows(graph_, node)) return store(id, moved(node));
    counterpart(id) = result_.add(rewriting_.carry(id));
  }

  CacheParts written(NodeId id) {
    const Node& write = graph_[id];
    const int axis = updated_axis(graph_, write).value_or(0);
    Value start = Value{&result_, counterpart(write.operands[2])}.operand(1);
    while (start.node().is_view()) start = start.operand();
    CacheParts parts;
    for (const Value rows : code_of(id).encode({&result_, counterpart(write.operands[1])})) {
      const Value before = stored_.at(write.operands[0])[parts.size()];
      parts.push_back(put_along(before, iota(result_, rows.shape(), axis) + reshape(start, {}), rows, axis));
    }
    return parts;
  }

  /// Rows are chosen before they are unpacked, so that the cost is that of the rows which are read.
  CacheParts moved(const Node& view) {
    CacheParts parts;
    for (const Value part : stored_.at(view.operands[0])) {
      Node node = view;
      node.type.dtype = part.dtype();
      node.type.shape.back() = part.size(-1);
      node.operands = {part.id};
      parts.push_back({&result_, result_.add(std::move(node))});
    }
    return parts;
  }

  const Graph& graph_;
  std::string_view cache_type_;
  Rewriting rewriting_;
  Graph& result_ = rewriting_.to;
  std::set<NodeId> versions_;
  std::map<NodeId, CacheParts> stored_;
};

}  // namespace

Graph settle_states(Graph graph, std::string_view cache_type) {
  if (std::ranges::none_of(graph.inputs(), is_state, &Input::name)) return graph;
  return StateSettler(graph, cache_type).run();
}

}  // namespace tenon::lang

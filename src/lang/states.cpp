#include "lang/states.h"

#include <algorithm>
#include <map>

#include <ranges>
#include "ir/rewrite.h"
#include "ir/state.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"

#include "lang/packed_rows.h"

namespace tenon::lang {
namespace {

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

/// The versions of a state, from `next` back to `first`, if only updates of rows lead from that to it. Else none.
std::vector<NodeId> chain_of_updates(const Graph& graph, NodeId first, NodeId next) {
  std::vector<NodeId> chain = {next};
  while (chain.back() != first && updated_axis(graph, graph[chain.back()]))
    chain.push_back(graph[chain.back()].operands[0]);
  return chain.back() == first ? chain : std::vector<NodeId>();
}

/// The type that each packed state is stored as, by its input and by the nodes that write rows of it.
std::map<NodeId, std::string_view> packed_versions(const Graph& graph, const StateTypes& types) {
  std::map<std::string, NodeId> outputs;
  for (const Output& output : graph.outputs()) outputs[output.name] = output.node;
  std::map<NodeId, std::string_view> versions;
  for (const Input& state : graph.inputs()) {
    const Type& type = graph[state.node].type;
    if (!is_state(state.name) || type.dtype != DType::f32 || product(type.shape) == 0) continue;
    const std::string name = state.name.substr(kStateMark.size());
    std::vector<NodeId> chain;
    if (outputs.contains(state.name)) chain = chain_of_updates(graph, state.node, outputs[state.name]);
    const auto declared = types.declared.find(name);
    const bool is_cache = !chain.empty() && !outputs.contains(start_name(name));
    if (declared == types.declared.end() && (!is_cache || types.cache == "f32")) continue;
    chain.push_back(state.node);
    for (const NodeId id : chain) versions[id] = declared == types.declared.end() ? types.cache : declared->second;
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
  StateSettler(const Graph& graph, const StateTypes& types)
      : graph_(graph),
        rewriting_{graph, {}, std::vector<NodeId>(graph.size())},
        versions_(packed_versions(graph, types)) {}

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
      const PackedParts parts = parts_of_output(name, node);
      for (size_t at = 0; at < parts.size(); ++at) result_.add_output(part_name(name, at), parts[at].id);
    }
    result_.current_origin = nullptr;
    return std::move(result_);
  }

 private:
  struct Stored {
    PackedParts parts;
    RowPacking packing;
  };

  static std::string part_name(const std::string& name, size_t at) { return at == 0 ? name : name + " scales"; }
  NodeId& counterpart(NodeId id) { return rewriting_.counterparts[id.index]; }
  RowPacking packing_of(NodeId version) const {
    return {versions_.at(version), graph_[version].shape().back().offset()};
  }

  void store(NodeId id, const PackedParts& parts, const RowPacking& packing) {
    counterpart(id) = packing.unpack(parts).id;
    stored_.emplace(id, Stored{parts, packing});
  }

  /// The next and the first value of a packed state are packed, too.
  PackedParts parts_of_output(const std::string& name, NodeId id) {
    const Value value{&result_, counterpart(id)};
    const auto state = packed_states_.find(name);
    if (state == packed_states_.end()) return {value};
    const bool is_packed = versions_.contains(id) && versions_.at(id) == versions_.at(state->second);
    result_.current_origin = graph_[id].origin;
    return is_packed ? stored_.at(id).parts : packing_of(state->second).pack(value);
  }

  void add_input(const Input& given) {
    const Node& node = graph_[given.node];
    result_.current_origin = node.origin;
    if (!versions_.contains(given.node)) {
      counterpart(given.node) = result_.add_input(given.name, node.type);
      return;
    }
    PackedParts parts;
    for (const Type& type : packing_of(given.node).types(node.shape()))
      parts.push_back(input(result_, part_name(given.name, parts.size()), type));
    store(given.node, parts, packing_of(given.node));
    packed_states_[given.name] = packed_states_[start_name(given.name.substr(kStateMark.size()))] = given.node;
  }

  void add_node(NodeId id) {
    const Node& node = graph_[id];
    result_.current_origin = node.origin;
    if (versions_.contains(id)) return store(id, written(id), packing_of(id));
    const bool reads_cache = node.is_view() && stored_.contains(node.operands[0]);
    if (reads_cache && moves_whole_rows(graph_, node))
      return store(id, moved(node), stored_.at(node.operands[0]).packing);
    counterpart(id) = result_.add(rewriting_.carry(id));
  }

  PackedParts written(NodeId id) {
    const Node& write = graph_[id];
    const int axis = updated_axis(graph_, write).value_or(0);
    Value start = Value{&result_, counterpart(write.operands[2])}.operand(1);
    while (start.node().is_view()) start = start.operand();
    PackedParts parts;
    for (const Value rows : packing_of(id).pack({&result_, counterpart(write.operands[1])})) {
      const Value before = stored_.at(write.operands[0]).parts[parts.size()];
      parts.push_back(put_along(before, iota(result_, rows.shape(), axis) + reshape(start, {}), rows, axis));
    }
    return parts;
  }

  /// Rows are chosen before they are unpacked, so that the cost is that of the rows which are read.
  PackedParts moved(const Node& view) {
    PackedParts parts;
    for (const Value part : stored_.at(view.operands[0]).parts) {
      Node node = view;
      node.type.dtype = part.dtype();
      node.type.shape.back() = part.size(-1);
      node.operands = {part.id};
      parts.push_back({&result_, result_.add(std::move(node))});
    }
    return parts;
  }

  const Graph& graph_;
  Rewriting rewriting_;
  Graph& result_ = rewriting_.to;
  std::map<NodeId, std::string_view> versions_;
  std::map<std::string, NodeId> packed_states_;  ///< Their inputs, by the names of their outputs.
  std::map<NodeId, Stored> stored_;
};

}  // namespace

Value as_kept(Value next, Value now, std::string_view type) {
  if (product(next.shape()) == 0) return next;
  const RowPacking packing(type, next.size(-1).offset());
  const auto rounded = [&](Value rows) { return packing.unpack(packing.pack(rows)); };
  std::vector<NodeId> chain = chain_of_updates(*next.graph, now.id, next.id);
  if (chain.empty()) return rounded(next);
  chain.pop_back();
  // Updates stay updates, so that only their rows are packed and written.
  for (const NodeId id : chain | std::views::reverse) {
    const Value update{next.graph, id};
    now = emit(update.node(), {now, rounded(update.operand(1)), update.operand(2)});
  }
  return now;
}

Graph settle_states(Graph graph, const StateTypes& types) {
  if (std::ranges::none_of(graph.inputs(), is_state, &Input::name)) return graph;
  return StateSettler(graph, types).run();
}

}  // namespace tenon::lang

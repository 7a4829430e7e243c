#include "plan/fusion.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "ir/external.h"
#include "plan/fuser.h"

namespace tenon {
namespace {

/// Lets the loop that stores a value also store its copy in halves, which saves a launch before each product.
std::vector<Group> with_joined_roundings(const Graph& graph, std::vector<Group> groups) {
  std::vector<Group> joined;
  std::map<NodeId, size_t> loop_of;
  for (Group& group : groups) {
    const Node& node = graph[group.anchor];
    const bool is_loop = group.generator == Generator::loops && !is_serial(node);
    if (group.nodes.size() == 1 && node.is(Function::cast) && is_half(node.type.dtype) &&
        loop_of.contains(node.operands[0])) {
      Group& source = joined[loop_of.at(node.operands[0])];
      source.nodes.push_back(group.anchor);
      source.results.push_back(group.anchor);
      continue;
    }
    if (is_loop) loop_of[group.anchor] = joined.size();
    joined.push_back(std::move(group));
  }
  return joined;
}

std::vector<Group> interpreted_groups(const Graph& graph) {
  const std::vector<bool> live = live_nodes(graph);
  const std::vector<std::vector<NodeId>> users = users_of(graph);
  std::set<NodeId> stored;
  for (const Output& output : graph.outputs()) stored.insert(storage_of(graph, output.node));
  std::vector<Group> groups;
  std::vector<NodeId> stretch;
  const auto close_stretch = [&] {
    Group group{Generator::interpreter, std::exchange(stretch, {})};
    for (const NodeId id : group.nodes) {
      const bool is_read_later = !users[id.index].empty() && group.nodes.back() < users[id.index].back();
      if (stored.contains(id) || is_read_later) group.results.push_back(id);
    }
    if (group.results.empty()) return;
    group.anchor = group.results[0];
    groups.push_back(std::move(group));
  };
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    for (size_t position = 0; needs_memory(node) && position < node.operands.size(); ++position)
      stored.insert(storage_of(graph, node.operands[position]));
  }
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    if (!live[index] || node.op == Op::input || node.op == Op::result || is_weight(graph, {index})) continue;
    if (!needs_memory(node)) {
      stretch.push_back({index});
      continue;
    }
    close_stretch();
    const NodeId id{index};
    groups.push_back(node.control ? control_group(graph, id) : Group{Generator::interpreter, {id}, {id}, id});
  }
  close_stretch();
  return groups;
}

}  // namespace

std::string_view name_of(Generator generator) {
  constexpr std::string_view kNames[] = {"loops",     "contraction", "attention", "winograd",
                                         "quantized", "interpreter", "control"};
  return kNames[static_cast<int>(generator)];
}

bool is_weight(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const auto is_panels = [&](NodeId part) {
    if (!graph[part].is(Composite::pack)) return graph[part].is(Composite::prepare);
    const Node* source = &graph.operand(graph[part]);
    while (source->is_view() || source->is(Composite::winograd_filter)) source = &graph.operand(*source);
    return source->op == Op::constant && static_extents(graph[part].shape());
  };
  return node.op == Op::constant || is_panels(id) ||
         (node.op == Op::concat && node.axis() == 0 && std::ranges::all_of(node.operands, is_panels));
}

NodeId storage_of(const Graph& graph, NodeId id) {
  while (graph[id].op == Op::reshape) id = graph[id].operands[0];
  return id;
}

void separate_outputs(Graph& graph, size_t count) {
  std::set<NodeId> claimed;
  for (size_t position = 0; position < count; ++position) {
    const NodeId id = graph.outputs()[position].node;
    const NodeId storage = storage_of(graph, id);
    const bool is_own = graph[storage].op != Op::input && !is_weight(graph, storage) && !is_completion(graph[storage]);
    if (is_own && claimed.insert(storage).second) continue;
    const Type& type = graph[id].type;
    graph.set_output(position,
                     graph.add({.op = Op::broadcast, .type = type, .operands = {id}, .origin = graph[id].origin}));
  }
}

std::vector<Group> fuse(const Graph& graph, Fusion fusion) {
  if (fusion == Fusion::gpu) return with_joined_roundings(graph, kernel_groups(graph, fusion));
  return fusion == Fusion::interpreted ? interpreted_groups(graph) : kernel_groups(graph, fusion);
}

}  // namespace tenon

#include "autodiff/recomputation.h"

#include <algorithm>
#include <map>

namespace tenon::autodiff {
namespace {

bool is_generated(const Node& node) { return node.op == Op::fill || node.op == Op::size || node.op == Op::iota; }

/// Whether the node costs about as little to compute as to read.
bool is_cheap(const Node& node) {
  return node.op == Op::map || node.is(Composite::layer_norm) || node.is(Composite::rms_norm);
}

/// Whether the node marks a result of the nodes that one hint covers.
bool ends_stretch(const Graph& graph, const Node& node) {
  return node.op == Op::reshape && hints_of(node.origin).recompute && graph.operand(node).shape() == node.shape();
}

/// For each node that `ys` depend on, whether only maps read it.
std::map<NodeId, bool> read_by_maps(const Values& ys, NodeId first) {
  const Graph& graph = *ys[0].graph;
  std::map<NodeId, bool> inner;
  for (const Value& y : ys) inner[y.id] = true;
  for (auto entry = inner.rbegin(); entry != inner.rend() && !(entry->first < first); ++entry) {
    const Node& node = graph[entry->first];
    const bool passes = node.op == Op::map || (node.op == Op::reshape && entry->second);
    for (const NodeId operand : node.operands) inner.emplace(operand, true).first->second &= passes;
  }
  inner.erase(inner.begin(), inner.lower_bound(first));
  return inner;
}

}  // namespace

std::set<NodeId> recomputed_nodes(const Values& ys, NodeId first) {
  const Graph& graph = *ys[0].graph;
  std::set<NodeId> recomputed;
  std::set<NodeId> checkpoints;
  std::map<NodeId, std::set<NodeId>> sources;  // What is kept in place of a node.
  const std::map<NodeId, bool> needed = read_by_maps(ys, first);
  for (const auto& [id, is_inner] : needed) {
    for (const NodeId operand : graph[id].operands) {
      if (hints_of(graph[id].origin).recompute && ends_stretch(graph, graph[operand])) checkpoints.insert(operand);
    }
  }
  for (const auto& [id, is_inner] : needed) {
    const Node& node = graph[id];
    const Hints& hints = hints_of(node.origin);
    if (node.operands.empty() || node.control || node.op == Op::result || node.op == Op::external) continue;
    if (hints.preserve || checkpoints.contains(id)) continue;
    if (hints.recompute || (node.is_view() && recomputed.contains(node.operands[0]))) recomputed.insert(id);
    if (!is_inner || !(is_cheap(node) || node.op == Op::reshape)) continue;
    std::set<NodeId> kept;
    for (const NodeId operand : node.operands) {
      if (sources.contains(operand)) {
        kept.insert(sources[operand].begin(), sources[operand].end());
      } else if (!is_generated(graph[operand]) && graph[operand].op != Op::broadcast) {
        kept.insert(operand);
      }
    }
    if (kept.size() > 1) continue;
    sources[id] = std::move(kept);
    recomputed.insert(id);
  }
  return recomputed;
}

}  // namespace tenon::autodiff

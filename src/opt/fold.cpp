// Constant folding.
#include <algorithm>
#include <map>

#include "ir/external.h"
#include "ir/rewrite.h"
#include "opt/passes.h"
#include "reference/interpreter.h"
#include "support/error.h"

namespace tenon {
namespace {

/// A result of up to this many bytes is always worth holding.
constexpr int64_t kSmallBytes = 16 << 10;
/// By how much padding may enlarge a constant. The filters of a transposed convolution need it to be packed at load.
constexpr int64_t kPaddingGrowth = 4;
constexpr int kLongestViewChain = 32;

/// A value that could be computed now, but is cheaper to describe: a constant, a generated value, or a view of one.
struct Known {
  int64_t source_bytes = 0;
  int views = 0;
};

std::optional<int64_t> static_bytes(const Node& node) {
  if (!static_extents(node.sizes) || !static_extents(node.shape())) return std::nullopt;
  return byte_count(node.type.dtype, *static_extents(node.shape()));
}

class Folder {
 public:
  NodeId fold(Graph& graph, Node node) {
    const std::optional<int64_t> bytes = static_bytes(node);
    const bool can_fold = bytes && node.op < Op::bind && !node.is(Composite::prepare) && !is_communication(node);
    std::optional<Known> known = can_fold ? of_operands(node) : std::nullopt;
    if (known && is_worth_computing(graph, node, *bytes, known->source_bytes)) {
      try {
        node = {.op = Op::constant, .type = node.type, .tensor = value_of(graph, node)};
      } catch (const Error& error) {
        throw Error(locate(node.origin, error.what()));
      }
    }
    if (!is_read_through(node)) settle_views(graph, node);
    if (node.op == Op::constant) known = {*bytes};
    const bool stays_known = known && (node.operands.empty() || node.is_view()) && known->views < kLongestViewChain;
    const NodeId id = graph.add(std::move(node));
    if (stays_known) known_[id] = *known;
    return id;
  }

 private:
  std::optional<Known> of_operands(const Node& node) const {
    Known all;
    for (const NodeId operand : node.operands) {
      const auto found = known_.find(operand);
      if (found == known_.end()) return std::nullopt;
      all = {all.source_bytes + found->second.source_bytes, std::max(all.views, found->second.views + 1)};
    }
    return all;
  }

  /// Whether a large view of a constant can stay a view under `node`: packing reads through views at load.
  static bool is_read_through(const Node& node) {
    return node.op == Op::contract || node.op == Op::call || node.op == Op::branch || node.op == Op::loop ||
           (node.is_view() && node.op != Op::broadcast);
  }

  /// Computes the views of constants that `node` reads, so that its kernel finds them in order.
  void settle_views(Graph& graph, Node& node) {
    for (NodeId& id : node.operands) {
      const Node& view = graph[id];
      const auto known = known_.find(id);
      if (known == known_.end() || !view.is_view() || view.op == Op::broadcast ||
          *static_bytes(view) > known->second.source_bytes)
        continue;
      NodeId& settled = settled_[id];
      if (!settled.valid())
        settled = fold(graph, {.op = Op::constant, .type = view.type, .tensor = value_of(graph, view)});
      id = settled;
    }
  }

  static bool is_worth_computing(const Graph& graph, const Node& node, int64_t bytes, int64_t source_bytes) {
    if (node.operands.empty()) return false;
    if (node.is_view()) {
      // A large view is left for packing to read through, so that a weight is copied once.
      const bool repeats = node.op == Op::broadcast || node.op == Op::window;
      return graph.operand(node).op == Op::constant && !repeats && (node.op == Op::reshape || bytes <= kSmallBytes);
    }
    const int64_t limit = std::max(source_bytes * (node.op == Op::pad ? kPaddingGrowth : 1), kSmallBytes);
    // Broadcast operands are written out on the way, and an index takes eight bytes.
    return bytes <= limit && std::ranges::all_of(node.operands, [&](NodeId operand) {
             return *static_bytes(graph[operand]) / 8 <= limit;
           });
  }

  static Tensor value_of(const Graph& graph, const Node& node) {
    std::vector<Tensor> operands;
    for (const NodeId operand : node.operands) operands.push_back(value_of(graph, graph[operand]));
    return interpret_node(node, operands);
  }

  std::map<NodeId, Known> known_;
  std::map<NodeId, NodeId> settled_;
};

}  // namespace

Graph fold_constants(const Graph& graph) {
  Folder folder;
  return rewrite(graph,
                 [&](Rewriting& rewriting, NodeId id) { return folder.fold(rewriting.to, rewriting.carry(id)); });
}

}  // namespace tenon

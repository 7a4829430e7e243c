// Sharing every large weight among the ranks.
//
// A product whose left operand comes, position by position, from other products' columns is cut along its depth, and
// the ranks' sums are added. Asking for that share of the operand is all it takes to shard what lies before it: the
// heads of an attention with their caches, or the hidden columns of an MLP. Other products are cut by columns, and
// gathered.
//
// Cutting a sum changes its last bit, which any later rounding to a narrow type would magnify. So a model that has such
// types gathers the shares of the operand instead, cuts that product by columns too, and keeps its bits.
#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "dist/pieces.h"
#include "dist/splits.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/prepared.h"
#include "ops/strips.h"
#include "support/display.h"
#include "support/error.h"

namespace tenon::dist {
namespace {

enum class Cut : uint8_t { depth, columns, operand_and_columns, table };

/// Numbers at whose multiples a share had best begin and end, the greatest first.
using Granules = std::set<int64_t, std::greater<>>;

int column_axis(const Node& node) { return node.op == Op::contract ? node.type.rank() - 1 : 1; }

bool has_narrow_types(const Graph& graph) {
  for (NodeId id{0}; id.index < graph.size(); ++id.index) {
    const DType dtype = graph[id].type.dtype;
    if (dtype != DType::boolean && size_of(dtype) < size_of(DType::f32)) return true;
  }
  return graph.precision == "bf16";
}

class TensorSplit {
 public:
  TensorSplit(const Blueprint& model, const Team& team)
      : model_(model), graph_(model.first.graph), team_(team), constant_(constant_nodes(graph_)) {}

  Blueprint run() {
    find_columns();
    demand_ = trace_demand(graph_, [&](NodeId id) { return claim(id); });
    if (cuts_.empty())
      fail("a tensor split needs a large constant matrix with a column for each of {}", counted(team_.ranks, "rank"));
    find_granules();
    Pieces pieces(model_, demand_.whole);
    std::set<NodeId> gathered;
    for (NodeId id{0}; id.index < graph_.size(); ++id.index) {
      const Node& node = graph_[id];
      if (node.control && !node.control->symbols.empty()) pieces.get({id});
      if (!cuts_.contains(id)) continue;
      if (cuts_[id] == Cut::depth || cuts_[id] == Cut::table) {
        pieces.give({id}, all_reduce(team_, cuts_[id] == Cut::depth ? partial_sum(pieces, id) : own_rows(pieces, id)));
        continue;
      }
      const NodeId operand = node.operands[0];
      if (cuts_[id] == Cut::operand_and_columns && !demand_.whole[operand.index] && gathered.insert(operand).second)
        pieces.gather(team_, operand, column_axis(node), depth_shares(node));
      pieces.gather(team_, id, column_axis(node), strips_of(node.shape()[column_axis(node)]));
    }
    return std::move(pieces).finish();
  }

 private:
  /// Finds the axes whose positions come from the columns of a weight.
  void find_columns() {
    from_columns_.resize(graph_.size());
    for (int32_t index = 0; index < graph_.size(); ++index) {
      const Node& node = graph_[{index}];
      if (applies_weight(graph_, constant_, node)) {
        from_columns_[index] = 1U << column_axis(node);
        continue;
      }
      if (std::ranges::none_of(node.operands, [&](NodeId id) { return from_columns_[id.index] != 0; })) continue;
      const auto leads_there = [&](const Link& link) {
        return comes_from_columns(node.operands[link.operand], link.axis);
      };
      for (int axis = 0; axis < node.type.rank(); ++axis) {
        const std::optional<AxisRule> rule = rule_for(graph_, node, axis);
        if (rule && std::ranges::any_of(rule->links, leads_there)) from_columns_[index] |= 1U << axis;
      }
    }
  }

  bool comes_from_columns(NodeId id, int axis) const { return (from_columns_[id.index] >> axis & 1) != 0; }

  std::optional<AxisRule> claim(NodeId id) {
    const Node& node = graph_[id];
    if (looks_up(graph_, constant_, node)) {
      if (!is_float(node.type.dtype) || graph_.operand(node).shape()[0].offset() < team_.ranks) return std::nullopt;
      cuts_[id] = Cut::table;
      return AxisRule{{{0, 0}}};
    }
    if (!applies_weight(graph_, constant_, node) || is_complex(node.type.dtype)) return std::nullopt;
    const int axis = column_axis(node);
    const int64_t columns = node.shape()[axis].offset();
    // Adding up very wide results, such as logits, would move more than gathering them and their operand does.
    const bool shares_operand = node.op == Op::contract && comes_from_columns(node.operands[0], axis) &&
                                columns <= 2 * graph_.operand(node, 1).shape()[0].offset();
    if (shares_operand && !node.strict && !keeps_bits_) {
      cuts_[id] = Cut::depth;
      return AxisRule{{{0, axis}, {1, 0}}};
    }
    std::optional<AxisRule> rule = columns >= team_.ranks ? rule_for(graph_, node, axis) : std::nullopt;
    if (!rule) return std::nullopt;
    cuts_[id] = shares_operand ? Cut::operand_and_columns : Cut::columns;
    if (shares_operand) rule->links.push_back({0, axis});
    return rule;
  }

  /// Finds where shares must be cut for no rank to compute more than its own: between heads, groups of heads or blocks.
  void find_granules() {
    for (NodeId id{0}; id.index < graph_.size(); ++id.index) {
      const Node& node = graph_[id];
      for (int axis = 0; axis < node.type.rank() && (!demand_.whole[id.index] || constant_[id.index]); ++axis) {
        const std::optional<AxisRule> rule =
            (demand_.axes[id.index] >> axis & 1) != 0 ? rule_for(graph_, node, axis) : std::nullopt;
        if (!rule || !rule->step.constant()) continue;
        Granules granules = {rule->step.offset()};
        for (const Link& link : rule->links) {
          for (const int64_t granule : granules_[{node.operands[link.operand], link.axis}])
            granules.insert(rule->step.offset() * granule / std::gcd(granule, link.scale.constant().value_or(0)));
        }
        granules_[{id, axis}] = std::move(granules);
      }
    }
  }

  /// Shares in whole strips, if there are enough of those.
  std::vector<Share> strips_of(const Size& length) const {
    return shares_of(length, team_.ranks, length.offset() >= 4 * kStripWidth * team_.ranks ? kStripWidth : 1);
  }

  /// The weight's blocks are never cut. Heads are not either, while that leaves a share for each rank.
  std::vector<Share> depth_shares(const Node& node) {
    const Size& depth = graph_.operand(node, 1).shape()[0];
    int64_t granule = 1;
    for (const int64_t block : granules_[{node.operands[1], 0}]) granule = std::lcm(granule, block);
    const auto prefer = [&](int64_t other) {
      if (std::lcm(granule, other) * team_.ranks <= depth.offset()) granule = std::lcm(granule, other);
    };
    std::ranges::for_each(granules_[{node.operands[0], column_axis(node)}], prefer);
    if (depth.offset() >= 4 * std::lcm(granule, kGroupSize) * team_.ranks) prefer(kGroupSize);
    return shares_of(depth, team_.ranks, granule);
  }

  Value partial_sum(Pieces& pieces, NodeId id) {
    Node node = graph_[id];
    const Share share = depth_shares(node)[team_.rank];
    if (share.count == 0) return fill(pieces.graph(), Scalar::of(node.type.dtype, 0), node.shape());
    const std::vector<Value> operands = {pieces.get({node.operands[0], column_axis(node), share}),
                                         pieces.get({node.operands[1], 0, share})};
    pieces.graph().current_origin = node.origin;
    node.operands.clear();
    return emit(std::move(node), operands);
  }

  /// The rows that a lookup takes from this rank's share of the table, and zeros for the others.
  Value own_rows(Pieces& pieces, NodeId id) {
    const Node& node = graph_[id];
    const Size& count = graph_.operand(node).shape()[0];
    const Share share = strips_of(count)[team_.rank];
    const Value table = pieces.get({node.operands[0], 0, share});
    const Value ids = squeeze(slice(pieces.get({node.operands[1]}), -1, {0, 1}), -1);
    Graph& graph = pieces.graph();
    graph.current_origin = node.origin;
    // Taking from a list of the row numbers checks the ids, on every rank.
    const Value rows = take(iota(graph, {count}, 0), ids, 0) - size_value(graph, share.start);
    const Value is_own = (rows >= 0) & (rows < size_value(graph, share.count));
    return where(unsqueeze(is_own, -1), take(table, where(is_own, rows, 0), 0), 0);
  }

  const Blueprint& model_;
  const Graph& graph_;
  Team team_;
  std::vector<bool> constant_;
  bool keeps_bits_ = has_narrow_types(graph_);
  std::vector<uint32_t> from_columns_;
  std::map<NodeId, Cut> cuts_;
  Demand demand_;
  std::map<std::pair<NodeId, int>, Granules> granules_;
};

}  // namespace

Blueprint split_tensors(const Blueprint& model, const Team& team, const Workload&) {
  return TensorSplit(model, team).run();
}

}  // namespace tenon::dist

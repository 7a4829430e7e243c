#include "dist/stages.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <set>

#include "dist/splits.h"
#include "ir/state.h"
#include "ops/prepared.h"
#include "plan/schedule.h"
#include "support/display.h"
#include "support/error.h"

namespace tenon::dist {
namespace {

// Costs are in bytes read from memory. They are fixed, since every rank must make the same cuts.
constexpr double kFlopsPerByte = 6;
constexpr double kCostOfSending = 4;
constexpr int kLongestPrologue = 16;

/// The weight under views and conversions.
NodeId weight_under(const Graph& graph, NodeId id) {
  while (graph[id].is_view() || graph[id].is(Function::cast)) id = graph[id].operands[0];
  return id;
}

/// The cuts, as positions in `sums`, that make `count` stages of which the costliest is the cheapest. `sums` holds the
/// cost of all that lies before each place, and `tolls` that of the values which cross it.
std::vector<size_t> balance(const std::vector<double>& sums, const std::vector<double>& tolls, int count) {
  const size_t places = sums.size();
  std::vector<double> worst(places, std::numeric_limits<double>::infinity());
  worst[0] = 0;
  std::vector<std::vector<size_t>> previous(count, std::vector<size_t>(places));
  for (int stage = 0; stage < count; ++stage) {
    std::vector<double> next(places, std::numeric_limits<double>::infinity());
    for (size_t end = 1; end < places; ++end) {
      for (size_t start = end; start-- > 0;) {
        if (sums[end] - sums[start] >= next[end]) break;
        const double cost = std::max(worst[start], sums[end] - sums[start] + tolls[start] + tolls[end]);
        if (cost < next[end]) std::tie(next[end], previous[stage][end]) = std::pair(cost, start);
      }
    }
    worst = std::move(next);
  }
  std::vector<size_t> cuts(count + 1, places - 1);
  for (int stage = count; stage-- > 0;) cuts[stage] = previous[stage][cuts[stage + 1]];
  return cuts;
}

class StageFinder {
 public:
  StageFinder(const Graph& graph, const SymbolValues& sizes)
      : graph_(graph), sizes_(sizes), constant_(constant_nodes(graph)), users_(users_of(graph)) {
    for (const auto& [name, node] : graph.outputs()) {
      if (is_state(name)) next_values_[std::ranges::find(graph.inputs(), name, &Input::name)->node] = node;
    }
  }

  Stages run(int count) && {
    mark_staged();
    find_last_uses();
    find_tied_lookups();
    const std::vector<double> costs = running_costs();
    const std::vector<int32_t> places = places_to_cut();
    if (std::ssize(places) <= count) {
      fail("a pipeline of {} needs as many stages, but the model can be cut into only {}", counted(count, "rank"),
           places.size() - 1);
    }
    std::vector<double> sums;
    std::vector<double> tolls;
    const std::vector<double> crossing = sum_over_crossing([&](NodeId id) { return amount(bytes_of(graph_[id])); });
    for (const int32_t place : places) {
      sums.push_back(costs[place]);
      tolls.push_back(crossing[place] * kCostOfSending);
    }
    for (const size_t cut : balance(sums, tolls, count)) stages_.starts.push_back(places[cut]);
    return std::move(stages_);
  }

 private:
  double amount(const Size& size) const { return estimate(substitute(size, sizes_), 1); }
  bool is_staged(NodeId id) const { return stages_.is_staged[id.index]; }

  /// A state is staged if its next value is.
  void mark_staged() {
    const std::vector<bool> live = live_nodes(graph_);
    std::vector<bool>& staged = stages_.is_staged = std::vector<bool>(graph_.size());
    for (std::vector<bool> before; before != staged;) {
      before = staged;
      for (const auto& [state, next] : next_values_) staged[state.index] = is_staged(next);
      for (int32_t index = 0; index < graph_.size(); ++index) {
        const Node& node = graph_[{index}];
        if (!live[index] || constant_[index] || node.op == Op::input) continue;
        staged[index] = is_heavy(graph_, constant_, node) ||
                        std::ranges::any_of(node.operands, [&](NodeId id) { return is_staged(id); });
      }
    }
    while (tail_ < graph_.size() && !(staged[tail_] && binds_sizes(graph_, {tail_}))) ++tail_;
    std::fill(staged.begin() + tail_, staged.end(), false);
    for (const auto& [state, next] : next_values_) {
      if (is_staged(state)) staged_states_.insert(state);
      staged[state.index] = false;
    }
  }

  void find_last_uses() {
    for (const std::vector<NodeId>& users : users_) stages_.last_use.push_back(users.empty() ? 0 : users.back().index);
    for (const auto& [name, node] : graph_.outputs()) {
      if (!is_state(name)) stages_.last_use[node.index] = graph_.size();
    }
  }

  void find_tied_lookups() {
    std::map<NodeId, NodeId> products;
    for (NodeId id{tail_}; id.index-- > 0;) {
      const Node& node = graph_[id];
      if (!is_staged(id)) continue;
      if (applies_weight(graph_, constant_, node)) products[weight_under(graph_, node.operands[1])] = id;
      if (!looks_up(graph_, constant_, node) || is_staged(node.operands[1])) continue;
      if (const auto product = products.find(weight_under(graph_, node.operands[0])); product != products.end()) {
        stages_.tied_lookups[id] = product->second;
        stages_.is_staged[id.index] = false;
      }
    }
  }

  double flops_of(const Node& node) const {
    const double results = amount(product(node.shape()));
    if (node.op == Op::contract) return 2 * results * amount(graph_.operand(node).shape().back());
    if (node.is(Composite::conv))
      return 2 * results * amount(product(std::span(graph_.operand(node, 1).shape()).subspan(1)));
    if (node.is(Composite::attention)) return 4 * results * amount(graph_.operand(node, 1).shape().end()[-2]);
    return node.is_view() || node.op == Op::scatter ? 0 : results;
  }

  /// For each position, the cost of the staged nodes before it.
  std::vector<double> running_costs() const {
    std::vector<double> stored(graph_.size());
    std::vector<double> costs = {0};
    for (NodeId id{0}; id.index < graph_.size(); ++id.index) {
      const Node& node = graph_[id];
      double bytes = static_cast<double>(node.tensor.bytes());
      for (const NodeId operand : node.operands) bytes = std::max(bytes, stored[operand.index]);
      if (constant_[id.index]) stored[id.index] = bytes;
      const double cost = std::max(flops_of(node) / kFlopsPerByte, node.op == Op::gather ? 0 : bytes);
      costs.push_back(costs.back() + (is_staged(id) ? cost : 0));
    }
    return costs;
  }

  /// For each position, the sum of `measure` over the staged values that would cross a cut before it.
  std::vector<double> sum_over_crossing(const std::function<double(NodeId)>& measure) const {
    std::vector<double> sums(graph_.size() + 2);
    for (NodeId id{0}; id.index < tail_; ++id.index) {
      if (!is_staged(id) || stages_.last_use[id.index] <= id.index) continue;
      sums[id.index + 1] += measure(id);
      sums[stages_.last_use[id.index] + 1] -= measure(id);
    }
    std::partial_sum(sums.begin(), sums.end(), sums.begin());
    return sums;
  }

  /// Whether the value may yet be joined with what follows it, as a convolution is with batch norm.
  bool is_unfinished(NodeId id) const {
    const Node& node = graph_[id];
    if (node.control || is_complex(node.type.dtype)) return true;
    const auto starts_anew = [&](NodeId user) { return applies_weight(graph_, constant_, graph_[user]); };
    if (std::ranges::all_of(users_[id.index], starts_anew)) return false;
    const Node* source = &node;
    while (source->is_view()) source = &graph_.operand(*source);
    return source->op == Op::contract || source->is(Composite::conv) || source->is(Composite::softmax);
  }

  /// The first node that would share a kernel with the product: an RMS norm, or a conversion from bytes.
  NodeId prologue_of(NodeId product) const {
    NodeId id = graph_[product].operands[0];
    for (int steps = 0; steps < kLongestPrologue && is_staged(id); ++steps) {
      const Node& node = graph_[id];
      if (node.is(Composite::rms_norm) || (node.is(Function::cast) && size_of(graph_.operand(node).type.dtype) == 1))
        return id;
      const auto staged = [&](NodeId operand) { return is_staged(operand); };
      if ((node.op != Op::map && !node.is_view()) || std::ranges::count_if(node.operands, staged) != 1) break;
      id = *std::ranges::find_if(node.operands, staged);
    }
    return product;
  }

  /// With the start and the tail.
  std::vector<int32_t> places_to_cut() const {
    std::vector<double> obstacles = sum_over_crossing([&](NodeId id) { return is_unfinished(id) ? 1 : 0; });
    for (const NodeId state : staged_states_) {
      const std::vector<NodeId>& users = users_[state.index];
      if (users.empty()) continue;
      const auto [first, last] = std::minmax({users.front(), users.back(), next_values_.at(state)});
      std::fill(obstacles.begin() + first.index + 1, obstacles.begin() + last.index + 1, 1);
    }
    std::set<int32_t> places = {0, tail_};
    int32_t first_heavy = tail_;
    for (NodeId id{0}; id.index < tail_; ++id.index) {
      if (!is_staged(id) || !is_heavy(graph_, constant_, graph_[id])) continue;
      first_heavy = std::min(first_heavy, id.index);
      if (!applies_weight(graph_, constant_, graph_[id])) continue;
      if (const int32_t place = prologue_of(id).index; place > first_heavy && obstacles[place] == 0)
        places.insert(place);
    }
    return {places.begin(), places.end()};
  }

  const Graph& graph_;
  const SymbolValues& sizes_;
  std::vector<bool> constant_;
  std::vector<std::vector<NodeId>> users_;
  std::map<NodeId, NodeId> next_values_;
  std::set<NodeId> staged_states_;
  int32_t tail_ = 0;
  Stages stages_;
};

}  // namespace

int Stages::stage_of(NodeId id) const {
  return static_cast<int>(std::ranges::upper_bound(starts, id.index) - starts.begin()) - 1;
}

std::vector<NodeId> Stages::crossing(int stage) const {
  std::vector<NodeId> values;
  for (int32_t index = 0; index < starts[stage]; ++index) {
    if (is_staged[index] && last_use[index] >= starts[stage]) values.push_back({index});
  }
  return values;
}

bool binds_sizes(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (!node.control || node.op == Op::bind) return node.op == Op::bind;
  const auto is_own = [&](const Atom& atom) {
    return std::ranges::count(node.control->symbols, Size::symbol(atom.name)) > 0;
  };
  return node.control->symbols.size() > (node.op == Op::loop ? 1 : 0) ||
         std::ranges::any_of(results_of(graph, id),
                             [&](NodeId result) { return any_atom(product(graph[result].shape()), is_own); });
}

Stages find_stages(const Graph& graph, int count, const SymbolValues& sizes) {
  return StageFinder(graph, sizes).run(count);
}

}  // namespace tenon::dist

#include "plan/fuser.h"

#include <algorithm>
#include <utility>

#include "ir/external.h"
#include "ops/composite.h"
#include "ops/prepared.h"
#include "ops/tiled_products.h"
#include "plan/attention.h"
#include "plan/epilogue.h"
#include "plan/prologue.h"
#include "plan/rows.h"
#include "support/hash.h"

namespace tenon {
namespace {

// Bounds on one kernel, which keep the time to compile linear in the graph.
constexpr int kDeepestBody = 128;
constexpr size_t kLargestGroup = 512;
constexpr int kMostReductions = 6;
/// Each reshape of a transpose multiplies the coefficients of a position by a stride, which must not overflow.
constexpr int kMostShuffles = 2;
/// A concat of more parts is a kernel of its own, since every element of its reader would visit all the parts.
constexpr size_t kMostFusedParts = 16;
// Strict nodes come from a formula, which is meant to be one kernel. Its maps add no depth.
constexpr int kCostliestStrictGroup = 2048;
constexpr int kMostStrictReductions = 32;
/// The most that a mask, or anything else larger than its sources, may cost to compute again wherever it is read.
constexpr int kCheapToRepeat = 16;
/// The same for a value along one axis, which is small enough to store.
constexpr int kCheapTable = 6;
/// A longer reduction across rows is stored before another reduction, as then it has more tasks and reads in order. A
/// reduction along short rows would also leave most of its lanes empty.
constexpr int64_t kLongestNested = 48;
constexpr int64_t kLongestBeforeRows = 16;
constexpr int64_t kLargeTransposition = 1 << 15;
/// The most products that a sum waits for, to be fused with what follows it.
constexpr int kMostProductsPassed = 4;

/// One way in which a kernel reads a value.
struct Use {
  int group = 0;
  uint64_t path = 0;      ///< Stands for the views on the way. Equal paths read equal positions.
  bool repeated = false;  ///< An element may be read many times.
  bool staged = false;    ///< It is read a few times, as the prologue of a product or a transform.
  bool in_row = false;    ///< The reading stays in the row that the kernel is working on.
  int depth = 0;
  bool reshaped = false;                  ///< A reshape lies on the way, with no transpose nearer.
  int shuffles = 0;                       ///< The reshapes of transposes on the way.
  int64_t longest_reduction = INT64_MAX;  ///< Across rows, that may still join.
  bool attended = false;                  ///< It is read for attention's keys or values.
  bool any_order = false;                 ///< It is read as fast across rows as along them.
  int64_t heads = 1;  ///< The repeats that cost nothing, as those heads of attention share each reading.
};

bool is_generated(const Node& node) { return node.op == Op::fill || node.op == Op::size || node.op == Op::iota; }

/// Goes from the outputs back, and stores a value only where computing it inside its readers would repeat work.
class Fuser {
 public:
  Fuser(const Graph& graph, Fusion fusion)
      : graph_(graph),
        fusing_(fusion != Fusion::views_only),
        for_gpu_(fusion == Fusion::gpu),
        is_constant_(for_gpu_ ? constant_nodes(graph) : std::vector<bool>(graph.size())),
        live_(live_nodes(graph)),
        users_(users_of(graph)),
        stored_(graph.size()),
        in_epilogue_(graph.size()),
        anchor_of_(graph.size()),
        uses_(graph.size()) {}

  std::vector<Group> run() {
    for (const Output& output : graph_.outputs()) stored_[storage_of(graph_, output.node).index] = true;
    store_whole_operands();
    price_expansions();

    for (int32_t index = graph_.size(); index-- > 0;) {
      if (live_[index]) claim_epilogue({index});
    }
    is_cheap_prologue_ = cheap_prologues(graph_, users_, stored_);
    for (int32_t index = graph_.size(); index-- > 0;) place({index});
    for (Group& group : groups_) std::ranges::reverse(group.nodes);
    std::ranges::reverse(groups_);
    return std::move(groups_);
  }

 private:
  Generator generator_of(const Node& node) const {
    if (node.control) return Generator::control;
    if (node.op == Op::external) return Generator::interpreter;
    if (for_gpu_ && has_tiles(graph_, node)) return Generator::contraction;
    if (node.op != Op::call) return Generator::loops;
    if (node.is(Composite::packed_contract)) return Generator::contraction;
    if (node.is(Composite::quantized_contract)) return Generator::quantized;
    if (node.is(Composite::winograd_input) || node.is(Composite::winograd_output)) return Generator::winograd;
    return node.is(Composite::attention) && has_generator(graph_, node) ? Generator::attention : Generator::interpreter;
  }

  void store_whole_operands() {
    for (int32_t index = 0; index < graph_.size(); ++index) {
      const Node& node = graph_[{index}];
      if (!live_[index]) continue;
      if (node.op == Op::result || is_communication(node)) stored_[index] = true;
      for (size_t position = 0; needs_memory(node) && position < node.operands.size(); ++position)
        stored_[storage_of(graph_, node.operands[position]).index] = true;
      if (node.is(Composite::packed_contract)) {
        stored_[node.operands[1].index] = true;
        products_.push_back(index);
      }
      if (is_serial(node)) stored_[index] = true;
      if (hints_of(node.origin).preserve) preserve({index});
    }
  }

  /// Stores the node, or what it is a view of, if it is the result of its operation and not a step inside it.
  void preserve(NodeId id) {
    const auto is_alike = [&](NodeId other) { return graph_[other].origin == graph_[id].origin; };
    if (std::ranges::all_of(users_[id.index], is_alike)) return;
    while (graph_[id].is_view() && is_alike(graph_[id].operands[0])) id = graph_[id].operands[0];
    stored_[id.index] = true;
  }

  /// Finds the values that are made only of repeated or generated elements, and what an element of each costs.
  void price_expansions() {
    constexpr int kNotExpansion = kCheapToRepeat + 1;
    for (int32_t index = 0; index < graph_.size(); ++index) {
      const Node& node = graph_[{index}];
      int cost = cost_of(node);
      for (const NodeId operand : node.operands) cost += expansion_cost_[operand.index];
      if (node.op == Op::broadcast && cost >= kNotExpansion) cost = 1;
      if (!is_generated(node) && !node.is_view() && node.op != Op::map) cost = kNotExpansion;
      expansion_cost_.push_back(std::min(cost, kNotExpansion));
    }
  }

  bool is_cheap_expansion(NodeId id) const {
    const Shape& shape = graph_[id].shape();
    const bool is_table = graph_[id].op == Op::map && !graph_[id].strict &&
                          std::ranges::count(shape, 1) + 1 == shape.size() &&
                          std::ranges::any_of(uses_[id.index], &Use::repeated);
    return expansion_cost_[id.index] <= (is_table ? kCheapTable : kCheapToRepeat);
  }

  bool suits_prologue(NodeId id, const Use& use) const {
    // Padding before a product is there to be stored: it lets tiles read the rows where they lie.
    if (graph_[id].op == Op::pad) return groups_[use.group].generator == Generator::winograd;
    return is_cheap_prologue_[id.index];
  }

  /// Whether the node is one step from a value that is stored anyway, so that two readers can each take it.
  bool is_cheap_twice(NodeId id) const {
    const Node& node = graph_[id];
    const std::vector<Use>& uses = uses_[id.index];
    if (node.op != Op::map || node.strict || cost_of(node) > 1 || uses.size() > 2 || node.operands.size() != 2)
      return false;
    return users_[node.operands[0].index].size() > 1 && graph_.operand(node, 1).op == Op::broadcast &&
           std::ranges::none_of(uses, [](const Use& use) { return use.repeated || use.staged; });
  }

  /// Whether the node is a step from the codes or the scales of a cache to keys or values, which must not be a copy.
  bool unpacks_cache(NodeId id) const {
    const Node& node = graph_[id];
    const std::vector<Use>& uses = uses_[id.index];
    if (node.op != Op::map || uses.size() > 2 || !std::ranges::all_of(uses, &Use::attended)) return false;
    return node.is(Function::cast) || (!is_float(node.type.dtype) && std::ranges::none_of(uses, &Use::repeated));
  }

  /// Whether the node is a step from a weight in few bits to a GPU's product, which unpacks it in registers.
  bool unpacks_weight(NodeId id) const {
    const Node& node = graph_[id];
    const auto multiplies = [&](const Use& use) { return groups_[use.group].generator == Generator::contraction; };
    return is_constant_[id.index] && (node.op == Op::map || node.is_view()) &&
           std::ranges::all_of(uses_[id.index], multiplies);
  }

  /// The first node that is too far on to be fused with the sum `id`. Putting a sum off keeps its operands in memory,
  /// which for the gradient of weights would be all of a backward pass's.
  NodeId horizon(NodeId id) const {
    const auto next = std::ranges::upper_bound(products_, id.index);
    return {products_.end() - next > kMostProductsPassed ? next[kMostProductsPassed] : graph_.size()};
  }

  void claim_epilogue(NodeId id) {
    const Generator generator = generator_of(graph_[id]);
    if (generator == Generator::loops || generator >= Generator::interpreter || in_epilogue_[id.index]) return;
    if (fusing_) {
      for (const NodeId stage : joined_stages(graph_, users_, id)) in_epilogue_[stage.index] = true;
    }
    const std::vector<NodeId> run =
        fusing_ ? find_epilogue(graph_, users_, id, horizon(id), stored_, in_epilogue_) : std::vector{id};
    for (const NodeId member : run) in_epilogue_[member.index] = true;
    for (const NodeId member : joined_sibling(graph_, users_, run, stored_, in_epilogue_))
      in_epilogue_[member.index] = true;
    stored_[run.back().index] = true;
    anchor_of_[run.back().index] = id;
  }

  bool fits(const Node& node, const Use& use) const {
    if (node.op == Op::transpose && use.reshaped && use.shuffles >= kMostShuffles) return false;
    if (node.op == Op::concat && node.operands.size() > kMostFusedParts && !use.staged) return false;
    if (use.depth >= kDeepestBody) return false;
    return node.strict ? map_costs_[use.group] < kCostliestStrictGroup
                       : groups_[use.group].nodes.size() < kLargestGroup;
  }

  /// Whether a large transposition would share a loop with an input in another order, as the gradient of filters does
  /// in an optimiser. Such a loop gathers, and a copy that turns blocks in registers is several times as fast.
  bool meets_other_order(NodeId id) const {
    const Size count = product(graph_[id].shape());
    if (for_gpu_ || at_most(kLargeTransposition, count) != Truth::yes) return false;
    const auto is_whole_input = [&](NodeId operand) {
      return graph_[operand].op == Op::input && product(graph_[operand].shape()) == count;
    };
    return std::ranges::any_of(uses_[id.index], [&](const Use& use) {
      const Group& group = groups_[use.group];
      return group.generator == Generator::loops && std::ranges::any_of(group.nodes, [&](NodeId member) {
               return graph_[member].op == Op::map && std::ranges::any_of(graph_[member].operands, is_whole_input);
             });
    });
  }

  bool can_inline(NodeId id) const {
    const Node& node = graph_[id];
    const std::vector<Use>& uses = uses_[id.index];
    if (stored_[id.index] || generator_of(node) == Generator::interpreter) return false;
    if (in_epilogue_[id.index] || is_generated(node)) return true;
    if (!std::ranges::all_of(uses, [&](const Use& use) { return fits(node, use); })) return false;
    if (fusing_ && (is_cheap_expansion(id) || is_cheap_twice(id))) return true;
    if (fusing_ && (unpacks_cache(id) || unpacks_weight(id))) return true;
    if (node.is_view()) {
      // Reading across rows is slow, so it is done only once.
      const bool crosses_rows = node.op == Op::transpose && node.integers.back() != node.type.rank() - 1;
      const auto reads_again = [&](const Use& use) {
        const Node& anchor = graph_[groups_[use.group].anchor];
        const bool any_order =
            use.any_order || (!for_gpu_ && reads_columns(graph_, anchor) && anchor.operands[0] == id);
        return (use.repeated || use.staged) && !any_order;
      };
      return !crosses_rows || (std::ranges::none_of(uses, reads_again) && !meets_other_order(id));
    }
    if (!fusing_ || uses.size() > 1 || uses[0].repeated) return false;
    if (uses[0].staged && !suits_prologue(id, uses[0])) return false;
    if (node.op != Op::reduce && node.op != Op::contract) return true;
    if (!(groups_[uses[0].group].results[0] < horizon(id))) return false;
    if (node.op == Op::reduce && !node.strict && !is_row_reduction(node) &&
        at_most(graph_.operand(node).shape()[node.axis()], uses[0].longest_reduction) != Truth::yes)
      return false;
    const bool has_a_place =
        is_row_reduction(node) ? uses[0].in_row : groups_[uses[0].group].generator == Generator::loops;
    return has_a_place && reductions_[uses[0].group] < (node.strict ? kMostStrictReductions : kMostReductions);
  }

  void open_group(NodeId id) {
    const NodeId anchor = anchor_of_[id.index].valid() ? anchor_of_[id.index] : id;
    const Node& node = graph_[anchor];
    const Generator generator = generator_of(node);
    const bool by_rows = generator == Generator::loops && !is_serial(node);
    uses_[id.index] = {{.group = static_cast<int>(groups_.size()), .in_row = by_rows}};
    add_group({generator, {}, {id}, anchor});
  }

  void add_group(Group group) {
    groups_.push_back(std::move(group));
    reductions_.push_back(0);
    map_costs_.push_back(0);
  }

  void place(NodeId id) {
    const Node& node = graph_[id];
    if (node.control && live_[id.index]) return add_group(control_group(graph_, id));
    if (node.op == Op::input || node.op == Op::result || is_weight(graph_, id) ||
        (uses_[id.index].empty() && !stored_[id.index]))
      return;
    if (!can_inline(id)) open_group(id);
    for (const Use& use : std::exchange(uses_[id.index], {})) {
      std::vector<NodeId>& nodes = groups_[use.group].nodes;
      if (nodes.empty() || nodes.back() != id) nodes.push_back(id);
      if (node.op == Op::reduce || node.op == Op::contract) ++reductions_[use.group];
      if (node.op == Op::map) map_costs_[use.group] += cost_of(node);
      for (size_t position = 0; position < node.operands.size(); ++position) {
        record(node.operands[position], operand_use(id, position, use));
      }
    }
  }

  Use operand_use(NodeId id, size_t position, Use use) const {
    const Node& node = graph_[id];
    // Such a product computes each row of its operand whole, with any reductions along it.
    if (node.is(Composite::quantized_contract)) return {.group = use.group, .path = 1, .in_row = true};
    if (!node.strict || node.op != Op::map) ++use.depth;
    if (node.op == Op::reduce)
      use.longest_reduction =
          std::min(use.longest_reduction, is_row_reduction(node) ? kLongestBeforeRows : kLongestNested);
    if (node.op == Op::reshape) use.reshaped = true;
    if (node.op == Op::transpose && std::exchange(use.reshaped, false)) ++use.shuffles;
    use.in_row = use.in_row && keeps_rows(graph_, node, position);
    const bool once_a_row = use.in_row && graph_.operand(node, position).shape().back() == 1;
    if (once_a_row || is_row_reduction(node)) {
      use.path = 0;
    } else if (node.op != Op::map && node.op != Op::check && !(node.op == Op::gather && position > 0)) {
      // An epilogue's reshapes leave each element where it was.
      if (!in_epilogue_[id.index] || node.op != Op::reshape)
        use.path = hash_combine(hash_combine(use.path, id.index), position);
      const bool is_shared = node.op == Op::broadcast && use.heads > 1 &&
                             product(node.shape()) == product(graph_.operand(node).shape()) * use.heads;
      if (is_shared) use.heads = 1;
      use.repeated |= !is_shared && (repeats_operand(node, position) || reads_columns(graph_, node));
      if (for_gpu_ && generator_of(node) == Generator::contraction) {
        // Each of a GPU's many narrow tiles would compute a prologue again.
        use.repeated = true;
        use.any_order = position == 1;
      }
      if (node.is(Composite::attention) && (position == 1 || position == 2)) {
        use.attended = true;
        use.heads = shared_heads(graph_, node);
      }
      use.staged |= node.is(Composite::packed_contract) || node.is(Composite::winograd_input);
    }
    return use;
  }

  void record(NodeId id, const Use& use) {
    if (stored_[id.index] || graph_[id].op == Op::input) return;
    std::vector<Use>& uses = uses_[id.index];
    // A value with very many readers is not searched to the end: a use recorded twice only makes it more likely stored.
    for (size_t back = 1; back <= std::min<size_t>(uses.size(), 16); ++back) {
      Use& known = uses[uses.size() - back];
      if (known.group != use.group || known.path != use.path) continue;
      known.repeated |= use.repeated;
      known.staged |= use.staged;
      known.in_row &= use.in_row;
      known.depth = std::max(known.depth, use.depth);
      return;
    }
    uses.push_back(use);
  }

  const Graph& graph_;
  bool fusing_;
  bool for_gpu_;
  std::vector<bool> is_constant_;
  std::vector<bool> live_;
  std::vector<std::vector<NodeId>> users_;
  std::vector<bool> stored_;
  std::vector<bool> in_epilogue_;
  std::vector<NodeId> anchor_of_;
  std::vector<int32_t> products_;
  std::vector<int> expansion_cost_;
  std::vector<bool> is_cheap_prologue_;
  std::vector<std::vector<Use>> uses_;
  std::vector<Group> groups_;
  std::vector<int> reductions_;
  std::vector<int> map_costs_;
};

}  // namespace

bool is_serial(const Node& node) { return node.op == Op::scan || node.op == Op::scatter || node.op == Op::sort; }

bool needs_memory(const Node& node) { return node.control || is_communication(node); }

Group control_group(const Graph& graph, NodeId id) { return {Generator::control, {id}, results_of(graph, id), id}; }

std::vector<Group> kernel_groups(const Graph& graph, Fusion fusion) { return Fuser(graph, fusion).run(); }

}  // namespace tenon

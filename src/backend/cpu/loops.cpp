// The loop generator.
#include <algorithm>
#include <bit>

#include "backend/cpu/generators.h"
#include "kernel/body.h"
#include "plan/rows.h"

namespace tenon::cpu {
namespace {

using namespace kernel;

/// About how many elements one task handles: enough to hide the cost of handing it out.
constexpr int64_t kTaskElements = 4096;
/// A value that several passes read is kept in scratch memory if an element costs at least this much.
constexpr int kWorthKeeping = 8;

/// The nodes that get a pass over the row before the last pass, in order: reductions, and values worth keeping.
std::vector<NodeId> early_passes(const Graph& graph) {
  // Each bit stands for one pass that needs the node.
  std::vector<uint64_t> passes(graph.size());
  std::vector<bool> in_row(graph.size(), true);
  std::vector<bool> shared(graph.size());
  uint64_t newest = passes[graph.outputs()[0].node.index] = 1;
  for (const bool marking : {false, true}) {
    for (int32_t index = graph.size(); index-- > 0;) {
      const Node& node = graph[{index}];
      if (is_row_reduction(node) && !marking) passes[index] = newest = std::rotl(newest, 1);
      for (size_t position = 0; position < node.operands.size(); ++position) {
        const int32_t operand = node.operands[position].index;
        if (!is_row_reduction(graph[{operand}])) passes[operand] |= passes[index];
        in_row[operand] = in_row[operand] && in_row[index] && keeps_rows(graph, node, position);
        if (marking && passes[operand] != passes[index]) shared[operand] = true;
      }
    }
  }
  std::vector<NodeId> early;
  std::vector<int> costs(graph.size());
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    int cost = cost_of(node);
    for (const NodeId operand : node.operands) cost = std::min(cost + costs[operand.index], kWorthKeeping);
    const bool is_row = node.type.rank() > 0 && node.shape().back() != 1;
    if (is_row_reduction(node) || (is_row && shared[index] && in_row[index] && cost >= kWorthKeeping)) {
      early.push_back({index});
    } else if (is_row) {
      costs[index] = cost;
    }
  }
  return early;
}

/// Walks the result by rows, where a row is its axes from `split` on.
class LoopGenerator {
 public:
  LoopGenerator(const Unit& unit, const Target& target, const std::vector<NodeId>& early, int split)
      : k_(unit),
        graph_(unit.graph),
        early_(early),
        lanes_(target.lanes()),
        outer_(graph_[unit.anchor].shape().begin(), graph_[unit.anchor].shape().begin() + split),
        inner_(graph_[unit.anchor].shape().begin() + split, graph_[unit.anchor].shape().end()) {}

  Kernel run() {
    const Size rows = product(outer_);
    const Size length = product(inner_);
    const Size pieces = early_.empty() ? ceil_div(length, kTaskElements) : 1;
    const Size rows_per_task = max(floor_div(kTaskElements, max(work_per_row(), 1)), 1);
    const Size task = k_.tasks(ceil_div(rows, rows_per_task) * pieces);
    const Span own_rows =
        piece_of(rows, rows_per_task, k_.index(k_.value(floor_div(task, pieces)), ceil_div(rows, rows_per_task)));
    const Span span =
        pieces == 1 ? Span{length} : piece_of(length, kTaskElements, k_.index(k_.value(mod(task, pieces)), pieces));

    k_.for_each(own_rows.length, [&](const Size& step) {
      row_ = unflatten(k_.index(k_.value(own_rows.start + step), rows), outer_);
      for (const NodeId id : early_) supplied_[id] = is_row_reduction(graph_[id]) ? reduce(graph_[id]) : keep(id);
      for_vectors(k_, span, length == 1 ? 1 : lanes_, [&](const Lanes& at) {
        Position position = row_;
        for (Size& coordinate : unflatten(at.position, inner_)) position.push_back(std::move(coordinate));
        Body(k_, graph_, at, supplied_).store_result(position);
      });
    });
    return k_.finish();
  }

 private:
  Size work_per_row() const {
    Size work = product(inner_);
    for (const NodeId id : early_) {
      if (is_row_reduction(graph_[id])) work = max(work, graph_.operand(graph_[id]).shape().back());
    }
    return work;
  }

  Reg read(NodeId id, const Lanes& at) {
    Position position = row_;
    position.push_back(at.position);
    return Body(k_, graph_, at, supplied_).evaluate(id, position);
  }

  Supplier reduce(const Node& node) {
    const Size& length = graph_.operand(node).shape().back();
    const auto element = [&](const Lanes& at) { return read(node.operands[0], at); };
    Reg total;
    if (node.strict) {
      const Regs identity = {k_.constant(identity_of(node.function, node.type.dtype))};
      total = fold_vectors(k_, {length}, 1, identity, [&](const Lanes& at, const Regs& so_far) {
        return Regs{k_.apply(node.function, {so_far[0], element(at)})};
      })[0];
    } else {
      total = reduce_row(k_, node.function, node.type.dtype, length, lanes_, element);
    }
    return [total](const Access&, const Position&) { return total; };
  }

  Supplier keep(NodeId id) {
    const Type& type = graph_[id].type;
    const Reg kept = k_.scratch(type.dtype, round_up(type.shape.back(), lanes_));
    for_vectors(k_, {type.shape.back()}, lanes_, [&](const Lanes& at) {
      const Reg value = k_.splat(read(id, at), lanes_);
      k_.store(k_.advance(kept, at.position), value);
    });
    return [kept](const Access& access, const Position& position) { return access.load(kept, position.back()); };
  }

  Builder k_;
  const Graph& graph_;
  const std::vector<NodeId>& early_;
  int lanes_;
  Shape outer_;
  Shape inner_;
  Position row_;
  Supplied supplied_;
};

/// Whether the kernel works out positions lane by lane.
bool is_scattered(const Kernel& kernel) {
  return std::ranges::any_of(kernel.instructions, [](const Instruction& instruction) {
    return instruction.opcode == Opcode::gather ||
           (instruction.opcode == Opcode::lane_numbers && instruction.type.element == DType::i64);
  });
}

}  // namespace

Kernel generate_loops(const Unit& unit, const Target& target) {
  const Shape& shape = unit.graph[unit.anchor].shape();
  const std::vector<NodeId> early = early_passes(unit.graph);
  int last = std::max(static_cast<int>(shape.size()) - 1, 0);
  if (!early.empty()) return LoopGenerator(unit, target, early, last).run();

  // Short or ragged rows are joined, as long as that leaves every access a run or a broadcast.
  while (last > 0 && shape[last] == 1) --last;
  const bool long_rows =
      shape.empty() || (mod(shape[last], target.lanes()) == 0 && at_most(64, shape[last]) == Truth::yes);
  for (int split = 0; split < last && !long_rows; ++split) {
    Kernel kernel = LoopGenerator(unit, target, early, split).run();
    if (!is_scattered(kernel)) return kernel;
  }
  return LoopGenerator(unit, target, early, last).run();
}

}  // namespace tenon::cpu

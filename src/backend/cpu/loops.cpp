// The loop generator.
#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "backend/cpu/generators.h"
#include "backend/cpu/ordered_rows.h"
#include "kernel/body.h"
#include "plan/rows.h"

namespace tenon::cpu {
namespace {

using namespace kernel;

/// About how many elements one task handles: enough to hide the cost of handing it out.
constexpr int64_t kTaskElements = 4096;
/// Rows this short, such as the colours of a pixel, go faster one element at a time than under a mask.
constexpr int64_t kLongestScalarRow = 3;
/// A value that several passes read is kept in scratch memory if an element costs at least this much.
constexpr int kWorthKeeping = 8;

/// The most rows in a block that a window slides along.
constexpr int64_t kSlidingRows = 16;
/// The rows that are summed together, which share the loads of a filter's weights and of its overlapping windows.
constexpr int64_t kGroupRows = 4;
/// A reduction of more terms than this is no window, and reads from far apart.
constexpr int64_t kMostTaps = 25;
/// The vectors that go side by side down the columns of a long reduction, to read several lines at each place.
constexpr int kColumnVectors = 4;

bool has_node(const Graph& graph, const std::function<bool(const Node&)>& test) {
  for (int32_t index = 0; index < graph.size(); ++index) {
    if (test(graph[{index}])) return true;
  }
  return false;
}

bool has_window(const Graph& graph) {
  return has_node(graph, [](const Node& node) { return node.op == Op::window; });
}

/// The terms of the reductions across rows behind each element, if they are taken one inside another.
Size terms_across_rows(const Graph& graph) {
  std::vector<Size> terms;
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    Size most = 1;
    for (const NodeId operand : node.operands) {
      if (estimate(terms[operand.index]) > estimate(most)) most = terms[operand.index];
    }
    const bool sums = node.op == Op::reduce && !is_row_reduction(node) && estimate(most) < INT32_MAX;
    terms.push_back(sums ? most * min(graph.operand(node).shape()[node.axis()], kTaskElements) : most);
  }
  return terms[graph.outputs()[0].node.index];
}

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

/// Walks the result by rows, where a row is its axes from `split` on. Each pass covers a block of rows before the next
/// begins. A block is one row, unless a sum in order needs a row for each lane, or a window slides from row to row.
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
    const bool in_order = std::ranges::any_of(early_, [&](NodeId id) { return needs_order(graph_[id]); });
    slides_ = !in_order && inner_.size() == 1 && !outer_.empty() && outer_.back() != 1 &&
              at_most(inner_[0], kTaskElements) == Truth::yes && has_window(graph_);
    if (slides_) {
      slide();
    } else {
      walk(in_order);
    }
    return k_.finish();
  }

 private:
  void walk(bool in_order) {
    const Size rows = product(outer_);
    const Size length = product(inner_);
    int lanes = at_most(length, kLongestScalarRow) == Truth::yes ? 1 : lanes_;
    int64_t piece = kTaskElements;
    Size work = work_per_row();
    if (const Size terms = terms_across_rows(graph_); early_.empty() && estimate(terms) > kMostTaps) {
      while (lanes < kColumnVectors * lanes_ && mod(length, 2 * lanes) == 0 && lanes > 1) lanes *= 2;
      piece = kColumnVectors * kLogicalLanes;
      work = min(work, piece) * min(terms, kTaskElements);
    }
    const Size pieces = early_.empty() ? ceil_div(length, piece) : 1;
    Size rows_per_task = max(floor_div(kTaskElements, max(work, 1)), 1);
    if (in_order) {
      // Where rows are few, a share for each thread matters more than full lanes.
      rows_per_task = max(rows_per_task, min(ceil_div(rows, thread_count()), lanes_));
      block_height_ = min(min(rows_per_task, max(rows, 1)), lanes_);
    }
    const Size task = k_.tasks(ceil_div(rows, rows_per_task) * pieces);
    const Span own_rows =
        piece_of(rows, rows_per_task, k_.index(k_.value(floor_div(task, pieces)), ceil_div(rows, rows_per_task)));
    const Span span =
        pieces == 1 ? Span{length} : piece_of(length, piece, k_.index(k_.value(mod(task, pieces)), pieces));

    k_.for_each(ceil_div(own_rows.length, block_height_), [&](const Size& step) {
      const Span block = piece_of(own_rows.length, block_height_, step);
      block_ = {rows, own_rows.start + block.start, block.length};
      run_early_passes();
      for_rows([&] { store_row(span, lanes); });
    });
  }

  /// Takes blocks of rows that are neighbours in a line of an image.
  void slide() {
    const Shape lines(outer_.begin(), outer_.end() - 1);
    const Size& width = outer_.back();
    const Size segments = max(ceil_div(width, kSlidingRows), 1);
    block_height_ = ceil_div(width, segments);
    const Size blocks = product(lines) * segments;
    const Size per_task = max(floor_div(kTaskElements, max(block_height_ * work_per_row(), 1)), 1);
    const Span own = piece_of(blocks, per_task, k_.tasks(ceil_div(blocks, per_task)));
    k_.for_each(own.length, [&](const Size& step) {
      const Size block = k_.index(k_.value(own.start + step), blocks);
      line_ = unflatten(k_.index(k_.value(floor_div(block, segments)), product(lines)), lines);
      block_ = piece_of(width, block_height_, k_.index(k_.value(mod(block, segments)), segments));
      run_early_passes();
      if (!early_.empty()) return for_rows([&] { store_row({inner_[0]}, lanes_); });
      for_block(graph_.outputs()[0].node, [&](const Lanes& at) { store(at, at.position); });
    });
  }

  /// Gives what an early pass found for the row with this number in the block.
  using PassResult = std::function<Supplier(const Size&)>;

  Size work_per_row() const {
    Size work = product(inner_);
    for (const NodeId id : early_) {
      if (is_row_reduction(graph_[id])) work = max(work, graph_.operand(graph_[id]).shape().back());
    }
    return work;
  }

  void open_row(const Size& number) { open_row(number, k_.index(k_.value(block_.start + number), block_.extent)); }

  void open_row(const Size& number, const Size& row) {
    number_ = number;
    row_ = slides_ ? line_ : unflatten(row, outer_);
    if (slides_) row_.push_back(row);
    for (const auto& [id, result] : passes_) supplied_[id] = result(number);
  }

  void for_rows(const std::function<void()>& body) {
    k_.for_each(block_.length, [&](const Size& number) {
      open_row(number);
      body();
    });
  }

  /// Emits `body`, which computes `id`, for each vector of each row of the block.
  void for_block(NodeId id, const std::function<void(const Lanes&)>& body) {
    const Size& length = graph_[id].shape().back();
    if (!slides_ || !has_node(graph_, [&](const Node& node) { return is_filter(graph_, node); }))
      return for_rows([&] { for_vectors(k_, {length}, lanes_, body); });
    const Size groups = floor_div(block_.length, kGroupRows);
    k_.for_each(groups, [&](const Size& group) { for_group(id, group * kGroupRows, kGroupRows, body); });
    const Size rest = block_.length - groups * kGroupRows;
    if (rest.constant() > 0) return for_group(id, groups * kGroupRows, rest.offset(), body);
    k_.for_each(rest, [&](const Size& number) { for_group(id, groups * kGroupRows + number, 1, body); });
  }

  /// The same for `count` rows from the block's row `first`, which share each vector of a filter's weights.
  void for_group(NodeId id, const Size& first, int64_t count, const std::function<void(const Lanes&)>& body) {
    const Size start = k_.index(k_.value(block_.start + first), max(block_.extent - count + 1, 1));
    for_vectors(k_, {graph_[id].shape().back()}, lanes_, [&](const Lanes& at) {
      std::vector<Position> positions(count, line_);
      for (int64_t row = 0; row < count; ++row) positions[row].insert(positions[row].end(), {start + row, at.position});
      open_row(first, start);
      group_.emplace(k_, graph_, at, supplied_).sum_filters(id, positions);
      for (int64_t row = 0; row < count; ++row) {
        open_row(first + row, start + row);
        body(at);
      }
      group_.reset();
    });
  }

  Body body_at(const Lanes& at) { return group_ ? group_->with(supplied_) : Body(k_, graph_, at, supplied_); }

  void store(const Lanes& at, const Size& column) {
    Position position = row_;
    for (Size& coordinate : unflatten(column, inner_)) position.push_back(std::move(coordinate));
    body_at(at).store_result(position);
  }

  void store_row(const Span& span, int lanes) {
    if (span.length == span.extent && inner_.size() == 1 && early_.empty())
      return for_row_vectors(k_, graph_, graph_.outputs()[0].node, lanes,
                             [&](const Lanes& at, const Size& column) { store(at, column); });
    for_vectors(k_, span, lanes, [&](const Lanes& at) { store(at, at.position); });
  }

  Reg read(NodeId id, const Lanes& at) {
    Position position = row_;
    position.push_back(at.position);
    return body_at(at).evaluate(id, position);
  }

  /// Memory would lie idle while a block is combined, so this asks for the block's results and the next block's inputs.
  void fetch_ahead(const Shape& shape, const Lanes& at) {
    Position position = row_;
    position.push_back(at.position);
    const Size offset = flatten(position, shape);
    if (graph_[graph_.outputs()[0].node].shape() == shape) k_.prefetch(k_.advance(k_.result(), offset));
    for (size_t input = 0; input < graph_.inputs().size(); ++input) {
      if (graph_[graph_.inputs()[input].node].shape() != shape) continue;
      k_.prefetch(k_.advance(k_.buffer(input), offset + block_height_ * shape.back()));
    }
  }

  static Supplier everywhere(Reg value) {
    return [value](const Access&, const Position&) { return value; };
  }

  void run_early_passes() {
    for (size_t next = 0; next < early_.size(); ++next) {
      const NodeId id = early_[next];
      if (is_row_reduction(graph_[id])) {
        passes_[id] = reduce(graph_[id], [&](const Lanes& at) { return read(graph_[id].operands[0], at); });
        continue;
      }
      const Type& type = graph_[id].type;
      const Size stride = round_up(type.shape.back(), lanes_);
      const Reg kept = k_.scratch(type.dtype, stride * block_height_);
      const RowReader keep = [&](const Lanes& at) {
        const Reg value = k_.splat(read(id, at), at.count);
        k_.store(k_.advance(kept, number_ * stride + at.position), value);
        return value;
      };
      // A value that is reduced straight away is kept in the same pass.
      if (!slides_ && next + 1 < early_.size() && is_row_reduction(graph_[early_[next + 1]]) &&
          graph_[early_[next + 1]].operands[0] == id) {
        const NodeId reduction = early_[++next];
        passes_[reduction] = reduce(graph_[reduction], keep);
      } else {
        for_block(id, keep);
      }
      passes_[id] = [this, kept, stride](const Size& number) -> Supplier {
        const Reg row = k_.advance(kept, number * stride);
        return [row](const Access& access, const Position& position) { return access.load(row, position.back()); };
      };
    }
  }

  PassResult reduce(const Node& node, const RowReader& element) {
    const Size& length = graph_.operand(node).shape().back();
    const auto by_itself = [&] {
      const Reg total = reduce_row(k_, node.function, node.type.dtype, length, lanes_, element);
      return node.strict && is_float(node.type.dtype) ? with_first_zero(k_, total, length, element) : total;
    };
    if (!needs_order(node) && block_.length == 1) {
      open_row(0);
      return [total = by_itself()](const Size&) { return everywhere(total); };
    }
    const Reg totals = k_.scratch(node.type.dtype, max(block_height_, lanes_));
    if (needs_order(node)) {
      const auto open = [&](const Size& number) { open_row(number); };
      const bool is_first = !std::exchange(fetches_ahead_, true);
      const RowReader fetching = [&](const Lanes& at) {
        if (is_first && !at.mask.valid()) fetch_ahead(graph_.operand(node).shape(), at);
        return element(at);
      };
      k_.store(totals, reduce_in_order(k_, node, {block_.length, length, lanes_, open, fetching}));
    } else {
      for_rows([&] { k_.store(k_.advance(totals, number_), by_itself()); });
    }
    return [this, totals](const Size& number) { return everywhere(k_.load(k_.advance(totals, number), 1)); };
  }

  Builder k_;
  const Graph& graph_;
  const std::vector<NodeId>& early_;
  int lanes_;
  Shape outer_;
  Shape inner_;
  Size block_height_ = 1;
  bool slides_ = false;
  Position line_;  ///< Where a block lies that slides.
  Span block_;
  bool fetches_ahead_ = false;  ///< Whether a pass does so already.
  std::map<NodeId, PassResult> passes_;
  // The row at hand: its number in the block, its position, and what the passes so far found for it.
  Size number_;
  Position row_;
  Supplied supplied_;
  std::optional<Body> group_;  ///< Has the filters' sums for the row and its neighbours.
};

/// Whether the kernel works out positions lane by lane.
bool is_scattered(const Kernel& kernel) {
  return std::ranges::any_of(kernel.instructions, [](const Instruction& instruction) {
    return instruction.opcode == Opcode::gather ||
           (instruction.opcode == Opcode::lane_numbers && instruction.type.element == DType::i64);
  });
}

bool has_gathers(const Kernel& kernel) {
  return std::ranges::count(kernel.instructions, Opcode::gather, &Instruction::opcode) > 0;
}

/// The kernel that reads runs along another axis than `last`, if there is such an axis.
std::optional<Kernel> transposing_kernel(const Unit& unit, const Target& target, int last) {
  const Shape& shape = unit.graph[unit.anchor].shape();
  for (int axis = last; axis-- > 0;) {
    if (at_most(shape[axis], kLongestScalarRow) == Truth::yes) continue;
    Kernel kernel = generate_transposing(unit, target, axis, last);
    if (!has_gathers(kernel)) return kernel;
  }
  return std::nullopt;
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
      shape.empty() || (mod(shape[last], target.lanes()) == 0 && at_most(32, shape[last]) == Truth::yes);
  const bool slides = has_window(unit.graph) && !shape.empty() && at_most(target.lanes(), shape[last]) == Truth::yes;
  for (int split = 0; split < last && !long_rows && !slides; ++split) {
    Kernel kernel = LoopGenerator(unit, target, early, split).run();
    if (!is_scattered(kernel)) return kernel;
  }
  Kernel kernel = LoopGenerator(unit, target, early, last).run();
  const auto moves_last_axis = [](const Node& node) {
    return node.op == Op::transpose && node.integers.back() != node.type.rank() - 1;
  };
  if (last == 0 || !has_node(unit.graph, moves_last_axis)) return kernel;
  if (!has_gathers(kernel) && at_most(shape[last], kLongestScalarRow) != Truth::yes) return kernel;
  return transposing_kernel(unit, target, last).value_or(std::move(kernel));
}

}  // namespace tenon::cpu

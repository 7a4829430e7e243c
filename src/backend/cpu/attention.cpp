// The attention generator. A task is some queries of the heads that share keys. It takes the keys a block at a time,
// with keys along the lanes so that masks are read in runs, and keeps for each query the greatest score so far, the sum
// of the weights and the weighted sum of the values. A hidden key changes none of those, so it can be left out.

#include <limits>
#include <set>
#include <span>

#include <functional>
#include "backend/cpu/attention_work.h"
#include "backend/cpu/generators.h"
#include "backend/cpu/tile.h"
#include "kernel/epilogue.h"
#include "kernel/key_range.h"
#include "plan/rows.h"

namespace tenon::cpu {
namespace {

using namespace kernel;

constexpr int64_t kMostRows = 384;
/// Up to this many tiles, reading the values for each is faster than staging them. They fit one group of rows.
constexpr int64_t kMostDirectTiles = 6;
/// The most that a key may cost to compute where it is read directly, as its code is then repeated for each lane.
constexpr int kCostliestDirectKey = 64;
/// The vectors of scores and of weights that go side by side, as one alone is a chain that leaves the processor idle.
constexpr int kScoreVectors = 2;
constexpr int kWeightVectors = 4;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

int cost_behind(const Graph& graph, NodeId id) {
  int cost = 0;
  for (std::set<NodeId> waiting = {id}; !waiting.empty();) {
    const Node& node = graph[waiting.extract(std::prev(waiting.end())).value()];
    waiting.insert(node.operands.begin(), node.operands.end());
    cost += cost_of(node);
  }
  return cost;
}

class AttentionGenerator {
 public:
  AttentionGenerator(const Unit& unit, const Target& target)
      : k_(unit), unit_(unit), work_(k_, unit, target), key_ranges_(unit), lanes_(target.lanes()) {
    work_.seen = [this](const Size& tile) { return seen(tile); };
  }

  Kernel run() {
    Shape grid(work_.node.shape().begin(), work_.node.shape().end() - 2);
    if (work_.heads > 1) grid.back() = floor_div(grid.back(), work_.heads);
    const Size& rows = work_.rows;
    const int64_t tile = direct_tile_rows(work_);
    const Size is_direct = has_few_rows(tile);
    // The tiles of one task share its keys, which is worth less than work for an idle thread.
    const Size is_spread = min(max(thread_count() - product(grid), 0), 1);
    const Size direct_rows = tile * (kMostDirectTiles - is_spread * (kMostDirectTiles - 1));
    const Size staged_rows = rows_per_task(rows, kMostRows, product(grid));
    grid.push_back(is_direct * ceil_div(rows, direct_rows) + (1 - is_direct) * ceil_div(rows, staged_rows));
    reserve_scratch(is_direct == 0 ? staged_rows : max(staged_rows, kRowGroup));
    for_each_task(k_, unit_, grid, lanes_, [&](const Position& task) {
      work_.batch = {task.begin(), task.end() - 1};
      // Under a causal mask the last queries take longest, so they go first.
      const Size piece = k_.index(k_.value(grid.back() - 1 - task.back()), grid.back());
      k_.for_each(is_direct,
                  [&](const Size& once) { attend(direct_products(work_), piece_of(rows, direct_rows, piece + once)); });
      k_.for_each(1 - is_direct,
                  [&](const Size& once) { attend(staged_products(work_), piece_of(rows, staged_rows, piece + once)); });
    });
    return k_.finish();
  }

 private:
  /// 1 where the keys are read directly, else 0. With as few keys as queries, that would not repay its code.
  Size has_few_rows(int64_t tile_rows) const {
    if (work_.keys * work_.heads == work_.rows && !work_.keys.constant()) return 0;
    if (cost_behind(unit_.graph, work_.node.operands[kKeys]) > kCostliestDirectKey) return 0;
    return min(max(kMostDirectTiles * tile_rows + 1 - work_.rows, 0), 1);
  }

  void reserve_scratch(const Size& rows) {
    const auto floats = [&](const Size& count) { return k_.scratch(DType::f32, count); };
    for (Reg* column : {&shifts_, &work_.rescales}) *column = floats(kRowGroup);
    work_.scores = floats(kRowGroup * kScoreStride);
    greatest_ = floats(rows + kLogicalLanes);
    totals_ = floats(rows * kLogicalLanes);
    work_.query_rows = floats(rows * work_.feature_stride);
    work_.sums = floats(rows * work_.output_stride);
    ranges_ = k_.scratch(DType::i64, 2 * rows);
  }

  void attend(const AttentionProducts& products, const Span& task) {
    work_.task = task;
    tile_rows_ = products.tile_rows;
    const Size rows = round_up(task.length, tile_rows_);
    work_.stage(kQueries, task, rows, [&](const Size& row, const Size& column) {
      return k_.advance(work_.query_rows, row * work_.feature_stride + column);
    });
    fill(greatest_, round_up(rows, lanes_), -kInfinity);
    fill(totals_, task.length * kLogicalLanes, 0);
    fill(work_.sums, rows * work_.output_stride, 0);
    // Tasks are whole tiles, and a direct one has a single group.
    const int64_t group_rows = kRowGroup / tile_rows_ * tile_rows_;
    for_blocks(find_ranges(), [&] {
      products.enter_block();
      k_.for_each(ceil_div(task.length, group_rows), [&](const Size& group) {
        work_.group = piece_of(task.length, group_rows, group);
        k_.for_each(sees_block(), [&](const Size&) { attend_group(products); });
      });
    });
    k_.for_each(task.length, [&](const Size& row) { finish_row(row); });
  }

  /// Stores the range of keys that each tile of the task may see, and gives one that holds them all.
  KeyRange find_ranges() {
    const Reg keys = k_.value(work_.keys);
    const Regs empty = {keys, k_.value(0)};
    const auto hull = [&](const Regs& a, const Regs& b) {
      return Regs{k_.apply(Function::min, {a[0], b[0]}), k_.apply(Function::max, {a[1], b[1]})};
    };
    const Regs all = k_.fold(ceil_div(work_.task.length, tile_rows_), empty, [&](const Size& tile, const Regs& tiles) {
      const Span rows = piece_of(work_.task.length, tile_rows_, tile);
      const Regs own = k_.fold(rows.length, empty, [&](const Size& row, const Regs& so_far) {
        Position query = work_.row_position(work_.task.start + rows.start + row, 0);
        query.pop_back();
        const KeyRange range = key_ranges_.visible(k_, query);
        is_bounded_ = range.first.valid() || range.end.valid();
        return hull(so_far, {range.first.valid() ? k_.apply(Function::max, {range.first, empty[1]}) : empty[1],
                             range.end.valid() ? k_.apply(Function::min, {range.end, keys}) : keys});
      });
      for (int side = 0; is_bounded_ && side < 2; ++side) k_.store(k_.advance(ranges_, 2 * tile + side), own[side]);
      return hull(tiles, own);
    });
    return {all[0], all[1]};
  }

  /// Emits `body` for each block that has keys in `range`.
  void for_blocks(const KeyRange& range, const std::function<void()>& body) {
    const Size first = is_bounded_ ? floor_div(k_.index(range.first, work_.keys + 1), kKeyBlock) : 0;
    const Size end =
        is_bounded_ ? min(round_up(k_.index(range.end, work_.keys + 1), kKeyStep), work_.keys) : work_.keys;
    k_.for_each(max(ceil_div(end, kKeyBlock) - first, 0), [&](const Size& block) {
      work_.block = piece_of(end, kKeyBlock, first + block);
      work_.block.extent = work_.keys;
      if (is_bounded_) work_.block.length = k_.index(k_.value(work_.block.length), kKeyBlock + 1);
      body();
    });
  }

  Size seen(const Size& tile) {
    if (!is_bounded_) return work_.block.length;
    const Reg range = k_.advance(ranges_, 2 * (floor_div(work_.group.start, tile_rows_) + tile));
    const Size first = k_.index(k_.load(range, 1), work_.keys + 1) - work_.block.start;
    const Size end = k_.index(k_.load(k_.advance(range, 1), 1), work_.keys + 1) - work_.block.start;
    const Reg has_begun = k_.apply(Function::less, {k_.value(first), k_.value(kKeyBlock)});
    const Reg count = k_.value(min(max(end, 0), kKeyBlock));
    return k_.index(k_.apply(Function::select, {has_begun, count, k_.value(0)}), kKeyBlock + 1);
  }

  /// 1 if a row of the group may see a key of the block, else 0.
  Size sees_block() {
    if (!is_bounded_) return 1;
    const Regs most =
        k_.fold(ceil_div(work_.group.length, tile_rows_), {k_.value(0)}, [&](const Size& tile, const Regs& so_far) {
          return Regs{k_.apply(Function::max, {so_far[0], k_.value(seen(tile))})};
        });
    return min(k_.index(most[0], kKeyBlock + 1), 1);
  }

  /// Emits `body` for each row of the group, with the number of the block's keys to score.
  void for_rows(const std::function<void(const Size& row, const Size& count)>& body) {
    if (!is_bounded_) return k_.for_each(work_.group.length, [&](const Size& row) { body(row, work_.block.length); });
    k_.for_each(ceil_div(work_.group.length, tile_rows_), [&](const Size& tile) {
      const Size count = k_.index(k_.value(min(round_up(seen(tile), kKeyStep), work_.block.length)), kKeyBlock + 1);
      const Span rows = piece_of(work_.group.length, tile_rows_, tile);
      k_.for_each(rows.length, [&](const Size& row) { body(rows.start + row, count); });
    });
  }

  /// Adds a block of keys to the sums of a group of rows, which are counted from the group's first.
  void attend_group(const AttentionProducts& products) {
    products.multiply_keys();
    for_rows([&](const Size& row, const Size& count) { score_row(row, count); });
    update_greatest();
    for_rows([&](const Size& row, const Size& count) {
      products.look_ahead(row);
      weigh_row(row, count);
    });
    products.multiply_values();
  }

  Reg number(double value, int vectors = 1) { return k_.constant(DType::f32, value, vectors * lanes_); }
  /// The greater of two. A NaN may be lost here, since it still reaches the sum through its own weight.
  Reg greater(Reg first, Reg second) {
    return k_.apply(Function::select, {k_.apply(Function::less, {first, second}), second, first});
  }

  void fill(Reg address, const Size& count, double value) {
    k_.for_each(floor_div(count, lanes_),
                [&](const Size& vector) { k_.store(k_.advance(address, vector * lanes_), number(value)); });
  }

  /// Turns `count` products of a row into scores, and leaves the greatest in `shifts_`.
  void score_row(const Size& row, const Size& count) {
    Position position = work_.row_position(work_.task.start + work_.group.start + row, 0);
    const int lanes = kScoreVectors * lanes_;
    const Reg lowest = number(-kInfinity, kScoreVectors);
    const Regs greatest = fold_vectors(k_, {work_.keys, work_.block.start, count}, lanes, {lowest},
                                       [&](const Lanes& at, const Regs& so_far) {
                                         const Reg address = work_.score_address(row, at.position - work_.block.start);
                                         Body body(k_, unit_.graph, at);
                                         position.back() = at.position;
                                         Regs arguments = {k_.load(address, lanes)};
                                         for (const NodeId extra : std::span(work_.node.operands).subspan(3))
                                           arguments.push_back(body.evaluate(extra, position));
                                         Reg score = k_.splat(k_.apply(*work_.node.body, arguments), lanes);
                                         if (at.mask.valid())
                                           score = k_.apply(Function::select, {at.mask, score, lowest});
                                         k_.store(address, score);
                                         return Regs{greater(so_far[0], score)};
                                       });
    const Size scored = ceil_div(count, lanes);
    k_.for_each(round_up(scored, kWeightVectors / kScoreVectors) - scored,
                [&](const Size& extra) { k_.store(work_.score_address(row, (scored + extra) * lanes), lowest); });
    k_.store(k_.advance(shifts_, row),
             combine_lanes(k_, greatest, [&](Reg first, Reg second) { return greater(first, second); }));
  }

  /// Finds what to subtract from this block's scores, and by what that shrinks the sums so far.
  void update_greatest() {
    k_.for_each(ceil_div(round_up(work_.group.length, tile_rows_), lanes_), [&](const Size& vector) {
      const auto at = [&](Reg column) { return k_.advance(column, vector * lanes_); };
      const Reg greatest = at(k_.advance(greatest_, work_.group.start));
      const Reg before = k_.load(greatest, lanes_);
      const Reg after = greater(before, k_.load(at(shifts_), lanes_));
      const Reg shift =
          k_.apply(Function::select, {k_.apply(Function::equal, {after, number(-kInfinity)}), number(0), after});
      k_.store(greatest, after);
      k_.store(at(shifts_), shift);
      k_.store(at(work_.rescales), k_.apply(Function::softmax_exp, {k_.apply(Function::subtract, {before, shift})}));
    });
  }

  Reg total_address(const Size& row, int part) { return k_.advance(totals_, row * kLogicalLanes + part * lanes_); }

  /// Turns `count` scores of a row into weights, and adds them to the row's total.
  void weigh_row(const Size& row, const Size& count) {
    const Reg shift = k_.load(k_.advance(shifts_, row), 1);
    const Reg rescale = k_.load(k_.advance(work_.rescales, row), 1);
    const int parts = kLogicalLanes / lanes_;
    const int lanes = kWeightVectors * lanes_;
    const Regs totals = k_.fold(ceil_div(count, lanes), Regs(parts, number(0)), [&](const Size& turn, Regs so_far) {
      const Reg address = work_.score_address(row, turn * lanes);
      const Reg weights =
          k_.apply(Function::softmax_exp, {k_.apply(Function::subtract, {k_.load(address, lanes), shift})});
      k_.store(address, weights);
      for (int vector = 0; vector < kWeightVectors; ++vector) {
        Reg& total = so_far[vector % parts];
        total = k_.apply(Function::add, {total, take_lanes(k_, weights, vector * lanes_, lanes_)});
      }
      return so_far;
    });
    for (int part = 0; part < parts; ++part) {
      const Reg address = total_address(work_.group.start + row, part);
      k_.store(address, k_.apply(Function::fma, {k_.load(address, lanes_), rescale, totals[part]}));
    }
  }

  void finish_row(const Size& row) {
    Regs parts;
    for (int part = 0; part < kLogicalLanes / lanes_; ++part)
      parts.push_back(k_.load(total_address(row, part), lanes_));
    const Reg total =
        combine_lanes(k_, parts, [&](Reg first, Reg second) { return k_.apply(Function::add, {first, second}); });
    const Reg scale = k_.apply(Function::divide, {k_.constant(DType::f32, 1), total});
    // Without keys the result is an empty sum.
    const Reg defined = work_.node.integers[0] != 0 ? k_.apply(Function::less, {k_.constant(DType::f32, 0), total})
                                                    : k_.apply(Function::less, {k_.value(0), k_.value(work_.keys)});
    Position position = work_.row_position(work_.task.start + row, 0);
    for_vectors(k_, {work_.outputs}, lanes_, [&](const Lanes& at) {
      // Adding 0 drops the sign of a zero sum, which is all that a hidden key could have changed.
      const Reg sum = k_.load(k_.advance(work_.sums, row * work_.output_stride + at.position), lanes_);
      const Reg value = k_.apply(Function::fma, {sum, scale, number(0)});
      position.back() = at.position;
      store_through_epilogue(k_, unit_, at, position, k_.apply(Function::select, {defined, value, number(0)}));
    });
  }

  Builder k_;
  const Unit& unit_;
  AttentionWork work_;
  KeyRanges key_ranges_;
  int lanes_;
  int64_t tile_rows_ = 0;
  bool is_bounded_ = false;  ///< Whether the score may hide a range of keys.

  // Scratch memory.
  Reg greatest_, shifts_, totals_, ranges_;
};

}  // namespace

Kernel generate_attention(const Unit& unit, const Target& target) { return AttentionGenerator(unit, target).run(); }

}  // namespace tenon::cpu

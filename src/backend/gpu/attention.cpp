// The attention generator. A workgroup takes some queries of one head. Its slices take turns at blocks of 32 keys, each
// with a running softmax of its own, and are merged at the end. Scores leave a tile in just the order in which the next
// product reads halves, so they stay in registers.
#include <algorithm>
#include <limits>

#include "backend/gpu/schedules.h"
#include "backend/gpu/tile.h"
#include "kernel/key_range.h"

namespace tenon::gpu {
namespace {

using F = Function;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// The most blocks of the values' features that a task sums. Each further task computes the scores again.
constexpr int kMostBlocks = 4;
/// After the sums of a row in shared memory: its greatest score, its total weight, and a gap.
constexpr int kRowExtras = 4;

/// The half that each of the queries, keys and values has been widened from, or else f32.
DType element_of(const Graph& graph, const Node& attention) {
  const auto source_type = [&](NodeId id) {
    while (graph[id].is_view()) id = graph[id].operands[0];
    return graph[id].is(F::cast) ? graph.operand(graph[id]).type.dtype : DType::f32;
  };
  const DType element = source_type(attention.operands[0]);
  const bool agree = source_type(attention.operands[1]) == element && source_type(attention.operands[2]) == element;
  return agree && is_half(element) ? element : DType::f32;
}

/// The tiling of the weighted sum of the values.
Tiling tiling_of(const Graph& graph, const Node& node, const Device& device) {
  const double queries = estimate(node.shape().end()[-2]);
  const double keys = estimate(graph.operand(node, 1).shape().end()[-2], 512);
  const int64_t blocks = ceil_div(node.shape().back(), kBlockColumns).offset();
  Tiling tiling{.element = element_of(graph, node),
                .blocks = static_cast<int>(std::min<int64_t>(blocks, has_mma(device) ? kMostBlocks : 2))};
  if (!is_half(tiling.element) && queries == 1) tiling.group_rows = tiling.rows = 1;
  const auto fits = [&](const Tiling& larger) {
    const int64_t sums = int64_t{4} * larger.slices * larger.height() * (larger.width() + kRowExtras);
    return larger.threads() <= usual_threads(device) &&
           std::max(sums, larger.shared_bytes(device)) <= device.shared_bytes;
  };
  const auto grow = [&](int Tiling::* field, const std::function<bool()>& is_wanted) {
    for (Tiling larger = tiling; larger.*field *= 2, is_wanted() && fits(larger);) tiling = larger;
  };
  const Size rows = product({node.shape().begin(), node.shape().end() - 1});
  const auto is_idle = [&] { return is_few(ceil_div(rows, tiling.rows) * kBlockThreads * tiling.slices, device); };
  grow(&Tiling::slices, [&] { return tiling.slices * kBlockColumns < keys && is_idle(); });
  grow(&Tiling::down, [&] { return tiling.height() < queries && tiling.threads() < 128 && !is_idle(); });
  return tiling;
}

/// The tiling of the scores of a block of keys.
Tiling for_scores(Tiling tiling, const Size& features, const Device& device) {
  tiling.blocks = 1;
  if (device.dialect == Dialect::cuda)
    tiling.steps = static_cast<int>(
        std::min<int64_t>(ceil_div(features, tiling.step_depth()).offset(), is_half(tiling.element) ? 4 : 2));
  return tiling;
}

Shape grid_of(const Node& node, const Tiling& tiling) {
  Shape grid = node.shape();
  grid.end()[-2] = ceil_div(grid.end()[-2], tiling.height());
  grid.back() = ceil_div(grid.back(), tiling.width());
  return grid;
}

class AttentionGenerator {
 public:
  AttentionGenerator(const Unit& unit, const Device& device)
      : unit_(unit),
        node_(unit.graph[unit.anchor]),
        queries_(node_.shape().end()[-2]),
        keys_(unit.graph.operand(node_, 1).shape().end()[-2]),
        tiling_(tiling_of(unit.graph, node_, device)),
        k_(unit, device, tiling_.threads(), product(grid_of(node_, tiling_))),
        scores_(k_, for_scores(tiling_, unit.graph.operand(node_).shape().back(), device)),
        sums_(k_, tiling_) {}

  Kernel run() {
    const Shape grid = grid_of(node_, tiling_);
    const Position task = k_.split(k_.task(), grid);
    batch_ = {task.begin(), task.end() - 2};
    // Under a causal mask the last queries take longest, so they go first.
    first_query_ = k_.named(grid.end()[-2] - 1 - task.end()[-2], grid.end()[-2]) * tiling_.height();
    first_feature_ = task.back() * tiling_.width();

    const auto [first, end] = visible_blocks();
    const Regs start = {k_.constant(DType::f32, -kInfinity, tiling_.rows), k_.constant(DType::f32, 0, tiling_.rows),
                        sums_.zeros()};
    const Regs state = k_.fold(ceil_div(end - first, tiling_.slices), start, [&](const Size& turn, const Regs& before) {
      return attend(first + turn * tiling_.slices + sums_.slice(), before);
    });
    finish(state[0], k_.combine_threads(F::add, state[1], kBlockThreads), state[2]);
    return k_.complete();
  }

 private:
  Position position_of(const Size& row, const Size& column) const {
    Position position = batch_;
    position.insert(position.end(), {row, column});
    return position;
  }

  Factor operand(int number) {
    return factor_of(k_, unit_, node_.operands[number], batch_, node_.type.rank() - (number == 2 ? 2 : 1));
  }

  /// The first block that any query of the tile may see, and the end of those blocks.
  std::pair<Size, Size> visible_blocks() {
    const kernel::KeyRanges ranges(unit_);
    const Size blocks = ceil_div(keys_, kBlockColumns);
    const auto range_of = [&](const Size& row) {
      Position query = batch_;
      query.push_back(k_.place(first_query_ + row, queries_).at.position);
      return ranges.visible(k_, query);
    };
    if (const kernel::KeyRange any = range_of(0); !any.first.valid() && !any.end.valid()) return {0, blocks};
    const Reg all = k_.value(keys_);
    const Reg none = k_.value(0);
    const Regs hull = k_.fold(tiling_.height(), {all, none}, [&](const Size& row, const Regs& so_far) {
      const kernel::KeyRange range = range_of(row);
      return Regs{k_.apply(F::min, {so_far[0], range.first.valid() ? k_.apply(F::max, {range.first, none}) : none}),
                  k_.apply(F::max, {so_far[1], range.end.valid() ? k_.apply(F::min, {range.end, all}) : all})};
    });
    return {floor_div(k_.index(hull[0], keys_ + 1), kBlockColumns),
            ceil_div(k_.index(hull[1], keys_ + 1), kBlockColumns)};
  }

  /// The scores of the thread's queries and keys. Those of keys that do not exist are minus infinity.
  Reg scores_of(const Size& block) {
    const Size first_key = block * kBlockColumns + scores_.column(0);
    Regs arguments = {
        scores_.accumulate(scores_.zeros(), operand(0), first_query_, operand(1), block * kBlockColumns, 1)};
    for (const NodeId extra : std::span(node_.operands).subspan(3)) {
      Regs rows;
      for (int row = 0; row < tiling_.rows; ++row) {
        const Size query = k_.place(first_query_ + scores_.row(row), queries_).at.position;
        rows.push_back(k_.read_run(first_key, kOwnColumns, keys_, [&](const Lanes& at) {
          return Body(k_, unit_.graph, at).evaluate(extra, position_of(query, at.position));
        }));
      }
      arguments.push_back(k_.join(rows));
    }
    const int count = tiling_.rows * kOwnColumns;
    const Reg scores = k_.splat(k_.apply(*node_.body, arguments), count);
    if (!k_.is_below(first_key + kOwnColumns - 1, keys_).valid()) return scores;
    const Reg left = k_.convert(F::cast, k_.value(max(min(keys_ - first_key, kOwnColumns), 0)), DType::i32);
    const Reg exists = k_.apply(F::less, {k_.lane_numbers(DType::i32, kOwnColumns), left});
    return k_.choose(k_.rearrange(exists, count, [](int lane) { return lane % kOwnColumns; }), scores,
                     Scalar::lowest(DType::f32));
  }

  /// The thread's elements of each of its rows, combined.
  Reg by_rows(Function function, Reg x) {
    Regs rows;
    for (int row = 0; row < tiling_.rows; ++row) {
      rows.push_back(kernel::combine_lanes(k_, {kernel::take_lanes(k_, x, row * kOwnColumns, kOwnColumns)},
                                           [&](Reg a, Reg b) { return k_.apply(function, {a, b}); }));
    }
    return k_.join(rows);
  }

  /// A value for each row, repeated to fill `count` lanes.
  Reg along_rows(Reg x, int count) {
    return k_.rearrange(x, count, [&](int lane) { return lane / (count / tiling_.rows); });
  }

  /// The weights of `scores` where the greatest score has weight 1. If all keys are hidden, each has weight 0.
  Reg weights_of(Reg scores, Reg greatest) {
    const Reg is_seen = k_.apply(F::not_equal, {greatest, k_.constant(DType::f32, -kInfinity)});
    return k_.apply(F::softmax_exp, {k_.apply(F::subtract, {scores, k_.choose(is_seen, greatest, {DType::f32})})});
  }

  /// Takes a block of keys into the greatest scores, the total weights and the sums.
  Regs attend(const Size& block, const Regs& before) {
    const Reg scores = scores_of(block);
    const Reg greatest =
        k_.apply(F::max, {before[0], k_.combine_threads(F::max, by_rows(F::max, scores), kBlockThreads)});
    const Reg weights = weights_of(scores, along_rows(greatest, k_.type(scores).lanes));
    const Reg rescale = weights_of(before[0], greatest);
    const Reg sums = k_.apply(F::multiply, {before[2], along_rows(rescale, tiling_.sums())});
    return {greatest, k_.multiply_add(before[1], rescale, by_rows(F::add, weights)), add_values(block, weights, sums)};
  }

  Reg add_values(const Size& block, Reg weights, Reg sums) {
    const Factor values = operand(2);
    if (is_half(tiling_.element)) {
      const Reg right = sums_.read_right(values, first_feature_, block);
      return sums_.multiply(sums, as_words(k_, weights, tiling_.element), right);
    }
    constexpr int kStride = kBlockColumns + kRowExtras;
    const int slice_size = tiling_.height() * kStride;
    const Reg memory =
        k_.advance(k_.claim_shared(DType::f32, int64_t{slice_size} * tiling_.slices), sums_.slice() * slice_size);
    scores_.store(weights, memory, kStride);
    k_.barrier();
    const Factor staged{tiling_.height(), kBlockColumns, [&](const Lanes& at, const Size& row, const Size& key) {
                          return k_.load(k_.advance(memory, row * kStride + key), at.count);
                        }};
    const int steps = kBlockColumns / tiling_.step_depth();
    return k_.fold(steps, {sums}, [&](const Size& step, const Regs& total) {
      const Reg right = sums_.read_right(values, first_feature_, block * steps + step);
      return Regs{sums_.multiply(total[0], sums_.read_left(staged, 0, step), right)};
    })[0];
  }

  void finish(Reg greatest, Reg totals, Reg sums) {
    const int stride = tiling_.width() + kRowExtras;
    const int slice_size = tiling_.height() * stride;
    const Reg memory = k_.claim_shared(DType::f32, int64_t{slice_size} * tiling_.slices);
    const Reg own = k_.advance(memory, sums_.slice() * slice_size);
    sums_.store(sums, own, stride);
    for (int row = 0; row < tiling_.rows; ++row) {
      k_.store(k_.advance(own, sums_.row(row) * stride + tiling_.width()),
               k_.shuffle(greatest, totals, {row, tiling_.rows + row}));
    }
    k_.barrier();

    const Size& features = node_.shape().back();
    const int lanes = dividing_lanes(features, tiling_.slices > 4 ? 4 : kOwnColumns);
    const Shape vectors = {tiling_.height(), tiling_.width() / lanes};
    k_.for_each(ceil_div(product(vectors), k_.threads()), [&](const Size& turn) {
      const Place vector = k_.place(turn * k_.threads() + k_.thread(), product(vectors));
      const Position at = k_.split(vector.at.position, vectors);
      const Reg result = merged(k_.advance(memory, at[0] * stride), slice_size, at[1] * lanes, lanes);
      const Place row = k_.place(first_query_ + at[0], queries_);
      Place column = k_.place(floor_div(first_feature_, lanes) + at[1], features, lanes);
      column.inside = k_.both(k_.both(column.inside, row.inside), vector.inside);
      k_.store_through_epilogue(column, position_of(row.at.position, column.at.position), result);
    });
  }

  /// Some results of the query whose first slice is at `row`.
  Reg merged(Reg row, int slice_size, const Size& column, int lanes) {
    const auto of_slice = [&](const Size& slice, const Size& offset, int count) {
      return k_.load(k_.advance(row, slice * slice_size + offset), count);
    };
    const int copies = std::min(tiling_.slices, 4);
    const Reg greatest = k_.fold_turns(tiling_.slices, copies, {k_.constant(DType::f32, -kInfinity)},
                                       [&](const Size& slice, const Regs& most) {
                                         return Regs{k_.apply(F::max, {most[0], of_slice(slice, tiling_.width(), 1)})};
                                       })[0];
    const Regs zeros = {k_.constant(DType::f32, 0), k_.constant(DType::f32, 0, lanes)};
    const Regs all = k_.fold_turns(tiling_.slices, copies, zeros, [&](const Size& slice, const Regs& so_far) {
      const Reg weight = weights_of(of_slice(slice, tiling_.width(), 1), greatest);
      const Reg total = k_.multiply_add(of_slice(slice, tiling_.width() + 1, 1), weight, so_far[0]);
      return Regs{total, k_.multiply_add(of_slice(slice, column, lanes), weight, so_far[1])};
    });
    const Reg result = k_.apply(F::multiply, {all[1], k_.apply(F::divide, {k_.constant(DType::f32, 1), all[0]})});
    const Reg has_weights = node_.integers[0] != 0 ? k_.apply(F::less, {zeros[0], all[0]}) : k_.is_below(0, keys_);
    return k_.choose(has_weights, result, {DType::f32});
  }

  const Unit& unit_;
  const Node& node_;
  Size queries_;
  Size keys_;
  Tiling tiling_;
  Workgroup k_;
  Tile scores_;
  Tile sums_;
  Position batch_;
  Size first_query_;
  Size first_feature_;
};

}  // namespace

Kernel generate_attention(const Unit& unit, const Device& device) { return AttentionGenerator(unit, device).run(); }

}  // namespace tenon::gpu

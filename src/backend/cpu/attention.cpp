// The attention generator. A task is a block of queries of one head. It takes the keys a block at a time, with keys
// along the lanes so that masks are read in runs, and keeps for each query the greatest score so far, the sum of the
// weights and the weighted sum of the values.

#include <limits>

#include "backend/cpu/generators.h"
#include "backend/cpu/tile.h"
#include "kernel/epilogue.h"
#include "ops/linear.h"

namespace tenon::cpu {
namespace {

using namespace kernel;

/// The keys in a block. The order of the sums depends on it, so it is the same on every target.
constexpr int64_t kKeyBlock = 128;
/// The distance between rows of scores, which must not all fall in a few sets of the cache.
constexpr int64_t kScoreStride = kKeyBlock + kLogicalLanes;
constexpr int64_t kMostQueries = 384;
/// The queries whose scores are held at once, which fit the first-level cache and are whole tiles and vectors.
constexpr int64_t kQueryGroup = 48;
/// The vectors of scores and of weights that go side by side, as one alone is a chain that leaves the processor idle.
constexpr int kScoreVectors = 2;
constexpr int kWeightVectors = 4;
/// How many elements of a row are asked for, and how many rows before they are staged.
constexpr int64_t kLongestPrefetch = 128;
constexpr int64_t kRowsAhead = 8;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

int64_t padded(int64_t count, int64_t step) { return (count + step - 1) / step * step; }

class AttentionGenerator {
 public:
  AttentionGenerator(const Unit& unit, const Target& target)
      : k_(unit),
        unit_(unit),
        graph_(unit.graph),
        node_(graph_[unit.anchor]),
        lanes_(target.lanes()),
        queries_(node_.shape().end()[-2]),
        keys_(graph_.operand(node_, 1).shape().end()[-2]),
        features_(graph_.operand(node_).shape().back().offset()),
        outputs_(node_.shape().back().offset()),
        feature_stride_(padded(features_, kPanelWidth)),
        key_tile_(std::max<int64_t>(2 * lanes_, kPanelWidth)),
        value_tile_(std::min<int64_t>(tile_vectors(target) * lanes_, padded(outputs_, kPanelWidth))),
        output_stride_(padded(outputs_, value_tile_)) {}

  Kernel run() {
    Shape grid(node_.shape().begin(), node_.shape().end() - 2);
    const Size block = rows_per_task(queries_, kMostQueries, product(grid));
    grid.push_back(ceil_div(queries_, block));
    reserve_scratch(block);
    for_each_task(k_, unit_, grid, lanes_, [&](const Position& task) {
      batch_ = {task.begin(), task.end() - 1};
      query_span_ = piece_of(queries_, block, task.back());

      attend();
    });
    return k_.finish();
  }

 private:
  void attend() {
    const Size rows = round_up(query_span_.length, kTileRows);
    stage(0, query_span_, rows,
          [&](const Size& row, const Size& column) { return k_.advance(query_rows_, row * feature_stride_ + column); });
    fill(greatest_, round_up(rows, lanes_), -kInfinity);
    fill(totals_, query_span_.length * kLogicalLanes, 0);
    fill(sums_, rows * output_stride_, 0);
    k_.for_each(ceil_div(keys_, kKeyBlock), [&](const Size& block) {
      key_span_ = piece_of(keys_, kKeyBlock, block);
      stage_keys();
      stage_values();
      k_.for_each(ceil_div(query_span_.length, kQueryGroup), [&](const Size& group) {
        group_ = piece_of(query_span_.length, kQueryGroup, group);
        attend_group();
      });
    });
    k_.for_each(query_span_.length, [&](const Size& row) { finish_row(row); });
  }

  /// Adds a block of keys to the sums of a group of queries. Rows are counted from the group's first.
  void attend_group() {
    multiply_keys();
    k_.for_each(group_.length, [&](const Size& row) { score_row(row); });
    update_greatest();
    k_.for_each(group_.length, [&](const Size& row) {
      const Size key = key_span_.start + kKeyBlock + group_.start + row;
      k_.for_each(min(min(kKeyBlock - group_.start - row, keys_ - key), 1), [&](const Size& once) {
        prefetch_row(1, key + once);
        prefetch_row(2, key + once);
      });
      weigh_row(row);
    });
    multiply_values();
  }

  void reserve_scratch(const Size& block) {
    const auto floats = [&](const Size& count) { return k_.scratch(DType::f32, count); };
    key_rows_ = floats(kKeyBlock * feature_stride_);
    key_panels_ = floats(kKeyBlock * feature_stride_);
    value_panels_ = floats(kKeyBlock * output_stride_);
    for (Reg* column : {&shifts_, &rescales_}) *column = floats(kQueryGroup);
    greatest_ = floats(block + kLogicalLanes);
    totals_ = floats(block * kLogicalLanes);
    query_rows_ = floats(block * feature_stride_);
    sums_ = floats(block * output_stride_);
    scores_ = floats(kQueryGroup * kScoreStride);
  }

  Position position_of(const Size& row, const Size& column) const {
    Position position = batch_;
    position.insert(position.end(), {row, column});
    return position;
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

  /// Asks for a row of each input that an operand is computed from. Rows lie too far apart for the processor to guess.
  void prefetch_row(size_t operand, const Size& row) {
    const NodeId id = node_.operands[operand];
    const Shape& shape = graph_[id].shape();
    const Size source = k_.index(k_.value(row), shape.end()[-2]);
    for (int64_t column = 0; column < std::min(shape.back().offset(), kLongestPrefetch); column += kPanelWidth) {
      prefetch_sources(k_, graph_, id, position_of(source, column), source);
    }
  }

  /// Computes `count` rows of an operand into scratch memory. Those past the span repeat its last.
  void stage(size_t operand, const Span& rows, const Size& count,
             const std::function<Reg(const Size&, const Size&)>& place) {
    k_.for_each(count, [&](const Size& row) {
      const Size source = k_.index(k_.value(rows.start + min(row, rows.length - 1)), rows.extent);
      prefetch_row(operand, rows.start + row + kRowsAhead);
      for_vectors(k_, {graph_.operand(node_, operand).shape().back()}, lanes_, [&](const Lanes& at) {
        const Reg value =
            k_.splat(Body(k_, graph_, at).evaluate(node_.operands[operand], position_of(source, at.position)), lanes_);
        k_.store(place(row, at.position), value);
      });
    });
  }

  /// The address of a column of a row in panels that are `depth` rows deep.
  Reg in_panels(Reg panels, int64_t depth, const Size& row, const Size& column) {
    return k_.advance(panels, (floor_div(column, kPanelWidth) * depth + row) * kPanelWidth + mod(column, kPanelWidth));
  }

  void stage_keys() {
    const Size count = round_up(key_span_.length, key_tile_);
    stage(1, key_span_, count,
          [&](const Size& row, const Size& column) { return k_.advance(key_rows_, row * feature_stride_ + column); });
    k_.for_each(floor_div(count, lanes_), [&](const Size& down) {
      k_.for_each(padded(features_, lanes_) / lanes_, [&](const Size& across) {
        Regs square;
        for (int row = 0; row < lanes_; ++row) {
          square.push_back(
              k_.load(k_.advance(key_rows_, (down * lanes_ + row) * feature_stride_ + across * lanes_), lanes_));
        }
        square = transpose_square(k_, std::move(square));
        for (int row = 0; row < lanes_; ++row) {
          k_.store(in_panels(key_panels_, feature_stride_, across * lanes_ + row, down * lanes_), square[row]);
        }
      });
    });
  }

  /// The keys of the block, made even for the sake of unrolling by one more, whose weight is zero.
  Size value_depth() const { return round_up(key_span_.length, 2); }

  void stage_values() {
    stage(2, key_span_, value_depth(),
          [&](const Size& row, const Size& column) { return in_panels(value_panels_, kKeyBlock, row, column); });
  }

  /// Rows in scratch memory times panels there, `columns` of them in strips of `width`.
  struct Product {
    Reg rows;
    int64_t row_stride;
    Reg panels;
    int64_t panel_depth;
    Size depth;
    Size columns;
    int64_t width;
  };

  void multiply(const Product& product, const std::function<void(const Size& row, const Size& column, Reg sum)>& use) {
    k_.for_each(ceil_div(product.columns, product.width), [&](const Size& strip) {
      k_.for_each(ceil_div(group_.length, kTileRows), [&](const Size& tile) {
        TileOperands operands{.panels = in_panels(product.panels, product.panel_depth, 0, strip * product.width),
                              .panel_stride = product.panel_depth * kPanelWidth,
                              .columns = product.width,
                              .lanes = lanes_,
                              .depth = product.depth,
                              .unroll = mod(product.depth, 2) == 0 ? 2 : 1};
        for (int row = 0; row < kTileRows; ++row) {
          operands.rows.push_back(k_.advance(product.rows, (tile * kTileRows + row) * product.row_stride));
        }
        multiply_tile(k_, operands, [&](int row, int64_t column, Reg sum) {
          use(tile * kTileRows + row, strip * product.width + column, sum);
        });
      });
    });
  }

  Reg score_address(const Size& row, const Size& column) { return k_.advance(scores_, row * kScoreStride + column); }

  void multiply_keys() {
    multiply({k_.advance(query_rows_, group_.start * feature_stride_), feature_stride_, key_panels_, feature_stride_,
              features_, key_span_.length, key_tile_},
             [&](const Size& row, const Size& column, Reg sum) { k_.store(score_address(row, column), sum); });
  }

  void multiply_values() {
    multiply({scores_, kScoreStride, value_panels_, kKeyBlock, value_depth(), outputs_, value_tile_},
             [&](const Size& row, const Size& column, Reg sum) {
               const Reg address = k_.advance(sums_, (group_.start + row) * output_stride_ + column);
               const Reg rescale = k_.load(k_.advance(rescales_, row), 1);
               k_.store(address, k_.apply(Function::fma, {k_.load(address, lanes_), rescale, sum}));
             });
  }

  /// Turns a row of products into scores, and leaves the greatest in `shifts_`.
  void score_row(const Size& row) {
    const Size query = k_.index(k_.value(query_span_.start + group_.start + row), queries_);
    const int lanes = kScoreVectors * lanes_;
    const Reg lowest = number(-kInfinity, kScoreVectors);
    const Regs greatest = fold_vectors(k_, key_span_, lanes, {lowest}, [&](const Lanes& at, const Regs& so_far) {
      const Reg address = score_address(row, at.position - key_span_.start);
      Body body(k_, graph_, at);
      Regs arguments = {k_.load(address, lanes)};
      for (const NodeId extra : std::span(node_.operands).subspan(3))
        arguments.push_back(body.evaluate(extra, position_of(query, at.position)));
      Reg score = k_.splat(k_.apply(*node_.body, arguments), lanes);
      if (at.mask.valid()) score = k_.apply(Function::select, {at.mask, score, lowest});
      k_.store(address, score);
      return Regs{greater(so_far[0], score)};
    });
    const Size scored = ceil_div(key_span_.length, lanes);
    k_.for_each(round_up(scored, kWeightVectors / kScoreVectors) - scored,
                [&](const Size& extra) { k_.store(score_address(row, (scored + extra) * lanes), lowest); });
    k_.store(k_.advance(shifts_, row),
             combine_lanes(k_, greatest, [&](Reg first, Reg second) { return greater(first, second); }));
  }

  /// Finds what to subtract from this block's scores, and by what that shrinks the sums so far.
  void update_greatest() {
    k_.for_each(ceil_div(round_up(group_.length, kTileRows), lanes_), [&](const Size& vector) {
      const auto at = [&](Reg column) { return k_.advance(column, vector * lanes_); };
      const Reg greatest = at(k_.advance(greatest_, group_.start));
      const Reg before = k_.load(greatest, lanes_);
      const Reg after = greater(before, k_.load(at(shifts_), lanes_));
      const Reg shift =
          k_.apply(Function::select, {k_.apply(Function::equal, {after, number(-kInfinity)}), number(0), after});
      k_.store(greatest, after);
      k_.store(at(shifts_), shift);
      k_.store(at(rescales_), k_.apply(Function::softmax_exp, {k_.apply(Function::subtract, {before, shift})}));
    });
  }

  Reg total_address(const Size& row, int part) { return k_.advance(totals_, row * kLogicalLanes + part * lanes_); }

  /// Turns a row of scores into weights, and adds them to the row's total.
  void weigh_row(const Size& row) {
    const Reg shift = k_.load(k_.advance(shifts_, row), 1);
    const Reg rescale = k_.load(k_.advance(rescales_, row), 1);
    const int parts = kLogicalLanes / lanes_;
    const int lanes = kWeightVectors * lanes_;
    const Regs totals =
        k_.fold(ceil_div(key_span_.length, lanes), Regs(parts, number(0)), [&](const Size& turn, Regs so_far) {
          const Reg address = score_address(row, turn * lanes);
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
      const Reg address = total_address(group_.start + row, part);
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
    const Reg defined = node_.integers[0] != 0 ? k_.apply(Function::less, {k_.constant(DType::f32, 0), total})
                                               : k_.apply(Function::less, {k_.value(0), k_.value(keys_)});
    const Size query = k_.index(k_.value(query_span_.start + row), queries_);
    for_vectors(k_, {outputs_}, lanes_, [&](const Lanes& at) {
      const Reg value =
          k_.apply(Function::multiply, {k_.load(k_.advance(sums_, row * output_stride_ + at.position), lanes_), scale});
      store_through_epilogue(k_, unit_, at, position_of(query, at.position),
                             k_.apply(Function::select, {defined, value, number(0)}));
    });
  }

  Builder k_;
  const Unit& unit_;
  const Graph& graph_;
  const Node& node_;
  int lanes_;
  Size queries_;
  Size keys_;
  int64_t features_;
  int64_t outputs_;
  int64_t feature_stride_;
  int64_t key_tile_;
  int64_t value_tile_;
  int64_t output_stride_;

  // The part of the work that the code being emitted does.
  Position batch_;
  Span query_span_;
  Span group_;
  Span key_span_;

  // Scratch memory.
  Reg query_rows_, key_rows_, key_panels_, value_panels_, scores_;
  Reg greatest_, shifts_, rescales_, totals_, sums_;
};

}  // namespace

Kernel generate_attention(const Unit& unit, const Target& target) { return AttentionGenerator(unit, target).run(); }

}  // namespace tenon::cpu

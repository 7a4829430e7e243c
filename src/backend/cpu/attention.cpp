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
/// The distance between rows of scores, with room to close a row's last logical vector.
constexpr int64_t kScoreStride = kKeyBlock + kLogicalLanes;
constexpr int64_t kMostQueries = 204;
/// How many elements of a row are asked for, and how many rows before they are staged.
constexpr int64_t kLongestPrefetch = 128;
constexpr int64_t kRowsAhead = 8;
/// The side of the squares in which keys are transposed.
constexpr int kSquare = 8;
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
      tiles_ = ceil_div(query_span_.length, kTileRows);
      attend();
    });
    return k_.finish();
  }

 private:
  void attend() {
    stage(0, query_span_, tiles_ * kTileRows,
          [&](const Size& row, const Size& column) { return k_.advance(query_rows_, row * feature_stride_ + column); });
    fill(greatest_, round_up(tiles_ * kTileRows, lanes_), -kInfinity);
    fill(totals_, query_span_.length * kLogicalLanes, 0);
    fill(sums_, tiles_ * kTileRows * output_stride_, 0);
    k_.for_each(ceil_div(keys_, kKeyBlock), [&](const Size& block) {
      key_span_ = piece_of(keys_, kKeyBlock, block);
      stage_keys();
      multiply_keys();
      k_.for_each(query_span_.length, [&](const Size& row) {
        prefetch_row(2, key_span_.start + min(row, kKeyBlock - 1));
        score_row(row);
      });
      update_greatest();
      k_.for_each(query_span_.length, [&](const Size& row) {
        prefetch_row(1, key_span_.start + kKeyBlock + min(row, kKeyBlock - 1));
        weigh_row(row);
      });
      stage_values();
      multiply_values();
    });
    k_.for_each(query_span_.length, [&](const Size& row) { finish_row(row); });
  }

  void reserve_scratch(const Size& block) {
    const auto floats = [&](const Size& count) { return k_.scratch(DType::f32, count); };
    key_rows_ = floats(kKeyBlock * feature_stride_);
    key_panels_ = floats(kKeyBlock * feature_stride_);
    value_panels_ = floats(kKeyBlock * output_stride_);
    for (Reg* column : {&greatest_, &shifts_, &rescales_}) *column = floats(kMostQueries + kLogicalLanes);
    totals_ = floats(block * kLogicalLanes);
    query_rows_ = floats(block * feature_stride_);
    sums_ = floats(block * output_stride_);
    scores_ = floats(block * kScoreStride);
  }

  Position position_of(const Size& row, const Size& column) const {
    Position position = batch_;
    position.insert(position.end(), {row, column});
    return position;
  }

  Reg number(double value) { return k_.constant(DType::f32, value, lanes_); }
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
    k_.for_each(floor_div(count, kSquare), [&](const Size& down) {
      k_.for_each(padded(features_, kSquare) / kSquare, [&](const Size& across) {
        Regs square;
        for (int row = 0; row < kSquare; ++row) {
          square.push_back(
              k_.load(k_.advance(key_rows_, (down * kSquare + row) * feature_stride_ + across * kSquare), kSquare));
        }
        square = transpose_square(k_, std::move(square));
        for (int row = 0; row < kSquare; ++row) {
          k_.store(in_panels(key_panels_, feature_stride_, across * kSquare + row, down * kSquare), square[row]);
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
      k_.for_each(tiles_, [&](const Size& tile) {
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
    multiply({query_rows_, feature_stride_, key_panels_, feature_stride_, features_, key_span_.length, key_tile_},
             [&](const Size& row, const Size& column, Reg sum) { k_.store(score_address(row, column), sum); });
  }

  void multiply_values() {
    multiply({scores_, kScoreStride, value_panels_, kKeyBlock, value_depth(), outputs_, value_tile_},
             [&](const Size& row, const Size& column, Reg sum) {
               const Reg address = k_.advance(sums_, row * output_stride_ + column);
               const Reg rescale = k_.load(k_.advance(rescales_, row), 1);
               k_.store(address, k_.apply(Function::fma, {k_.load(address, lanes_), rescale, sum}));
             });
  }

  /// Turns a row of products into scores, and leaves the greatest in `shifts_`.
  void score_row(const Size& row) {
    const Size query = k_.index(k_.value(query_span_.start + row), queries_);
    const Regs greatest =
        fold_vectors(k_, key_span_, lanes_, {number(-kInfinity)}, [&](const Lanes& at, const Regs& so_far) {
          const Reg address = score_address(row, at.position - key_span_.start);
          Body body(k_, graph_, at);
          Regs arguments = {k_.load(address, lanes_)};
          for (const NodeId extra : std::span(node_.operands).subspan(3))
            arguments.push_back(body.evaluate(extra, position_of(query, at.position)));
          Reg score = k_.splat(k_.apply(*node_.body, arguments), lanes_);
          if (at.mask.valid()) score = k_.apply(Function::select, {at.mask, score, number(-kInfinity)});
          k_.store(address, score);
          return Regs{greater(so_far[0], score)};
        });
    for (int extra = 0; extra + lanes_ < kLogicalLanes; extra += lanes_) {
      k_.store(score_address(row, round_up(key_span_.length, lanes_) + extra), number(-kInfinity));
    }
    k_.store(k_.advance(shifts_, row),
             combine_lanes(k_, greatest, [&](Reg first, Reg second) { return greater(first, second); }));
  }

  /// Finds what to subtract from this block's scores, and by what that shrinks the sums so far.
  void update_greatest() {
    k_.for_each(ceil_div(tiles_ * kTileRows, lanes_), [&](const Size& vector) {
      const auto at = [&](Reg column) { return k_.advance(column, vector * lanes_); };
      const Reg before = k_.load(at(greatest_), lanes_);
      const Reg after = greater(before, k_.load(at(shifts_), lanes_));
      const Reg shift =
          k_.apply(Function::select, {k_.apply(Function::equal, {after, number(-kInfinity)}), number(0), after});
      k_.store(at(greatest_), after);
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
    const Regs totals = k_.fold(
        ceil_div(key_span_.length, kLogicalLanes), Regs(parts, number(0)), [&](const Size& vector, Regs so_far) {
          for (int part = 0; part < parts; ++part) {
            const Reg address = score_address(row, vector * kLogicalLanes + part * lanes_);
            const Reg weight =
                k_.apply(Function::softmax_exp, {k_.apply(Function::subtract, {k_.load(address, lanes_), shift})});
            k_.store(address, weight);
            so_far[part] = k_.apply(Function::add, {so_far[part], weight});
          }
          return so_far;
        });
    for (int part = 0; part < parts; ++part) {
      const Reg address = total_address(row, part);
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
  Size tiles_;
  Span key_span_;

  // Scratch memory.
  Reg query_rows_, key_rows_, key_panels_, value_panels_, scores_;
  Reg greatest_, shifts_, rescales_, totals_, sums_;
};

}  // namespace

Kernel generate_attention(const Unit& unit, const Target& target) { return AttentionGenerator(unit, target).run(); }

}  // namespace tenon::cpu

// Attention's products for few rows, as in decoding. A tile is heads of one query, which share each key and value as it
// is read and converted. Keys are turned in registers, a few at a time, so that each score is summed as for many rows.

#include <algorithm>
#include <functional>
#include <utility>

#include <bit>
#include "backend/cpu/attention_work.h"
#include "backend/cpu/tile.h"
#include "ops/linear.h"

namespace tenon::cpu {
namespace {

using namespace kernel;

constexpr int64_t kMostTileRows = 8;
constexpr int64_t kKeysAhead = 32;

class DirectProducts {
 public:
  explicit DirectProducts(const AttentionWork& work)
      : work_(work),
        k_(work.k),
        lanes_(work.lanes),
        rows_(direct_tile_rows(work)),
        piece_(std::max<int64_t>(std::bit_floor<uint64_t>(std::min<int64_t>(most_vectors(), 4)) * lanes_, kPanelWidth)),
        panels_(k_.scratch(DType::f32, piece_ * work.feature_stride)) {}

  void multiply_keys() const {
    k_.for_each(ceil_div(work_.block.length, piece_), [&](const Size& piece) {
      const Span part = piece_of(work_.block.length, piece_, piece);
      lay_out_keys({work_.keys, work_.block.start + part.start, part.length});
      k_.for_each(floor_div(work_.group.length, rows_), [&](const Size& tile) {
        TileOperands operands{.panels = panels_,
                              .panel_stride = work_.feature_stride * kPanelWidth,
                              .columns = piece_,
                              .lanes = lanes_,
                              .depth = work_.features,
                              .unroll = unroll_for(work_.features)};
        for (int64_t row = 0; row < rows_; ++row)
          operands.rows.push_back(k_.advance(work_.query_rows, (tile * rows_ + row) * work_.feature_stride));
        multiply_tile(k_, operands, [&](int row, int64_t key, Reg sum) {
          k_.store(work_.score_address(tile * rows_ + row, part.start + key), sum);
        });
      });
    });
  }

  void multiply_values() const {
    const int64_t vectors = ceil_div(work_.outputs, lanes_).offset();
    const int64_t strip = ceil_div(vectors, ceil_div(vectors, most_vectors())).offset() * lanes_;
    k_.for_each(floor_div(work_.group.length, rows_), [&](const Size& tile) {
      for_strips(work_.outputs, strip, [&](const Size& column, int64_t width) { weigh_values(tile, column, width); });
    });
  }

 private:
  Reg zero() const { return k_.constant(DType::f32, 0, lanes_); }

  /// The vectors across a tile. Each takes a register of its own, and one for each row's sum.
  int64_t most_vectors() const { return std::clamp<int64_t>((work_.target.vector_registers - 1) / (rows_ + 1), 1, 8); }

  /// Emits `body` for each whole strip of `width` in `count` columns, and for what is left.
  void for_strips(int64_t count, int64_t width, const std::function<void(const Size&, int64_t)>& body) const {
    k_.for_each(count / width, [&](const Size& strip) { body(strip * width, width); });
    if (count % width != 0) body(count / width * width, count % width);
  }

  /// Up to `width` elements of a key or its value, from `column` on.
  Reg run_of(Operand operand, const Size& key, const Size& column, int64_t width) const {
    Lanes at{k_.index(k_.value(0), std::min<int64_t>(width, lanes_)), lanes_};
    if (width < lanes_) {
      at.mask = k_.apply(Function::less,
                         {k_.lane_numbers(DType::i32, lanes_), k_.constant(DType::i32, static_cast<double>(width))});
    }
    return work_.element(operand, at, key, column + at.position);
  }

  /// Puts some keys in panels, followed by zeros, as a stray subnormal would be slow to multiply.
  void lay_out_keys(const Span& keys) const {
    const auto place = [&](const Size& feature, const Size& key) {
      return in_panels(k_, panels_, work_.feature_stride, feature, key);
    };
    const Size filled = ceil_div(keys.length, lanes_);
    k_.for_each(piece_ / lanes_ - filled, [&](const Size& vector) {
      k_.for_each(work_.features,
                  [&](const Size& feature) { k_.store(place(feature, (filled + vector) * lanes_), zero()); });
    });
    for_vectors(k_, keys, lanes_, [&](const Lanes& at) {
      for_strips(work_.features, work_.has_keys_along_rows ? 1 : lanes_, [&](const Size& feature, int64_t width) {
        const Regs columns = work_.has_keys_along_rows ? Regs{work_.element(kKeys, at, at.position, feature)}
                                                       : turned_keys(at, feature, width);
        for (int64_t step = 0; step < width; ++step)
          k_.store(place(feature + step, at.position - keys.start), columns[step]);
      });
    });
  }

  /// Asks for the values of a vector of keys and for later keys. Each strip of features takes its share of the rows, so
  /// that memory is asked for steadily and in order.
  void look_ahead(const Size& first, const Size& feature) const {
    const int64_t share = ceil_div(lanes_, ceil_div(work_.features, lanes_)).offset();
    for (int64_t row = 0; row < share; ++row) {
      const Size key = first + floor_div(feature, lanes_) * share + row;
      work_.prefetch(kValues, key, 0, work_.outputs);
      work_.prefetch(kKeys, key + kKeysAhead, 0, work_.features);
    }
  }

  /// `width` features from `feature` on, each with keys along the lanes. Lanes past the last key repeat it.
  Regs turned_keys(const Lanes& at, const Size& feature, int64_t width) const {
    look_ahead(at.position, feature);
    Regs square;
    for (int lane = 0; lane < lanes_; ++lane) {
      const Size key = at.position + lane;
      square.push_back(run_of(kKeys, at.mask.valid() ? k_.index(k_.value(min(key, work_.keys - 1)), work_.keys) : key,
                              feature, width));
    }
    return transpose_square(k_, std::move(square));
  }

  /// Sums `width` columns of the values by a tile's weights, and asks for the next block's keys.
  void weigh_values(const Size& tile, const Size& column, int64_t width) const {
    const int64_t vectors = ceil_div(width, lanes_).offset();
    const Regs sums = k_.fold(work_.seen(tile), Regs(rows_ * vectors, zero()), [&](const Size& step, Regs so_far) {
      const Size key = k_.index(k_.value(work_.block.start + step), work_.keys);
      if (!work_.has_keys_along_rows) work_.prefetch(kKeys, min(key + kKeyBlock, work_.keys - 1), column, width);
      Regs values;
      for (int64_t first = 0; first < width; first += lanes_)
        values.push_back(run_of(kValues, key, column + first, width - first));
      Reg* sum = so_far.data();
      for (int64_t row = 0; row < rows_; ++row) {
        const Reg weight = k_.load(work_.score_address(tile * rows_ + row, step), 1);
        for (const Reg value : values) {
          *sum = k_.apply(Function::fma, {weight, value, *sum});
          ++sum;
        }
      }
      return so_far;
    });
    for (int64_t place = 0; place < rows_ * vectors; ++place)
      work_.add_to_sums(tile * rows_ + place / vectors, column + place % vectors * lanes_, sums[place]);
  }

  const AttentionWork& work_;
  Builder& k_;
  int lanes_;
  int64_t rows_;
  int64_t piece_;  ///< The keys that are laid out at once.
  Reg panels_;
};

}  // namespace

int64_t direct_tile_rows(const AttentionWork& work) {
  int64_t rows = kMostTileRows;
  while (work.heads % rows != 0) --rows;
  return rows;
}

AttentionProducts direct_products(const AttentionWork& work) {
  const DirectProducts direct(work);
  return {.tile_rows = direct_tile_rows(work),
          .multiply_keys = [direct] { direct.multiply_keys(); },
          .multiply_values = [direct] { direct.multiply_values(); }};
}

}  // namespace tenon::cpu

// Attention's products for few rows, as in decoding. A tile is heads of one query, which share each key and value as it
// is read and converted. Squares of keys are turned in registers, so that each score is summed as for many rows.

#include <algorithm>
#include <functional>
#include <utility>

#include "backend/cpu/attention_work.h"

namespace tenon::cpu {
namespace {

using namespace kernel;

constexpr int64_t kMostTileRows = 8;
/// The keys that take turns. Their sums are chains that overlap, and memory is still read nearly in order.
constexpr int64_t kKeyPiece = 32;

class DirectProducts {
 public:
  explicit DirectProducts(const AttentionWork& work) : work_(work), k_(work.k), lanes_(work.lanes) {
    while (work.heads % rows_ != 0) --rows_;
  }

  int64_t tile_rows() const { return rows_; }

  void multiply_keys() const {
    k_.for_each(floor_div(work_.group.length, rows_), [&](const Size& tile) {
      const Size count = min(round_up(work_.seen(tile), kKeyPiece), work_.block.length);
      k_.for_each(ceil_div(count, kKeyPiece), [&](const Size& piece) {
        const Size first = piece * kKeyPiece;
        for (int64_t row = 0; row < rows_; ++row) {
          for (int64_t key = 0; key < kKeyPiece; key += lanes_)
            k_.store(work_.score_address(tile * rows_ + row, first + key), zero());
        }
        const Span keys{work_.keys, work_.block.start + first, min(kKeyPiece, count - first)};
        for_strips(work_.features, lanes_, [&](const Size& feature, int64_t width) {
          for_vectors(k_, keys, lanes_, [&](const Lanes& at) { add_products(tile, at, feature, width); });
        });
      });
    });
  }

  void multiply_values() const {
    // Each vector of a strip takes a register for its values, and one for each row's sum.
    const int64_t most = std::clamp<int64_t>((work_.target.vector_registers - 2) / (rows_ + 1), 1, 8);
    const int64_t vectors = ceil_div(work_.outputs, lanes_).offset();
    const int64_t strip = ceil_div(vectors, ceil_div(vectors, most)).offset() * lanes_;
    k_.for_each(floor_div(work_.group.length, rows_), [&](const Size& tile) {
      for_strips(work_.outputs, strip, [&](const Size& column, int64_t width) { weigh_values(tile, column, width); });
    });
  }

 private:
  Reg zero() const { return k_.constant(DType::f32, 0, lanes_); }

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

  /// `width` features from `feature` on, each with keys along the lanes.
  Regs key_columns(const Lanes& at, const Size& feature, int64_t width) const {
    Regs square;
    if (work_.has_keys_along_rows) {
      for (int64_t step = 0; step < width; ++step)
        square.push_back(work_.element(kKeys, at, at.position, feature + step));
      return square;
    }
    for (int lane = 0; lane < lanes_; ++lane) {
      const Size key = at.position + lane;
      square.push_back(run_of(kKeys, at.mask.valid() ? k_.index(k_.value(min(key, work_.keys - 1)), work_.keys) : key,
                              feature, width));
    }
    return transpose_square(k_, std::move(square));
  }

  /// Adds the terms of `width` features to the products of a tile and a vector of keys, and asks for their values.
  void add_products(const Size& tile, const Lanes& at, const Size& feature, int64_t width) const {
    for (int lane = 0; lane < lanes_ && !at.mask.valid(); ++lane)
      prefetch_sources(k_, work_.graph, work_.node.operands[kValues],
                       work_.position_in(kValues, at.position + lane, feature), at.position);
    const Regs columns = key_columns(at, feature, width);
    const auto place = [&](int64_t row) {
      return work_.score_address(tile * rows_ + row, at.position - work_.block.start);
    };
    Regs sums;
    for (int64_t row = 0; row < rows_; ++row) sums.push_back(k_.load(place(row), lanes_));
    const Reg queries =
        k_.advance(work_.query_rows, (work_.group.start + tile * rows_) * work_.feature_stride + feature);
    for (int64_t step = 0; step < width; ++step) {
      for (int64_t row = 0; row < rows_; ++row) {
        const Reg query = k_.load(k_.advance(queries, row * work_.feature_stride + step), 1);
        sums[row] = k_.apply(Function::fma, {query, columns[step], sums[row]});
      }
    }
    for (int64_t row = 0; row < rows_; ++row) k_.store(place(row), sums[row]);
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
  int64_t rows_ = kMostTileRows;
};

}  // namespace

AttentionProducts direct_products(const AttentionWork& work) {
  const DirectProducts direct(work);
  return {.tile_rows = direct.tile_rows(),
          .multiply_keys = [direct] { direct.multiply_keys(); },
          .multiply_values = [direct] { direct.multiply_values(); }};
}

}  // namespace tenon::cpu

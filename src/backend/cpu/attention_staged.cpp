// Attention's products for many rows. A block of keys and of values is computed into panels, which register tiles read.

#include <algorithm>
#include <functional>
#include <utility>

#include "backend/cpu/attention_work.h"
#include "backend/cpu/tile.h"
#include "ops/linear.h"

namespace tenon::cpu {
namespace {

using namespace kernel;

class StagedProducts {
 public:
  explicit StagedProducts(const AttentionWork& work)
      : work_(work),
        k_(work.k),
        key_tile_(std::max<int64_t>(2 * work.lanes, kPanelWidth)),
        key_rows_(k_.scratch(DType::f32, kKeyBlock * work.feature_stride)),
        key_panels_(k_.scratch(DType::f32, kKeyBlock * work.feature_stride)),
        value_panels_(k_.scratch(DType::f32, kKeyBlock * work.output_stride)) {}

  void stage() const {
    work_.has_keys_along_rows ? copy_keys() : transpose_keys();
    work_.stage(kValues, work_.block, value_depth(work_.block.length), [&](const Size& row, const Size& column) {
      return in_panels(k_, value_panels_, kKeyBlock, row, column);
    });
  }

  void multiply_keys() const {
    const Reg queries = k_.advance(work_.query_rows, work_.group.start * work_.feature_stride);
    const Product product{queries, work_.feature_stride, key_panels_, work_.feature_stride, key_tile_};
    for_tiles(work_.block.length, key_tile_, [&](const Size& tile, const Size& first) {
      const Size seen = work_.seen(tile);
      // Every key that is scored needs its product: adding minus infinity would not hide a NaN that was left there.
      k_.for_each(seen == work_.block.length ? 1 : min(max(round_up(seen, kKeyStep) - first, 0), 1), [&](const Size&) {
        multiply(product, tile, first, work_.features,
                 [&](const Size& row, const Size& key, Reg sum) { k_.store(work_.score_address(row, key), sum); });
      });
    });
  }

  /// Asks for one key of the next block, and its value.
  void look_ahead(const Size& row) const {
    const Size key = work_.block.start + kKeyBlock + work_.group.start + row;
    k_.for_each(min(min(kKeyBlock - work_.group.start - row, work_.keys - key), 1), [&](const Size& once) {
      work_.prefetch(kKeys, key + once, 0, work_.features);
      work_.prefetch(kValues, key + once, 0, work_.outputs);
    });
  }

  void multiply_values() const {
    const Product product{work_.scores, kScoreStride, value_panels_, kKeyBlock, work_.value_tile};
    for_tiles(work_.outputs, work_.value_tile, [&](const Size& tile, const Size& first) {
      multiply(product, tile, first, value_depth(work_.seen(tile)),
               [&](const Size& row, const Size& column, Reg sum) { work_.add_to_sums(row, column, sum); });
    });
  }

 private:
  /// Rows in scratch memory times panels there, in strips of `width`.
  struct Product {
    Reg rows;
    int64_t row_stride;
    Reg panels;
    int64_t panel_depth;
    int64_t width;
  };

  /// A number of keys, made even for the sake of unrolling by one more, whose weight is zero.
  static Size value_depth(const Size& keys) { return round_up(keys, 2); }

  void copy_keys() const {
    k_.for_each(work_.features, [&](const Size& feature) {
      const auto place = [&](const Size& key) {
        return in_panels(k_, key_panels_, work_.feature_stride, feature, key);
      };
      // What lies past the last key is multiplied too, and a subnormal there would be slow.
      k_.store(place(round_up(work_.block.length, key_tile_) - work_.lanes), k_.constant(DType::f32, 0, work_.lanes));
      for_vectors(k_, work_.block, work_.lanes, [&](const Lanes& at) {
        k_.store(place(at.position - work_.block.start), work_.element(kKeys, at, at.position, feature));
      });
    });
  }

  void transpose_keys() const {
    const int lanes = work_.lanes;
    const Size count = round_up(work_.block.length, key_tile_);
    const auto in_rows = [&](const Size& row, const Size& column) {
      return k_.advance(key_rows_, row * work_.feature_stride + column);
    };
    work_.stage(kKeys, work_.block, count, in_rows);
    k_.for_each(floor_div(count, lanes), [&](const Size& down) {
      k_.for_each(ceil_div(work_.features, lanes), [&](const Size& across) {
        Regs square;
        for (int row = 0; row < lanes; ++row)
          square.push_back(k_.load(in_rows(down * lanes + row, across * lanes), lanes));
        square = transpose_square(k_, std::move(square));
        for (int row = 0; row < lanes; ++row)
          k_.store(in_panels(k_, key_panels_, work_.feature_stride, across * lanes + row, down * lanes), square[row]);
      });
    });
  }

  /// Emits `body` for each tile of the group in each strip of `width` of the columns, with the strip's first column.
  void for_tiles(const Size& columns, int64_t width, const std::function<void(const Size&, const Size&)>& body) const {
    k_.for_each(ceil_div(columns, width), [&](const Size& strip) {
      k_.for_each(ceil_div(work_.group.length, kTileRows), [&](const Size& tile) { body(tile, strip * width); });
    });
  }

  void multiply(const Product& product, const Size& tile, const Size& first, const Size& depth,
                const std::function<void(const Size& row, const Size& column, Reg sum)>& use) const {
    TileOperands operands{.panels = in_panels(k_, product.panels, product.panel_depth, 0, first),
                          .panel_stride = product.panel_depth * kPanelWidth,
                          .columns = product.width,
                          .lanes = work_.lanes,
                          .depth = depth,
                          .unroll = mod(depth, 2) == 0 ? 2 : 1};
    for (int row = 0; row < kTileRows; ++row)
      operands.rows.push_back(k_.advance(product.rows, (tile * kTileRows + row) * product.row_stride));
    multiply_tile(k_, operands,
                  [&](int row, int64_t column, Reg sum) { use(tile * kTileRows + row, first + column, sum); });
  }

  const AttentionWork& work_;
  Builder& k_;
  int64_t key_tile_;
  Reg key_rows_, key_panels_, value_panels_;
};

}  // namespace

AttentionProducts staged_products(const AttentionWork& work) {
  const StagedProducts staged(work);
  return {.tile_rows = kTileRows,
          .enter_block = [staged] { staged.stage(); },
          .multiply_keys = [staged] { staged.multiply_keys(); },
          .look_ahead = [staged](const Size& row) { staged.look_ahead(row); },
          .multiply_values = [staged] { staged.multiply_values(); }};
}

}  // namespace tenon::cpu

// The contraction generator. A task is a block of rows times a few panels. Its sums collect in scratch memory, and
// the epilogue is one rolled loop over those of a tile, which keeps the code small and lets its stores overlap the
// next. Only a shallow product's full tiles go through a cheap epilogue straight from their registers.
#include <algorithm>
#include <numeric>

#include "backend/cpu/generators.h"
#include "backend/cpu/left_rows.h"
#include "backend/cpu/saturation.h"
#include "backend/cpu/tile.h"
#include "kernel/epilogue.h"
#include "ops/linear.h"

namespace tenon::cpu {
namespace {

using namespace kernel;

/// The rows of the tile that finishes a block where full tiles would waste more.
constexpr int kShortTileRows = 4;
constexpr int64_t kMostRows = 204;
constexpr int64_t kCacheLine = 64;
constexpr int64_t kStagedElements = 1 << 16;
constexpr int64_t kShallowDepth = 128;
constexpr int64_t kShallowSums = 7680;
/// So few weights stay in the first-level cache, and need not be asked for.
constexpr int64_t kFewWeights = 8192;

/// The rows of a block that is copied a chunk at a time, in bands of `kPanelWidth`.
constexpr int64_t kMostBandedRows = 96;

/// The most rows and columns of one task.
struct Block {
  Size rows;
  int64_t columns;
};

Block block_for(const Size& depth, const Size& columns, int64_t tile_columns, bool in_place) {
  const int64_t step = std::lcm(tile_columns, kWidestTile);
  const int64_t all = columns.constant() ? std::max(round_up(columns, step).offset(), step) : INT32_MAX;
  // Copying the rows must be paid for by more columns, and the copy should stay in the second-level cache.
  if (!in_place)
    return {min(max(floor_div(kStagedElements, max(depth, 1)), 48), kMostRows), std::min(all, 3 * kWidestTile)};
  // A shallow product is bound by writing its result, which goes best in whole rows, from sums in the first-level
  // cache.
  if (at_most(depth, kShallowDepth) == Truth::yes && columns.constant()) {
    const int64_t width = std::min(all, 4 * kWidestTile / step * step);
    return {columns.offset() <= tile_columns ? kMostRows : kShallowSums / width, width};
  }
  return {kMostRows, step};
}

/// As many columns as pay for the copy, in blocks of about one size.
Block banded_block(const Size& columns, int64_t tile_columns) {
  const int64_t step = std::lcm(tile_columns, kWidestTile);
  const int64_t most = 6 * kWidestTile;
  if (!columns.constant()) return {kMostBandedRows, 3 * kWidestTile};
  return {kMostBandedRows, round_up(ceil_div(columns, ceil_div(columns, most)), step).offset()};
}

class ContractionGenerator {
 public:
  ContractionGenerator(const Unit& unit, const Target& target)
      : k_(unit),
        unit_(unit),
        graph_(unit.graph),
        node_(graph_[unit.anchor]),
        target_(target),
        element_(graph_.operand(node_).type.dtype),
        lanes_(target.lanes()),
        tile_columns_(tile_columns_for(node_.shape().back(), target)),
        left_(k_, graph_, node_, lanes_),
        depth_(left_.depth()),
        columns_(node_.shape().back()),
        panels_(graph_.operand(node_, 1).shape().end()[-3]) {}

  Kernel run() {
    const Size batches = product(left_.batch_shape());
    const Size rows = product(left_.row_shape());
    checks_bytes_ = element_ == DType::u8 && target_.byte_dot == ByteDot::pairs && left_.step() == 1 && rows != 1;
    is_direct_ = !left_.is_banded() && !checks_bytes_ && columns_.constant() && !has_costly_epilogue(unit_) &&
                 (at_most(depth_, kShallowDepth) == Truth::yes || (has_few_weights() && is_one_chunk()));
    Block block = block_for(depth_, columns_, tile_columns_, left_.is_in_place());
    if (left_.is_banded()) block = banded_block(columns_, tile_columns_);
    block_columns_ = block.columns;
    const Size column_blocks = ceil_div(columns_, block_columns_);
    const Size block_rows =
        round_up(rows_per_task(rows, block.rows, batches * column_blocks), left_.is_banded() ? kPanelWidth : 1);
    sums_ = k_.scratch(node_.type.dtype, (block_rows + kShortTileRows) * block_columns_);
    left_.reserve(block_rows);
    if (checks_bytes_) large_rows_ = k_.scratch(DType::i64, block_rows);

    for_each_task(k_, unit_, {batches, ceil_div(rows, block_rows), column_blocks}, lanes_, [&](const Position& task) {
      batch_ = task[0];
      row_span_ = piece_of(rows, block_rows, task[1]);
      if (!row_span_.length.constant()) row_span_.length = k_.index(k_.value(row_span_.length - 1), block_rows) + 1;
      column_span_ = piece_of(columns_, block_columns_, task[2]);
      multiply_block();
    });
    return k_.finish();
  }

 private:
  void multiply_block() {
    left_.enter_block(batch_, row_span_);
    if (!is_one_chunk()) clear_sums();
    // Where many rows are usual, a lone one can do with a short tile.
    several_ = left_.row_shape().size() > 2 ? 1 : min(row_span_.length - 1, 1);
    strips_ = several_ * ceil_div(column_span_.length, tile_columns_) +
              (1 - several_) * ceil_div(column_span_.length, kWidestTile);
    k_.for_each(chunks(), [&](const Size& chunk) {
      chunk_ = chunk;
      depth_span_ = piece_of(depth_, left_.chunk_size(), chunk);
      if (at_most(1, depth_) != Truth::yes) depth_span_.length = min(depth_span_.length, depth_);
      left_.enter_chunk(depth_span_);
      if (checks_bytes_) check_rows();
      if (is_direct_) k_.for_each(full_tiles(), [&](const Size& number) { multiply_across(number * kTileRows); });
      k_.for_each(strips_, [&](const Size& strip) { multiply_strip(strip); });
    });
  }

  Size chunks() const { return max(ceil_div(depth_, left_.chunk_size()), 1); }
  bool is_one_chunk() const { return chunks() == 1; }
  bool has_few_weights() const {
    return at_most(depth_ * columns_ * product(left_.batch_shape()), kFewWeights) == Truth::yes;
  }

  void clear_sums() {
    k_.for_each((row_span_.length + kShortTileRows) * (block_columns_ / lanes_), [&](const Size& vector) {
      k_.store(k_.advance(sums_, vector * lanes_), k_.constant(node_.type.dtype, 0, lanes_));
    });
  }

  /// Where a chunk of the panel that holds a column of the block starts.
  Reg panel_address(const Size& column, const Size& chunk) {
    const Size panel = batch_ * panels_ + floor_div(column_span_.start + column, kPanelWidth);
    return k_.advance(k_.buffer(graph_.operand(node_, 1).integers[0]),
                      (panel * depth_ + chunk * left_.chunk_size()) * kPanelWidth);
  }

  /// Notes which rows of the chunk have bytes that could saturate.
  void check_rows() {
    has_large_rows_ = k_.fold(several_ * row_span_.length, {k_.value(0)}, [&](const Size& row, const Regs& so_far) {
      const Reg is_large = has_large_pair(
          k_, DType::u8, left_.runs(), left_.run_length(),
          [&](const Size& run) { return k_.advance(left_.address(row), left_.run_offset(run)); }, lanes_);
      k_.store(k_.advance(large_rows_, row), is_large);
      return Regs{k_.apply(Function::bit_or, {so_far[0], is_large})};
    })[0];
  }

  /// 1 if both the chunk's rows and its strip from `column` have such bytes, else 0.
  Reg may_saturate(const Size& column) {
    return k_.fold(k_.index(has_large_rows_, 2), {k_.value(0)}, [&](const Size& zero, const Regs&) {
      return Regs{has_large_pair(
          k_, DType::i8, tile_columns_ / kPanelWidth, depth_span_.length * kPanelWidth,
          [&](const Size& panel) { return panel_address(column + zero + panel * kPanelWidth, chunk_); }, lanes_)};
    })[0];
  }

  /// Completes `tile` as the one from a row and a column of the block. In a short tile, a row past the block's end
  /// reads the last one again.
  TileOperands tile_at(const Size& row, int rows, const Size& column, TileOperands tile) {
    for (int down = 0; down < rows; ++down) {
      tile.rows.push_back(
          left_.address(rows == kShortTileRows && down > 0 ? min(row + down, row_span_.length - 1) : row + down));
    }
    tile.panels = panel_address(column, chunk_);
    tile.panel_stride = depth_ * kPanelWidth;
    tile.lanes = lanes_;
    tile.step = left_.step();
    tile.element = element_;
    tile.target = target_;
    tile.depth = left_.run_length();
    tile.runs = left_.runs();
    tile.run_offset = [this](const Size& run) { return left_.run_offset(run); };
    tile.unroll = rows == kTileRows ? unroll_for(left_.whole_run_length()) : 1;
    // These leave no register to spare, and LLVM would need more to reorder the sums of several steps.
    if (checks_bytes_) tile.unroll = std::gcd(tile.unroll, tile.has_small_bytes ? 2 : 1);
    return tile;
  }

  /// Adds a tile to the sums.
  void multiply(const Size& row, int rows, const Size& column, const TileOperands& tile) {
    const Reg corner = k_.advance(sums_, row * block_columns_ + column);
    multiply_tile(k_, tile_at(row, rows, column, tile), [&](int down, int64_t across, Reg sum) {
      const Reg address = k_.advance(corner, down * block_columns_ + across);
      k_.store(address, is_one_chunk() ? sum : k_.apply(Function::add, {k_.load(address, lanes_), sum}));
    });
  }

  /// Emits `body` for when `count`, which is at most 1, is positive. It gets a zero that keeps its addresses inside.
  void when(const Size& count, const std::function<void(const Size& zero)>& body) { k_.for_each(count, body); }

  /// Adds a tile of several rows to the sums. One of bytes goes the quick way, unless that could saturate.
  void multiply_checked(const Size& row, int rows, const Size& column, TileOperands tile, Reg strip_may_saturate) {
    if (!checks_bytes_) return multiply(row, rows, column, tile);
    Reg large = k_.value(0);
    for (int down = 0; down < rows; ++down) {
      const Reg address = k_.advance(large_rows_, min(row + down, row_span_.length - 1));
      large = k_.apply(Function::bit_or, {large, k_.load(address, 1)});
    }
    const Size is_slow = k_.index(k_.apply(Function::bit_and, {large, strip_may_saturate}), 2);
    when(is_slow, [&](const Size& zero) { multiply(row + zero, rows, column, tile); });
    tile.has_small_bytes = true;
    when(1 - is_slow, [&](const Size& zero) { multiply(row + zero, rows, column, tile); });
  }

  /// The block's tiles of `kTileRows`. Short ones take the other rows, with at most one to spare.
  Size full_tiles() const {
    const Size pairs = ceil_div(row_span_.length, 2);
    return min(max(floor_div(pairs - 2 * mod(-pairs, 3), 3), 0), floor_div(row_span_.length, kTileRows));
  }

  /// Runs full tiles across the block, so that the addresses of their rows are found once for all the strips.
  void multiply_across(const Size& row) {
    const Size strips = floor_div(column_span_.length, tile_columns_);
    k_.for_each(strips, [&](const Size& strip) { finish_tile(row, strip * tile_columns_, tile_columns_); });
    const int64_t rest = columns_.offset() % tile_columns_;
    when(rest == 0 ? 0 : min(column_span_.length - strips * tile_columns_, 1),
         [&](const Size& zero) { finish_tile(row, (strips + zero) * tile_columns_, rest); });
  }

  /// Multiplies a full tile of `width` columns, and stores it through the epilogue.
  void finish_tile(const Size& row, const Size& column, int64_t width) {
    Shape rows;
    for (int down = 0; down < kTileRows; ++down) rows.push_back(left_.whole_row(row + down));
    const TileOperands tile = tile_at(row, kTileRows, column, {.columns = round_up(width, lanes_).offset()});
    multiply_tile(k_, tile, [&](int down, int64_t across, Reg sum) {
      Lanes at{k_.index(k_.value(column_span_.start + column + across), columns_), lanes_};
      if (width - across < lanes_)
        at.mask = k_.apply(Function::less, {k_.lane_numbers(DType::i32, lanes_),
                                            k_.constant(DType::i32, static_cast<double>(width - across))});
      store_through_epilogue(k_, unit_, at, left_.position_of(rows[down], at.position), sum);
    });
  }

  /// Runs the tiles down one strip of columns, and after the last strip their epilogue. Between them they ask for the
  /// part of the panels that comes next, which after the task's last strip is the first of the next task.
  void multiply_strip(const Size& strip) {
    const Size& rows = row_span_.length;
    const Size done = is_direct_ ? full_tiles() * kTileRows : 0;
    const Size full = is_direct_ ? 0 : full_tiles();
    const Size tiles = full + ceil_div(rows - full_tiles() * kTileRows, kShortTileRows);

    const int64_t strips = block_columns_ / tile_columns_;
    const Size next_chunk = chunk_ + floor_div(strip + 1, strips);
    const Size next_strip = mod(strip + 1, strips) + floor_div(next_chunk, chunks()) * strips;
    const Reg next = panel_address(next_strip * tile_columns_, mod(next_chunk, chunks()));
    const Size stride = ceil_div(kPanelWidth, max(tiles, 1));
    const bool few_weights = is_direct_ || has_few_weights();
    const Size is_last_chunk = chunk_ + 2 - chunks();
    const Size is_last = is_last_chunk + strip + 1 - strips_;
    const Size column = strip * tile_columns_;
    const Reg saturates = checks_bytes_ ? may_saturate(column) : Reg{};

    k_.for_each(tiles, [&](const Size& number) {
      const Size is_full = is_direct_ ? 0 : min(max(full - number, 0), 1);
      const Size first = done + number * kShortTileRows + min(number, full) * (kTileRows - kShortTileRows);
      const Size height = min(kShortTileRows + is_full * (kTileRows - kShortTileRows), rows - first);
      k_.for_each(height * max(is_last_chunk - strip, 0), [&](const Size& row) { prefetch_row(first + row); });
      const TileOperands tile{.columns = tile_columns_,
                              .prefetch = few_weights ? Reg{} : k_.advance(next, number * stride * depth_span_.length),
                              .prefetch_stride = stride};
      when(is_full, [&](const Size& zero) { multiply_checked(first + zero, kTileRows, column, tile, saturates); });
      when(several_ - is_full,
           [&](const Size& zero) { multiply_checked(first + zero, kShortTileRows, column, tile, saturates); });
      // A single row needs the widest tile to have enough sums to keep the multipliers busy.
      // With a depth of 1 there is no loop to keep its loads from the panels inside, so their address needs the zero
      // too.
      when(1 - several_,
           [&](const Size& zero) { multiply(zero, 1, (strip + zero) * kWidestTile, {.columns = kWidestTile}); });
      k_.for_each(height * max(is_last, 0), [&](const Size& row) { finish_row(first + row); });
    });
  }

  void prefetch_row(const Size& row) {
    const Size target = left_.whole_row(row);
    const int64_t step = kCacheLine / size_of(graph_[graph_.outputs()[0].node].type.dtype);
    k_.for_each(ceil_div(column_span_.length, step), [&](const Size& line) {
      const Size column = k_.index(k_.value(column_span_.start + line * step), columns_);
      prefetch_epilogue(k_, unit_, left_.position_of(target, column), target);
    });
  }

  void finish_row(const Size& row) {
    const Size target = left_.whole_row(row);
    int lanes = epilogue_lanes(unit_, lanes_);
    // Sums of bytes come so fast that the wait for each step of their requantisation shows.
    if (element_ == DType::u8 && lanes > lanes_ && mod(columns_, 2 * lanes) == 0 && 2 * lanes <= tile_columns_)
      lanes *= 2;
    for_vectors(k_, column_span_, lanes, [&](const Lanes& at) {
      const Reg sum = k_.load(k_.advance(sums_, row * block_columns_ + at.position - column_span_.start), at.count);
      store_through_epilogue(k_, unit_, at, left_.position_of(target, at.position), sum);
    });
  }

  Builder k_;
  const Unit& unit_;
  const Graph& graph_;
  const Node& node_;
  const Target& target_;
  DType element_;  ///< Of the left operand.
  int lanes_;
  int64_t tile_columns_;
  LeftRows left_;
  Size depth_;
  Size columns_;
  Size panels_;

  bool is_direct_ = false;     ///< Whether full tiles go from their registers through the epilogue.
  bool checks_bytes_ = false;  ///< Whether tiles choose their instructions by what could saturate.
  int64_t block_columns_ = 0;
  Reg sums_;
  Reg large_rows_;  ///< For each row, 1 if its bytes could saturate.

  // The part of the product that the code being emitted works on.
  Size batch_;
  Span row_span_;
  Span column_span_;
  Size several_;  ///< 1 if the block has several rows, else 0.
  Size strips_;
  Size chunk_;
  Span depth_span_;
  Reg has_large_rows_;
};

}  // namespace

Kernel generate_contraction(const Unit& unit, const Target& target) { return ContractionGenerator(unit, target).run(); }

}  // namespace tenon::cpu

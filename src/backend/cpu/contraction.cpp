// The contraction generator. A task is a block of rows times a few panels. Its sums collect in scratch memory, and
// the epilogue is one rolled loop over those of a tile, which keeps the code small and lets its stores overlap the
// next. Only a shallow product's full tiles go through a cheap epilogue straight from their registers. The summed axis
// is counted in 32-bit words, each of which is one f32, two bf16 or four bytes.
#include <algorithm>
#include <numeric>

#include "backend/cpu/generators.h"
#include "backend/cpu/tile.h"
#include "kernel/epilogue.h"
#include "ops/linear.h"
#include "plan/prologue.h"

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
/// Rows that lie in runs of fewer elements than this are copied first.
constexpr int64_t kShortestRun = 8;

/// The rows of a block that is copied a chunk at a time, in bands of `kPanelWidth`.
constexpr int64_t kMostBandedRows = 96;
constexpr int64_t kStepsAhead = 12;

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
        word_(word_length(element_)),
        lanes_(target.lanes()),
        tile_columns_(tile_columns_for(node_.shape().back(), target)) {
    const Shape& left = graph_.operand(node_).shape();
    const auto first_row_axis = left.begin() + (graph_.operand(node_, 1).type.rank() - 3);
    batch_shape_ = {left.begin(), first_row_axis};
    row_shape_ = {first_row_axis, left.end() - 1};
    depth_ = ceil_div(left.back(), word_);
    columns_ = node_.shape().back();
    panels_ = graph_.operand(node_, 1).shape().end()[-3];
  }

  Kernel run() {
    const Size batches = product(batch_shape_);
    const Size rows = product(row_shape_);
    batch_ = Size::index("batch", batches);
    if (!reads_columns(graph_, node_)) {
      run_ = longest_run();
    } else if (const std::optional<int64_t> step = step_in_place()) {
      step_ = *step;
      run_ = longest_run();
    }
    is_banded_ = reads_columns(graph_, node_) && !run_;
    if (is_banded_) step_ = kPanelWidth;
    if (run_ && *run_ != depth_) chunk_size_ -= chunk_size_ % run_->offset();
    is_direct_ = !is_banded_ && columns_.constant() && !has_costly_epilogue(unit_) &&
                 (at_most(depth_, kShallowDepth) == Truth::yes || (has_few_weights() && is_one_chunk()));
    Block block = block_for(depth_, columns_, tile_columns_, run_.has_value());
    if (is_banded_) block = banded_block(columns_, tile_columns_);
    block_columns_ = block.columns;
    const Size column_blocks = ceil_div(columns_, block_columns_);
    const Size block_rows =
        round_up(rows_per_task(rows, block.rows, batches * column_blocks), is_banded_ ? kPanelWidth : 1);
    sums_ = k_.scratch(node_.type.dtype, (block_rows + kShortTileRows) * block_columns_);
    if (!run_) staged_ = k_.scratch(element_, block_rows * (is_banded_ ? band_depth() : staged_stride() * word_));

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
    if (!run_ && !is_banded_) stage_rows();
    if (!is_one_chunk()) clear_sums();
    // Where many rows are usual, a lone one can do with a short tile.
    several_ = row_shape_.size() > 2 ? 1 : min(row_span_.length - 1, 1);
    strips_ = several_ * ceil_div(column_span_.length, tile_columns_) +
              (1 - several_) * ceil_div(column_span_.length, kWidestTile);
    k_.for_each(chunks(), [&](const Size& chunk) {
      chunk_ = chunk;
      depth_span_ = piece_of(depth_, chunk_size_, chunk);
      if (at_most(1, depth_) != Truth::yes) depth_span_.length = min(depth_span_.length, depth_);
      if (is_banded_) stage_bands();
      if (is_direct_) k_.for_each(full_tiles(), [&](const Size& number) { multiply_across(number * kTileRows); });
      k_.for_each(strips_, [&](const Size& strip) { multiply_strip(strip); });
    });
  }

  Size chunks() const { return max(ceil_div(depth_, chunk_size_), 1); }
  bool is_one_chunk() const { return chunks() == 1; }
  bool has_few_weights() const { return at_most(depth_ * columns_ * product(batch_shape_), kFewWeights) == Truth::yes; }

  /// The position in the left operand, or in the result, of a column of a row.
  Position position_of(const Size& row, const Size& column) const {
    Position position = unflatten(batch_, batch_shape_);
    for (Size& coordinate : unflatten(row, row_shape_)) position.push_back(std::move(coordinate));
    position.push_back(column);
    return position;
  }

  /// A row of the block as an index over all the rows.
  Size whole_row(const Size& row) { return k_.index(k_.value(row_span_.start + row), product(row_shape_)); }

  /// Where an element of the left operand lies, if that is just a view of an input.
  std::optional<Location> locate(const Size& row, const Size& step) const {
    return locate_element(graph_, node_.operands[0], position_of(row, step));
  }
  /// How far a run lies from the start of its row.
  Size run_offset(const Size& run, const Size& length) const {
    return floor_div(locate(0, run * length * word_)->offset - locate(0, 0)->offset, word_);
  }

  /// The length of the runs in which the rows of the left operand lie, if tiles can read them there. A row of a matrix
  /// is one run, and a convolution's patch has one for each row of its filter.
  std::optional<Size> longest_run() const {
    const Size row = Size::index("row", product(row_shape_));
    const auto lies_in_runs = [&](const Size& length) {
      const Size run = Size::index("run", floor_div(depth_, length));
      const Size step = Size::index("step", length * word_);
      return locate(row, run * length * word_ + step)->offset ==
             locate(row, 0)->offset + run_offset(run, length) * word_ + step * step_;
    };
    if (depth_ == 0 || has_ragged_word() || !locate(row, 0) || mod(locate(row, 0)->offset, word_) != 0)
      return std::nullopt;
    if (lies_in_runs(depth_)) return depth_;
    for (int64_t length = kDepthChunk; (depth_.constant() || step_ > 1) && length * word_ >= kShortestRun; --length) {
      if (mod(depth_, length) == 0 && lies_in_runs(length)) return length;
    }
    return std::nullopt;
  }

  /// How far apart the steps of a transposed left operand lie, if it has too few columns to pay for a copy.
  std::optional<int64_t> step_in_place() const {
    if (at_most(columns_, kWidestTile) != Truth::yes || !locate(0, 0)) return std::nullopt;
    const std::optional<int64_t> step = (locate(0, 1)->offset - locate(0, 0)->offset).constant();
    return step && *step > 1 && *step <= kWidestTile ? step : std::nullopt;
  }

  bool has_ragged_word() const { return mod(graph_.operand(node_).shape().back(), word_) != 0; }

  void clear_sums() {
    k_.for_each((row_span_.length + kShortTileRows) * (block_columns_ / lanes_), [&](const Size& vector) {
      k_.store(k_.advance(sums_, vector * lanes_), k_.constant(node_.type.dtype, 0, lanes_));
    });
  }

  /// The distance between staged rows, with room for a last vector that starts anywhere.
  Size staged_stride() const { return round_up(depth_, lanes_) + lanes_; }

  /// Computes the block's rows into scratch memory.
  void stage_rows() {
    k_.for_each(row_span_.length, [&](const Size& row) {
      const Size source = whole_row(row);
      const Reg start = k_.advance(staged_, row * staged_stride() * word_);
      for_row_vectors(k_, graph_, node_.operands[0], lanes_, [&](const Lanes& at, const Size& step) {
        const Reg value = k_.splat(Body(k_, graph_, at).evaluate(node_.operands[0], position_of(source, step)), lanes_);
        k_.store(k_.advance(start, step), value);
      });
      if (has_ragged_word())
        k_.store(k_.advance(start, graph_.operand(node_).shape().back()), k_.constant(element_, 0, word_));
    });
  }

  /// The steps that a band has room for. One more than a chunk keeps bands out of each other's sets of the cache.
  Size band_depth() const { return min(depth_, chunk_size_) + 1; }
  /// Where a row of the block starts in its band, whose steps are `kPanelWidth` apart.
  Reg band_address(const Size& row) {
    return k_.advance(staged_, floor_div(row, kPanelWidth) * band_depth() * kPanelWidth + mod(row, kPanelWidth));
  }

  /// Copies a chunk of the block, with rows along the lanes, as they lie.
  void stage_bands() {
    k_.for_each(depth_span_.length, [&](const Size& step) {
      const Size source = k_.index(k_.value(depth_span_.start + step), depth_);
      const Size ahead = k_.index(k_.value(source + kStepsAhead), depth_);
      for_vectors(k_, row_span_, lanes_, [&](const Lanes& at) {
        const Reg value = Body(k_, graph_, at).evaluate(node_.operands[0], position_of(at.position, source));
        k_.store(k_.advance(band_address(at.position - row_span_.start), step * kPanelWidth), k_.splat(value, lanes_));
        prefetch_sources(k_, graph_, node_.operands[0], position_of(at.position, ahead), ahead);
      });
    });
  }

  bool has_several_runs() const { return run_ && *run_ != depth_; }

  Reg as_words(Reg address) { return word_ == 1 ? address : k_.reinterpret(address, DType::i32); }

  /// Where a row starts, or its chunk if it is one run.
  Reg row_address(const Size& row) {
    if (is_banded_) return band_address(row);
    if (!run_) return k_.advance(as_words(staged_), row * staged_stride() + depth_span_.start);
    const Location start = *locate(row_span_.start + row, 0);
    return k_.advance(as_words(k_.buffer(start.input)),
                      floor_div(start.offset, word_) + (has_several_runs() ? 0 : depth_span_.start * step_));
  }

  /// Where a chunk of the panel that holds a column of the block starts.
  Reg panel_address(const Size& column, const Size& chunk) {
    const Size panel = batch_ * panels_ + floor_div(column_span_.start + column, kPanelWidth);
    return k_.advance(k_.buffer(graph_.operand(node_, 1).integers[0]),
                      (panel * depth_ + chunk * chunk_size_) * kPanelWidth);
  }

  /// Completes `tile` as the one from a row and a column of the block. In a short tile, a row past the block's end
  /// reads the last one again.
  TileOperands tile_at(const Size& row, int rows, const Size& column, TileOperands tile) {
    for (int down = 0; down < rows; ++down) {
      tile.rows.push_back(
          row_address(rows == kShortTileRows && down > 0 ? min(row + down, row_span_.length - 1) : row + down));
    }
    tile.panels = panel_address(column, chunk_);
    tile.panel_stride = depth_ * kPanelWidth;
    tile.lanes = lanes_;
    tile.step = step_;
    tile.element = element_;
    tile.target = target_;
    tile.depth = has_several_runs() ? *run_ : depth_span_.length;
    if (has_several_runs()) {
      tile.runs = floor_div(depth_span_.length, *run_);
      tile.run_offset = [&](const Size& run) { return run_offset(floor_div(depth_span_.start, *run_) + run, *run_); };
    }
    tile.unroll = rows == kTileRows ? unroll_for(run_.value_or(depth_)) : 1;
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
    for (int down = 0; down < kTileRows; ++down) rows.push_back(whole_row(row + down));
    const TileOperands tile = tile_at(row, kTileRows, column, {.columns = round_up(width, lanes_).offset()});
    multiply_tile(k_, tile, [&](int down, int64_t across, Reg sum) {
      Lanes at{k_.index(k_.value(column_span_.start + column + across), columns_), lanes_};
      if (width - across < lanes_)
        at.mask = k_.apply(Function::less, {k_.lane_numbers(DType::i32, lanes_),
                                            k_.constant(DType::i32, static_cast<double>(width - across))});
      store_through_epilogue(k_, unit_, at, position_of(rows[down], at.position), sum);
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

    k_.for_each(tiles, [&](const Size& number) {
      const Size is_full = is_direct_ ? 0 : min(max(full - number, 0), 1);
      const Size first = done + number * kShortTileRows + min(number, full) * (kTileRows - kShortTileRows);
      const Size height = min(kShortTileRows + is_full * (kTileRows - kShortTileRows), rows - first);
      k_.for_each(height * max(is_last_chunk - strip, 0), [&](const Size& row) { prefetch_row(first + row); });
      const TileOperands tile{.columns = tile_columns_,
                              .prefetch = few_weights ? Reg{} : k_.advance(next, number * stride * depth_span_.length),
                              .prefetch_stride = stride};
      when(is_full, [&](const Size& zero) { multiply(first + zero, kTileRows, strip * tile_columns_, tile); });
      when(several_ - is_full,
           [&](const Size& zero) { multiply(first + zero, kShortTileRows, strip * tile_columns_, tile); });
      // A single row needs the widest tile to have enough sums to keep the multipliers busy.
      // With a depth of 1 there is no loop to keep its loads from the panels inside, so their address needs the zero
      // too.
      when(1 - several_,
           [&](const Size& zero) { multiply(zero, 1, (strip + zero) * kWidestTile, {.columns = kWidestTile}); });
      k_.for_each(height * max(is_last, 0), [&](const Size& row) { finish_row(first + row); });
    });
  }

  void prefetch_row(const Size& row) {
    const Size target = whole_row(row);
    const int64_t step = kCacheLine / size_of(graph_[graph_.outputs()[0].node].type.dtype);
    k_.for_each(ceil_div(column_span_.length, step), [&](const Size& line) {
      const Size column = k_.index(k_.value(column_span_.start + line * step), columns_);
      prefetch_epilogue(k_, unit_, position_of(target, column), target);
    });
  }

  void finish_row(const Size& row) {
    const Size target = whole_row(row);
    int lanes = epilogue_lanes(unit_, lanes_);
    // Sums of bytes come so fast that the wait for each step of their requantisation shows.
    if (element_ == DType::u8 && lanes > lanes_ && mod(columns_, 2 * lanes) == 0 && 2 * lanes <= tile_columns_)
      lanes *= 2;
    for_vectors(k_, column_span_, lanes, [&](const Lanes& at) {
      const Reg sum = k_.load(k_.advance(sums_, row * block_columns_ + at.position - column_span_.start), at.count);
      store_through_epilogue(k_, unit_, at, position_of(target, at.position), sum);
    });
  }

  Builder k_;
  const Unit& unit_;
  const Graph& graph_;
  const Node& node_;
  const Target& target_;
  DType element_;  ///< Of the left operand.
  int word_;       ///< The elements in a word.
  int lanes_;
  int64_t tile_columns_;
  int64_t chunk_size_ = kDepthChunk;

  Shape batch_shape_;
  Shape row_shape_;
  Size depth_;
  Size columns_;
  Size panels_;

  std::optional<Size> run_;
  bool is_banded_ = false;  ///< Whether the left operand lies transposed, and is copied a chunk at a time.
  bool is_direct_ = false;  ///< Whether full tiles go from their registers through the epilogue.
  int64_t step_ = 1;        ///< From one step of a row to the next, as tiles read it.
  int64_t block_columns_ = 0;
  Reg sums_;
  Reg staged_;

  // The part of the product that the code being emitted works on.
  Size batch_;
  Span row_span_;
  Span column_span_;
  Size several_;  ///< 1 if the block has several rows, else 0.
  Size strips_;
  Size chunk_;
  Span depth_span_;
};

}  // namespace

Kernel generate_contraction(const Unit& unit, const Target& target) { return ContractionGenerator(unit, target).run(); }

}  // namespace tenon::cpu

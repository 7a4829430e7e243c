// The contraction generator. A task is a block of rows times a few panels. Its sums collect in scratch memory, and
// the epilogue is one rolled loop over them, which keeps the code small.
#include <algorithm>

#include "backend/cpu/generators.h"
#include "backend/cpu/tile.h"
#include "kernel/epilogue.h"
#include "ops/linear.h"

namespace tenon::cpu {
namespace {

using namespace kernel;

/// The rows of the tile that finishes a block where full tiles would waste more.
constexpr int kShortTileRows = 4;
/// Rows that lie in shorter runs than this are copied first.
constexpr int64_t kShortestRun = 8;

/// The target's widest tile, or a narrower one if that leaves far fewer columns unused.
int64_t tile_columns_for(const Size& columns, const Target& target) {
  int64_t width = tile_vectors(target) * target.lanes();
  const auto covered = [&](int64_t step) { return round_up(columns, step).offset(); };
  while (columns.constant() && width > kPanelWidth && 4 * covered(width / 2) <= 3 * covered(width)) width /= 2;
  return width;
}

/// The most rows and columns of one task.
struct Block {
  int64_t rows;
  int64_t columns;
};

Block block_for(const Size& depth, const Size& columns, bool in_place) {
  // Copying the rows must be paid for by more columns.
  if (!in_place) return {204, 3 * kWidestTile};
  // A shallow product is bound by writing its result, which goes best in whole rows, from sums in the first-level
  // cache.
  if (at_most(depth, 128) == Truth::yes && columns.constant())
    return {30, std::clamp(round_up(columns, kWidestTile).offset(), kWidestTile, 4 * kWidestTile)};
  return {204, kWidestTile};
}

int unroll_for(const Size& depth) {
  int factor = 4;
  while (mod(depth, factor) != 0) --factor;
  return factor;
}

class ContractionGenerator {
 public:
  ContractionGenerator(const Unit& unit, const Target& target)
      : k_(unit),
        unit_(unit),
        graph_(unit.graph),
        node_(graph_[unit.anchor]),
        lanes_(target.lanes()),
        tile_columns_(tile_columns_for(node_.shape().back(), target)) {
    const Shape& left = graph_.operand(node_).shape();
    const auto first_row_axis = left.begin() + (graph_.operand(node_, 1).type.rank() - 3);
    batch_shape_ = {left.begin(), first_row_axis};
    row_shape_ = {first_row_axis, left.end() - 1};
    depth_ = left.back();
    columns_ = node_.shape().back();
    panels_ = graph_.operand(node_, 1).shape().end()[-3];
  }

  Kernel run() {
    const Size batches = product(batch_shape_);
    const Size rows = product(row_shape_);
    batch_ = Size::index("batch", batches);
    run_ = longest_run();
    if (run_ && *run_ != depth_) chunk_size_ -= chunk_size_ % run_->offset();
    const Block block = block_for(depth_, columns_, run_.has_value());
    block_columns_ = block.columns;
    const Size column_blocks = ceil_div(columns_, block_columns_);
    const Size block_rows = rows_per_task(rows, block.rows, batches * column_blocks);
    sums_ = k_.scratch(DType::f32, (block_rows + kShortTileRows) * block_columns_);
    if (!run_) staged_ = k_.scratch(DType::f32, block_rows * chunk_size_);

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
    if (!is_one_chunk()) clear_sums();
    k_.for_each(chunks(), [&](const Size& chunk) {
      chunk_ = chunk;
      depth_span_ = piece_of(depth_, chunk_size_, chunk);
      if (!run_) stage_rows();
      // Where many rows are usual, a lone one can do with a short tile.
      const Size several = row_shape_.size() > 2 ? 1 : min(row_span_.length - 1, 1);
      k_.for_each(1 - several, [&](const Size& row) { multiply_single_row(row); });
      k_.for_each(several * ceil_div(column_span_.length, tile_columns_),
                  [&](const Size& strip) { multiply_strip(strip); });
    });
    k_.for_each(row_span_.length, [&](const Size& row) { finish_row(row); });
  }

  Size chunks() const { return ceil_div(depth_, chunk_size_); }
  bool is_one_chunk() const { return chunks() == 1; }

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
    return locate(0, run * length)->offset - locate(0, 0)->offset;
  }

  /// The length of the runs in which the rows of the left operand lie, if tiles can read them there. A row of a matrix
  /// is one run, and a convolution's patch has one for each row of its filter.
  std::optional<Size> longest_run() const {
    const Size row = Size::index("row", product(row_shape_));
    const auto lies_in_runs = [&](const Size& length) {
      const Size run = Size::index("run", floor_div(depth_, length));
      const Size step = Size::index("step", length);
      return locate(row, run * length + step)->offset == locate(row, 0)->offset + run_offset(run, length) + step;
    };
    if (depth_ == 0 || !locate(row, 0)) return std::nullopt;
    if (lies_in_runs(depth_)) return depth_;
    for (int64_t length = kDepthChunk; depth_.constant() && length >= kShortestRun; --length) {
      if (depth_.offset() % length == 0 && lies_in_runs(length)) return length;
    }
    return std::nullopt;
  }

  void clear_sums() {
    k_.for_each((row_span_.length + kShortTileRows) * (block_columns_ / lanes_), [&](const Size& vector) {
      k_.store(k_.advance(sums_, vector * lanes_), k_.constant(DType::f32, 0, lanes_));
    });
  }

  /// Computes the block's rows for this chunk of the depth into scratch memory.
  void stage_rows() {
    k_.for_each(row_span_.length, [&](const Size& row) {
      const Size source = whole_row(row);
      for_vectors(k_, depth_span_, lanes_, [&](const Lanes& at) {
        const Reg value =
            k_.splat(Body(k_, graph_, at).evaluate(node_.operands[0], position_of(source, at.position)), lanes_);
        k_.store(k_.advance(staged_, row * chunk_size_ + at.position - depth_span_.start), value);
      });
    });
  }

  bool has_several_runs() const { return run_ && *run_ != depth_; }

  /// Where a row starts, or its chunk if it is one run.
  Reg row_address(const Size& row) {
    if (!run_) return k_.advance(staged_, row * chunk_size_);
    const Location start = *locate(row_span_.start + row, 0);
    return k_.advance(k_.buffer(start.input), start.offset + (has_several_runs() ? 0 : depth_span_.start));
  }

  /// Where a chunk of the panel that holds a column of the block starts.
  Reg panel_address(const Size& column, const Size& chunk) {
    const Size panel = batch_ * panels_ + floor_div(column_span_.start + column, kPanelWidth);
    return k_.advance(k_.buffer(graph_.operand(node_, 1).integers[0]),
                      (panel * depth_ + chunk * chunk_size_) * kPanelWidth);
  }

  /// Adds a tile to the sums, from a row and a column of the block. In a short tile, a row past the block's end reads
  /// the last one again.
  void multiply(const Size& row, int rows, const Size& column, TileOperands tile) {
    for (int down = 0; down < rows; ++down) {
      tile.rows.push_back(
          row_address(rows == kShortTileRows && down > 0 ? min(row + down, row_span_.length - 1) : row + down));
    }
    tile.panels = panel_address(column, chunk_);
    tile.panel_stride = depth_ * kPanelWidth;
    tile.lanes = lanes_;
    tile.depth = has_several_runs() ? *run_ : depth_span_.length;
    if (has_several_runs()) {
      tile.runs = floor_div(depth_span_.length, *run_);
      tile.run_offset = [&](const Size& run) { return run_offset(floor_div(depth_span_.start, *run_) + run, *run_); };
    }
    tile.unroll = rows == kTileRows ? unroll_for(run_.value_or(depth_)) : 1;
    const Reg corner = k_.advance(sums_, row * block_columns_ + column);
    multiply_tile(k_, tile, [&](int down, int64_t across, Reg sum) {
      const Reg address = k_.advance(corner, down * block_columns_ + across);
      k_.store(address, is_one_chunk() ? sum : k_.apply(Function::add, {k_.load(address, lanes_), sum}));
    });
  }

  /// A single row needs the widest tile to have enough sums to keep the multipliers busy.
  void multiply_single_row(const Size& row) {
    k_.for_each(ceil_div(column_span_.length, kWidestTile),
                [&](const Size& strip) { multiply(row, 1, strip * kWidestTile, {.columns = kWidestTile}); });
  }

  /// Runs the tiles down one strip of columns. Between them they ask for the part of the panels that comes next, which
  /// after the task's last strip is the first of the next task.
  void multiply_strip(const Size& strip) {
    const Size& rows = row_span_.length;
    const Size pairs = ceil_div(rows, 2);
    const Size full_tiles = min(max(floor_div(pairs - 2 * mod(-pairs, 3), 3), 0), floor_div(rows, kTileRows));
    const Size short_tiles = ceil_div(rows - full_tiles * kTileRows, kShortTileRows);

    const int64_t strips = block_columns_ / tile_columns_;
    const Size next_chunk = chunk_ + floor_div(strip + 1, strips);
    const Size next_strip = mod(strip + 1, strips) + floor_div(next_chunk, chunks()) * strips;
    const Reg next = panel_address(next_strip * tile_columns_, mod(next_chunk, chunks()));
    const Size stride = ceil_div(kPanelWidth, full_tiles + short_tiles);
    const auto tile = [&](const Size& number, const Size& row, int height) {
      const Reg prefetch = k_.advance(next, number * stride * depth_span_.length);
      multiply(row, height, strip * tile_columns_,
               {.columns = tile_columns_, .prefetch = prefetch, .prefetch_stride = stride});
    };
    k_.for_each(full_tiles, [&](const Size& number) { tile(number, number * kTileRows, kTileRows); });
    k_.for_each(short_tiles, [&](const Size& number) {
      tile(full_tiles + number, full_tiles * kTileRows + number * kShortTileRows, kShortTileRows);
    });
  }

  void finish_row(const Size& row) {
    const Size target = whole_row(row);
    for_vectors(k_, column_span_, lanes_, [&](const Lanes& at) {
      const Reg sum = k_.load(k_.advance(sums_, row * block_columns_ + at.position - column_span_.start), lanes_);
      store_through_epilogue(k_, unit_, at, position_of(target, at.position), sum);
    });
  }

  Builder k_;
  const Unit& unit_;
  const Graph& graph_;
  const Node& node_;
  int lanes_;
  int64_t tile_columns_;
  int64_t chunk_size_ = kDepthChunk;

  Shape batch_shape_;
  Shape row_shape_;
  Size depth_;
  Size columns_;
  Size panels_;

  std::optional<Size> run_;
  int64_t block_columns_ = 0;
  Reg sums_;
  Reg staged_;

  // The part of the product that the code being emitted works on.
  Size batch_;
  Span row_span_;
  Span column_span_;
  Size chunk_;
  Span depth_span_;
};

}  // namespace

Kernel generate_contraction(const Unit& unit, const Target& target) { return ContractionGenerator(unit, target).run(); }

}  // namespace tenon::cpu

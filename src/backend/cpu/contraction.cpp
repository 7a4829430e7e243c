// The contraction generator. A task is a block of rows times a few panels. Its sums collect in scratch memory, and
// the epilogue is one rolled loop over them, which keeps the code small.
#include <cstdlib>

#include "backend/cpu/generators.h"
#include "backend/cpu/tile.h"
#include "kernel/body.h"
#include "ops/linear.h"

namespace tenon::cpu {
namespace {

using namespace kernel;

int64_t knob(const char* name, int64_t otherwise) {
  const char* v = getenv(name);
  return v ? atol(v) : otherwise;
}

/// The rows of the tile that finishes a block where full tiles would waste more.
constexpr int kShortTileRows = 4;

class ContractionGenerator {
 public:
  ContractionGenerator(const Unit& unit, const Target& target)
      : k_(unit),
        unit_(unit),
        graph_(unit.graph),
        node_(graph_[unit.anchor]),
        lanes_(target.lanes()),
        tile_columns_(tile_vectors(target) * lanes_) {
    const Shape& left = graph_.operand(node_).shape();
    const auto first_row_axis = left.begin() + (graph_.operand(node_, 1).type.rank() - 3);
    batch_shape_ = {left.begin(), first_row_axis};
    row_shape_ = {first_row_axis, left.end() - 1};
    depth_ = left.back();
    columns_ = node_.shape().back();
    panels_ = graph_.operand(node_, 1).shape().end()[-3];
  }

  Kernel run() {
    divide_work();
    sums_ = k_.scratch(DType::f32, round_up(block_rows_ + kShortTileRows, kTileRows) * block_columns_);
    if (!is_one_chunk()) clear_sums();
    k_.for_each(chunks(), [&](const Size& chunk) {
      chunk_ = chunk;
      depth_span_ = piece_of(depth_, chunk_size_, chunk);
      if (!in_place_) stage_rows();
      const Size several = min(row_span_.length - 1, 1);
      k_.for_each(1 - several, [&](const Size& row) { multiply_single_row(row); });
      k_.for_each(several * ceil_div(column_span_.length, tile_columns_),
                  [&](const Size& strip) { multiply_strip(strip); });
    });
    k_.for_each(row_span_.length, [&](const Size& row) { finish_row(row); });
    return k_.finish();
  }

 private:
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

  /// Whether each row of the left operand is a run in memory, which tiles can read where it lies.
  bool has_plain_rows() const {
    const Size row = Size::index("row", product(row_shape_));
    const Size step = Size::index("step", depth_);
    const std::optional<Location> any = locate_element(graph_, node_.operands[0], position_of(row, step));
    return any && any->offset == locate_element(graph_, node_.operands[0], position_of(row, 0))->offset + step;
  }

  void divide_work() {
    const Size batches = product(batch_shape_);
    const Size rows = product(row_shape_);
    batch_ = Size::index("batch", batches);
    in_place_ = has_plain_rows() && !knob("STAGE", 0);
    // Copying the rows must be paid for by more columns.
    block_columns_ = in_place_ ? knob("NC", 64) : knob("NCS", 192);
    const Size column_blocks = ceil_div(columns_, block_columns_);
    block_rows_ = rows_per_task(rows, knob("MC", 204), batches * column_blocks);
    const Shape grid = {batches, ceil_div(rows, block_rows_), column_blocks};
    Position task = unflatten(k_.tasks(product(grid)), grid);
    for (size_t axis = 0; axis < grid.size(); ++axis) task[axis] = k_.index(k_.value(task[axis]), grid[axis]);
    batch_ = task[0];
    row_span_ = piece_of(rows, block_rows_, task[1]);
    if (!row_span_.length.constant()) row_span_.length = k_.index(k_.value(row_span_.length - 1), block_rows_) + 1;
    column_span_ = piece_of(columns_, block_columns_, task[2]);
    if (!in_place_) staged_ = k_.scratch(DType::f32, block_rows_ * chunk_size_);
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

  /// Where a row's chunk starts.
  Reg row_address(const Size& row) {
    if (!in_place_) return k_.advance(staged_, row * chunk_size_);
    const Location start = *locate_element(graph_, node_.operands[0], position_of(row_span_.start + row, 0));
    return k_.advance(k_.buffer(start.input), start.offset + depth_span_.start);
  }

  /// Where a chunk of the panel that holds a column of the block starts.
  Reg panel_address(const Size& column, const Size& chunk) {
    const Size panel = batch_ * panels_ + floor_div(column_span_.start + column, kPanelWidth);
    return k_.advance(k_.buffer(graph_.operand(node_, 1).integers[0]), (panel * depth_ + chunk * chunk_size_) * kPanelWidth);
  }

  /// Adds a tile to the sums, from a row and a column of the block. In a short tile, a row past the block's end reads
  /// the last one again.
  void multiply(const Size& row, int rows, const Size& column, TileOperands tile) {
    for (int down = 0; down < rows; ++down) {
      tile.rows.push_back(row_address(rows == kShortTileRows && down > 0 ? min(row + down, row_span_.length - 1) : row + down));
    }
    tile.panels = panel_address(column, chunk_);
    tile.panel_stride = depth_ * kPanelWidth;
    tile.lanes = lanes_;
    tile.depth = depth_span_.length;
    tile.unroll = rows == kTileRows && mod(depth_, knob("U", 4)) == 0 ? knob("U", 4) : 1;
    const Reg corner = k_.advance(sums_, row * block_columns_ + column);
    multiply_tile(k_, tile, [&](int down, int64_t across, Reg sum) {
      const Reg address = k_.advance(corner, down * block_columns_ + across);
      k_.store(address, is_one_chunk() ? sum : k_.apply(Function::add, {k_.load(address, lanes_), sum}));
    });
  }

  /// A single row needs the widest tile to have enough sums to keep the multipliers busy.
  void multiply_single_row(const Size& row) {
    k_.for_each(ceil_div(column_span_.length, kWidestTile), [&](const Size& strip) { multiply(row, 1, strip * kWidestTile, {.columns = kWidestTile}); });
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
      if (knob("EP",1)) k_.for_each(height, [&](const Size& down) { prefetch_epilogue(row + down, strip); });
const Reg prefetch = knob("PF", 1) ? k_.advance(next, number * stride * depth_span_.length) : Reg{};
      multiply(row, height, strip * tile_columns_, {.columns = tile_columns_, .prefetch = prefetch, .prefetch_stride = stride});
    };
    k_.for_each(full_tiles, [&](const Size& number) { tile(number, number * kTileRows, kTileRows); });
    k_.for_each(short_tiles, [&](const Size& number) { tile(full_tiles + number, full_tiles * kTileRows + number * kShortTileRows, kShortTileRows); });
  }

  /// Asks for what the epilogue will read and write for a row of a strip, so that it need not wait.
  void prefetch_epilogue(const Size& row, const Size& strip) {
    const Size target = whole_row(row);
    const NodeId result = graph_.outputs()[0].node;
    for (int64_t across = 0; across < tile_columns_; across += kPanelWidth) {
      const Size column = k_.index(k_.value(column_span_.start + strip * tile_columns_ + across), columns_);
      const Position position = result_position(unit_, position_of(target, column));
      k_.prefetch(k_.advance(k_.result(), flatten(position, graph_[result].shape())));
      prefetch_sources(k_, graph_, result, position, target);
    }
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
  int64_t chunk_size_ = knob("KC", kDepthChunk);

  Shape batch_shape_;
  Shape row_shape_;
  Size depth_;
  Size columns_;
  Size panels_;

  bool in_place_ = false;
  Size block_rows_;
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

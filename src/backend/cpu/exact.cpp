// The generator for products of f32 rows with weights in strips. A task computes a block of rows and multiplies it by
// some bands, each two strips wide. One row unpacks the weights in registers; several unpack a chunk of a band once,
// for the contraction's own tiles, which read plain f32 where it lies. Both add up as the contraction does, so the bits
// are those of an f32 copy's product.
#include <algorithm>

#include "backend/cpu/exact_reader.h"
#include "backend/cpu/generators.h"
#include "backend/cpu/row_reader.h"
#include "backend/cpu/tile.h"
#include "kernel/epilogue.h"
#include "ops/linear.h"

namespace tenon::cpu {
namespace {

using namespace kernel;

constexpr int64_t kBandWidth = 2 * kStripWidth;
constexpr int64_t kChunkGroups = kDepthChunk / kGroupSize;
constexpr int64_t kMostRows = 204;
/// One row keeps this many vectors of sums, which hides the time that each takes to add to.
constexpr int kRowVectors = 4;
/// How far ahead in each strip one row asks for its weights.
constexpr int64_t kPrefetchBytes = 4096;

class ExactGenerator {
 public:
  ExactGenerator(const Unit& unit, const Target& target)
      : k_(unit),
        unit_(unit),
        graph_(unit.graph),
        lanes_(target.lanes()),
        tile_columns_(static_cast<int64_t>(tile_vectors(target)) * lanes_) {
    for (int32_t index = 0; index < graph_.size(); ++index) {
      if (!graph_[{index}].is(Composite::quantized_contract)) continue;
      products_.push_back({index});
      matrices_.emplace_back(k_, graph_, graph_[{index}], target);
    }
    const Shape& shape = graph_[unit.anchor].shape();
    row_shape_ = {shape.begin(), shape.end() - 1};
    columns_ = shape.back();
    depth_ = graph_.operand(graph_[unit.anchor]).shape().back().offset();
    groups_ = depth_ / kGroupSize;
    chunks_ = ceil_div(groups_, kChunkGroups).offset();
  }

  Kernel run() {
    const Size rows = product(row_shape_);
    const Size threads = thread_count();
    const Size needed = ceil_div(rows, kMostRows);
    // Beyond one block, each thread gets as many.
    const Size wanted = max(1, round_up(needed, threads) * min(needed - 1, 1));
    block_rows_ = rows == 1 ? 1 : round_up(ceil_div(rows, wanted), kTileRows);
    const Size blocks = ceil_div(rows, block_rows_);
    const Size bands = ceil_div(columns_, kBandWidth);
    const Size parts = min(ceil_div(min(threads, 2) * threads, blocks), bands);

    staged_ = k_.scratch(DType::f32, block_rows_ * staged_stride());
    sums_ = k_.scratch(DType::f32, std::ssize(matrices_) * block_rows_ * kBandWidth);
    if (rows != 1 && !std::ranges::all_of(matrices_, &ExactReader::is_plain))
      panels_ = k_.scratch(DType::f32, kBandWidth / kPanelWidth * panel_stride());
    for_each_task(k_, unit_, {blocks, parts}, lanes_, [&](const Position& task) {
      rows_ = rows == 1 ? Span{1} : piece_of(rows, block_rows_, task[0]);
      if (!rows_.length.constant()) rows_.length = k_.index(k_.value(rows_.length - 1), block_rows_) + 1;
      const Size first = floor_div(task[1] * bands, parts);
      multiply(first, floor_div((task[1] + 1) * bands, parts) - first);
    });
    return k_.finish();
  }

 private:
  /// An odd number of cache lines, so that the rows of a tile lie in different sets.
  int64_t staged_stride() const { return depth_ + kPanelWidth; }
  int64_t panel_stride() const { return (std::min(depth_, kDepthChunk) + 1) * kPanelWidth; }
  Size whole_row(const Size& row) { return k_.index(k_.value(rows_.start + row), rows_.extent); }

  Reg sums_at(size_t matrix, const Size& row, const Size& column) {
    return k_.advance(sums_, (static_cast<int64_t>(matrix) * block_rows_ + row) * kBandWidth + column);
  }

  void when(const Size& count, const std::function<void()>& body) {
    k_.for_each(count, [&](const Size&) { body(); });
  }

  void multiply(const Size& first_band, const Size& bands) {
    several_ = min(rows_.length - 1, 1);
    tiles_ = ceil_div(rows_.length, kTileRows);
    // Memory has work while the rows are computed.
    k_.for_each(distance(matrices_[0]), [&](const Size& group) {
      for (const ExactReader& matrix : matrices_) matrix.prefetch_pair(2 * first_band, group, {});
    });
    // The last tile is filled with copies of the last row.
    k_.for_each(1 + several_ * (tiles_ * kTileRows - 1), [&](const Size& row) { stage(row); });
    k_.for_each(bands, [&](const Size& number) {
      band_ = k_.index(k_.value(first_band + number), ceil_div(columns_, kBandWidth));
      for (size_t matrix = 0; matrix < matrices_.size(); ++matrix)
        k_.for_each(chunks_, [&](const Size& chunk) { multiply_chunk(matrix, chunk); });
    });
  }

  void stage(const Size& row) {
    const RowReader source(k_, graph_, graph_[unit_.anchor].operands[0], whole_row(min(row, rows_.length - 1)), lanes_);
    for_vectors(k_, {depth_}, lanes_, [&](const Lanes& at) {
      k_.store(k_.advance(staged_, row * staged_stride() + at.position), source.read(at));
    });
  }

  void multiply_chunk(size_t matrix, const Size& chunk) {
    chunk_ = piece_of(groups_, kChunkGroups, chunk);
    if (!matrices_[matrix].is_plain()) when(several_, [&] { unpack_chunk(matrix); });
    k_.for_each(tiles_, [&](const Size& tile) {
      const Size first = tile * kTileRows;
      const bool is_last_matrix = matrix + 1 == matrices_.size();
      const Size finished = is_last_matrix ? min(rows_.length - first, kTileRows) * max(chunk + 2 - chunks_, 0) : 0;
      when(1 - several_, [&] { multiply_row(matrix); });
      when(several_, [&] {
        k_.for_each(finished, [&](const Size& row) { prefetch_row(first + row); });
        multiply_tiles(matrix, tile);
      });
      if (is_last_matrix) k_.for_each(finished, [&](const Size& row) { finish_row(first + row); });
    });
  }

  /// One of the band's two strips. Where the matrix ends between them, the first stands in for the second.
  Size strip_of(const Size& which) {
    const Size strips = ceil_div(columns_, kStripWidth);
    return k_.index(k_.value(min(2 * band_ + which, strips - 1)), strips);
  }

  int64_t distance(const ExactReader& matrix) const {
    return std::clamp<int64_t>(kPrefetchBytes / (kGroupSize * kStripWidth * matrix.bits() / 8), 1, groups_);
  }

  /// Asks for a share of a group of both strips. One that is past their end is of the next band, or the other matrix.
  void prefetch(size_t matrix, const Size& band, const Size& group, const Share& share = {}) {
    const auto ask = [&](size_t which, const Size& in_band, const Size& at) {
      matrices_[which].prefetch_pair(2 * in_band, at, share);
    };
    const Size beyond = floor_div(group, groups_);
    if (matrices_.size() == 1) return ask(0, band + beyond, mod(group, groups_));
    when(1 - beyond, [&] { ask(matrix, band, group); });
    when(beyond, [&] { ask(1 - matrix, band + static_cast<int64_t>(matrix), group - groups_); });
  }

  /// Adds the sum over a chunk to those over the chunks before it.
  void add_sum(Reg address, Reg sum) {
    if (chunks_ > 1) {
      const Reg is_first = k_.apply(Function::equal, {k_.value(chunk_.start), k_.value(0)});
      const Reg before =
          k_.apply(Function::select, {is_first, k_.constant(DType::f32, 0, lanes_), k_.load(address, lanes_)});
      sum = k_.apply(Function::add, {before, sum});
    }
    k_.store(address, sum);
  }

  void multiply_row(size_t matrix) {
    const int64_t width = static_cast<int64_t>(kRowVectors) * lanes_;
    k_.for_each(kBandWidth / width, [&](const Size& pass) {
      Shape strips;
      for (int64_t strip = 0; strip < width / kStripWidth; ++strip) strips.push_back(strip_of(pass + strip));
      const Regs zeros(kRowVectors, k_.constant(DType::f32, 0, lanes_));
      const Regs sums = k_.fold(chunk_.length, zeros, [&](const Size& number, const Regs& before) {
        const Size group = k_.index(k_.value(chunk_.start + number), groups_);

        return k_.fold(2, before, [&](const Size& run, const Regs& carried) {
          return add_run(matrices_[matrix], strips, group, run, carried);
        });
      });
      for (int vector = 0; vector < kRowVectors; ++vector)
        add_sum(sums_at(matrix, 0, pass * width + vector * lanes_), sums[vector]);
    });
  }

  Regs add_run(const ExactReader& matrix, const Shape& strips, const Size& group, const Size& run, Regs sums) {
    // What lies past a strip's end is asked for in the next band.
    const Size ahead = group + distance(matrix);
    const Size skipped = floor_div(ahead, groups_);
    for (int step = 0; step < kRunSteps; ++step) {
      for (const Size& strip : strips) matrix.prefetch_step({strip + skipped, ahead, run}, step);
      const Reg left = k_.load(k_.advance(staged_, group * kGroupSize + run * kRunSteps + step), 1);
      for (int column = 0; Reg& sum : sums) {
        const Reg weights = matrix.weights({strips[column / kStripWidth], group, run}, step, column % kStripWidth);
        sum = k_.apply(Function::fma, {left, weights, sum});
        column += lanes_;
      }
    }
    return sums;
  }

  void unpack_chunk(size_t matrix) {
    k_.for_each(2, [&](const Size& which) {
      const Size strip = strip_of(which);
      k_.for_each(chunk_.length, [&](const Size& number) {
        const Size group = k_.index(k_.value(chunk_.start + number), groups_);
        k_.for_each(2, [&](const Size& run) {
          const Size depth = number * kGroupSize + run * kRunSteps;
          const Reg corner =
              k_.advance(panels_, which * (kStripWidth / kPanelWidth) * panel_stride() + depth * kPanelWidth);
          unpack_run(matrices_[matrix], {strip, group, run}, corner);
        });
      });
    });
  }

  void unpack_run(const ExactReader& matrix, const RunPlace& place, Reg corner) {
    for (int column = 0; column < kStripWidth; column += lanes_) {
      for (int step = 0; step < kRunSteps; ++step) {
        const int64_t offset = column / kPanelWidth * panel_stride() + step * kPanelWidth + column % kPanelWidth;
        k_.store(k_.advance(corner, offset), matrix.weights(place, step, column));
      }
    }
  }

  /// Where a tile finds the chunk's weights, from a column of the band on.
  TileOperands weights_of_tile(const ExactReader& matrix, const Size& column) {
    if (!matrix.is_plain())
      return {.panels = k_.advance(panels_, floor_div(column, kPanelWidth) * panel_stride()),
              .panel_stride = panel_stride()};
    const bool has_whole_bands = mod(ceil_div(columns_, kStripWidth), 2) == 0;
    const Size to_second = has_whole_bands ? 1 : k_.index(k_.value(strip_of(1) - strip_of(0)), 2);
    const RunPlace place{strip_of(floor_div(column, kStripWidth)), chunk_.start, 0};
    return {.panels = matrix.float_address(place, 0, mod(column, kStripWidth)),
            .panel_stride = to_second * depth_ * kStripWidth,
            .panel_width = kStripWidth};
  }

  /// The tiles across the band. Between them, all the tiles ask for the weights that lie a chunk ahead.
  void multiply_tiles(size_t matrix, const Size& tile) {
    const int64_t across_band = kBandWidth / tile_columns_;
    k_.for_each(across_band, [&](const Size& across) {
      TileOperands operands = weights_of_tile(matrices_[matrix], across * tile_columns_);
      operands.columns = tile_columns_;
      operands.lanes = lanes_;
      operands.depth = kGroupSize;
      operands.runs = chunk_.length;
      operands.unroll = 4;
      operands.run_offset = [&](const Size& run) {
        const Size ahead = k_.index(k_.value(chunk_.start + run), groups_) + std::min(groups_, kChunkGroups);
        prefetch(matrix, band_, ahead, {tile * across_band + across, tiles_ * across_band});
        return run * kGroupSize;
      };
      for (int row = 0; row < kTileRows; ++row)
        operands.rows.push_back(
            k_.advance(staged_, (tile * kTileRows + row) * staged_stride() + chunk_.start * kGroupSize));
      multiply_tile(k_, operands, [&](int row, int64_t column, Reg sum) {
        add_sum(sums_at(matrix, tile * kTileRows + row, across * tile_columns_ + column), sum);
      });
    });
  }

  Position position_of(const Size& row, const Size& column) const {
    Position position = unflatten(row, row_shape_);
    position.push_back(column);
    return position;
  }

  void prefetch_row(const Size& row) {
    const Size target = whole_row(row);
    const Span span = piece_of(columns_, kBandWidth, band_);
    k_.for_each(ceil_div(span.length, kPanelWidth), [&](const Size& line) {
      const Size column = k_.index(k_.value(span.start + line * kPanelWidth), columns_);
      prefetch_epilogue(k_, unit_, position_of(target, column), target);
    });
  }

  void finish_row(const Size& row) {
    const Size target = whole_row(row);
    const Span span = piece_of(columns_, kBandWidth, band_);
    for_vectors(k_, span, epilogue_lanes(unit_, lanes_), [&](const Lanes& at) {
      Supplied supplied;
      for (size_t matrix = 0; matrix < matrices_.size(); ++matrix) {
        const Reg sum = k_.load(sums_at(matrix, row, at.position - span.start), at.count);
        supplied[products_[matrix]] = [sum](const Access&, const Position&) { return sum; };
      }
      store_through_epilogue(k_, unit_, at, position_of(target, at.position), std::move(supplied));
    });
  }

  Builder k_;
  const Unit& unit_;
  const Graph& graph_;
  int lanes_;
  int64_t tile_columns_;
  std::vector<NodeId> products_;  ///< The anchor, and any that its epilogue joins it with.
  std::vector<ExactReader> matrices_;
  Shape row_shape_;
  Size columns_;
  int64_t depth_;
  int64_t groups_;
  int64_t chunks_;

  Size block_rows_;
  Reg staged_;
  Reg panels_;
  Reg sums_;
  // The part of the product that the code being emitted works on.
  Span rows_;
  Size several_;  ///< 1 if the block has several rows, else 0.
  Size tiles_;
  Size band_;
  Span chunk_;  ///< In groups.
};

}  // namespace

Kernel generate_exact(const Unit& unit, const Target& target) { return ExactGenerator(unit, target).run(); }

}  // namespace tenon::cpu

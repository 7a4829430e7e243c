// Winograd's transforms of the input and of the products. Each multiplies a square of channel vectors by a small matrix
// from both sides, as two passes through scratch memory, so that only one line's arithmetic is emitted for each. A unit
// may hold both and the products between them; then the points of a few tiles at a time stay in scratch memory.
#include "ops/winograd.h"

#include <algorithm>

#include "backend/cpu/generators.h"
#include "backend/cpu/tile.h"
#include "kernel/epilogue.h"
#include "ops/linear.h"

namespace tenon::cpu {
namespace {

using namespace kernel;

constexpr int64_t kTaskElements = 16384;
/// The points that a task holds, which leave most of the second-level cache to the weights.
constexpr int64_t kHeldElements = 48 << 10;

class WinogradGenerator {
 public:
  WinogradGenerator(const Unit& unit, const Target& target)
      : k_(unit),
        unit_(unit),
        graph_(unit.graph),
        anchor_(graph_[unit.anchor]),
        target_(target),
        lanes_(target.lanes()),
        side_(anchor_.integers[0]),
        points_(side_ + 2) {
    const Shape& transformed =
        anchor_.is(Composite::winograd_input) ? anchor_.shape() : graph_.operand(anchor_).shape();
    grid_ = {transformed.begin() + 1, transformed.end() - 1};
  }

  Kernel run() {
    if (anchor_.is(Composite::winograd_output) && graph_.operand(anchor_).is(Composite::packed_contract)) {
      convolve(graph_.operand(anchor_));
      return k_.finish();
    }
    const Size per_task = max(floor_div(kTaskElements, points_ * points_ * anchor_.shape().back()), 1);
    for_each_task(k_, unit_, {ceil_div(product(grid_), per_task)}, lanes_,
                  [&](const Position& task) { transform_tiles(anchor_, piece_of(product(grid_), per_task, task[0])); });
    return k_.finish();
  }

 private:
  /// Emits all three stages. A task takes whole register tiles, and the threads get equally many tasks.
  void convolve(const Node& products) {
    const Node& input = graph_.operand(products);
    const int64_t width = tile_columns_for(products.shape().back(), target_);
    tile_stride_ = max(round_up(input.shape().back(), lanes_), round_up(products.shape().back(), width)).offset();
    const int64_t most = std::clamp<int64_t>(kHeldElements / (points_ * points_ * tile_stride_ * kTileRows), 2, 8);
    point_stride_ = most * kTileRows * tile_stride_ + kLogicalLanes;
    held_ = k_.scratch(DType::f32, (points_ * points_ + 1) * point_stride_);

    const Size all = ceil_div(product(grid_), kTileRows);
    const Size tasks = min(round_up(ceil_div(all, most), thread_count()), all);
    for_each_task(k_, unit_, {tasks}, lanes_, [&](const Position& task) {
      const Size first = floor_div(task[0] * all, tasks);
      const Size count = k_.index(k_.value(floor_div((task[0] + 1) * all, tasks) - first), most + 1);
      const Span tiles{product(grid_), first * kTileRows, min(count * kTileRows, product(grid_) - first * kTileRows)};
      transform_tiles(input, tiles);
      k_.for_each(points_ * points_, [&](const Size& point) { multiply(products, point, count, width); });
      transform_tiles(anchor_, tiles);
    });
  }

  /// Where a tile's channels are held. An input's point lies one place after its products, which overwrite the last.
  Reg held(const Size& place, const Size& tile, const Size& channel) {
    return k_.advance(held_, place * point_stride_ + tile * tile_stride_ + channel);
  }

  /// Multiplies one point of `count` register tiles, asking meanwhile for the next point's weights.
  void multiply(const Node& products, const Size& point, const Size& count, int64_t width) {
    const Node& weights = graph_.operand(products, 1);
    const Size& depth = graph_.operand(products).shape().back();
    const Size panel_stride = depth * kPanelWidth;
    const Size point_stride = weights.shape()[1] * panel_stride;
    const Size stride = ceil_div(kPanelWidth, count);
    k_.for_each(ceil_div(products.shape().back(), width), [&](const Size& strip) {
      const Reg panels = k_.advance(k_.buffer(weights.integers[0]), point * point_stride + strip * width * depth);
      k_.for_each(count, [&](const Size& number) {
        TileOperands tile{.panels = panels,
                          .panel_stride = panel_stride,
                          .columns = width,
                          .lanes = lanes_,
                          .depth = depth,
                          .unroll = unroll_for(depth),
                          .prefetch = k_.advance(panels, point_stride + number * stride * depth),
                          .prefetch_stride = stride};
        for (int row = 0; row < kTileRows; ++row) tile.rows.push_back(held(point + 1, number * kTileRows + row, 0));
        multiply_tile(k_, tile, [&](int row, int64_t column, Reg sum) {
          k_.store(held(point, number * kTileRows + row, strip * width + column), sum);
        });
      });
    });
  }

  void transform_tiles(const Node& node, const Span& tiles) {
    node_ = &node;
    is_input_ = node.is(Composite::winograd_input);
    const WinogradMatrices& matrices = winograd_matrices(side_);
    matrix_ = !is_input_ ? &matrices.output : takes_gradient(node) ? &matrices.gradient : &matrices.input;
    channels_ = node.shape().back();
    stride_ = round_up(channels_, lanes_) + kLogicalLanes;
    half_done_ = k_.scratch(DType::f32, points_ * points_ * stride_);
    finished_ = k_.scratch(DType::f32, side_ * stride_);
    k_.for_each(tiles.length, [&](const Size& number) {
      number_ = number;
      tile_ = unflatten(k_.index(k_.value(tiles.start + number), tiles.extent), grid_);
      for (size_t axis = 0; axis < grid_.size(); ++axis) tile_[axis] = k_.index(k_.value(tile_[axis]), grid_[axis]);
      k_.for_each(line_length(), [&](const Size& column) { transform_column(column); });
      k_.for_each(is_input_ ? points_ : inside(1), [&](const Size& row) { transform_row(row); });
    });
  }

  /// The side of the square that is transformed.
  int64_t line_length() const { return std::ssize(matrix_->front()); }

  /// The rows or columns of the output tile that lie inside the image.
  Size inside(int axis) const { return piece_of(node_->shape()[axis], side_, tile_[axis]).length; }

  Position in_image(const Size& row, const Size& column, const Size& channel) const {
    return {tile_[0], tile_[1] * side_ + row, tile_[2] * side_ + column, channel};
  }
  Position in_points(const Size& row, const Size& column, const Size& channel) const {
    return {row * points_ + column, tile_[0], tile_[1], tile_[2], channel};
  }
  Reg half_done(const Size& row, const Size& column, const Size& channel) {
    return k_.advance(half_done_, (row * points_ + column) * stride_ + channel);
  }

  /// The matrix times `line`. Each sum starts from a term that needs no multiplication, where it has one.
  Regs transform(const Regs& line) {
    Regs results;
    for (const std::vector<double>& weights : *matrix_) {
      const size_t first = std::ranges::find(weights, 1.0) - weights.begin();
      Reg sum = first < line.size() ? line[first] : Reg{};
      for (size_t point = 0; point < line.size(); ++point) {
        if (point == first || weights[point] == 0) continue;
        const Reg weight = k_.constant(DType::f32, weights[point]);
        sum = sum.valid() ? k_.apply(Function::fma, {line[point], weight, sum})
                          : k_.apply(Function::multiply, {line[point], weight});
      }
      results.push_back(sum);
    }
    return results;
  }

  Reg read(Body& body, int64_t row, const Size& column, const Size& channel) {
    if (!is_input_ && held_.valid()) return k_.load(held(row * points_ + column, number_, channel), lanes_);
    const Position position = is_input_ ? in_image(row, column, channel) : in_points(row, column, channel);
    return k_.splat(body.evaluate(node_->operands[0], position), lanes_);
  }

  void transform_column(const Size& column) {
    for_row_vectors(k_, graph_, node_->operands[0], lanes_, [&](const Lanes& at, const Size& channel) {
      Body body(k_, graph_, at);
      Regs line;
      for (int64_t row = 0; row < line_length(); ++row) line.push_back(read(body, row, column, channel));
      const Regs results = transform(line);
      for (int64_t row = 0; row < results.size(); ++row) k_.store(half_done(row, column, channel), results[row]);
    });
  }

  void transform_row(const Size& row) {
    for_vectors(k_, {channels_}, lanes_, [&](const Lanes& at) {
      Regs line;
      for (int64_t column = 0; column < line_length(); ++column)
        line.push_back(k_.load(half_done(row, column, at.position), lanes_));
      const Regs results = transform(line);
      for (int64_t column = 0; column < results.size(); ++column) {
        if (!is_input_) {
          k_.store(k_.advance(finished_, column * stride_ + at.position), results[column]);
        } else if (held_.valid()) {
          k_.store(held(row * points_ + column + 1, number_, at.position), results[column]);
        } else {
          store_through_epilogue(k_, unit_, at, in_points(row, column, at.position), results[column]);
        }
      }
    });
    k_.for_each(is_input_ ? 0 : inside(2), [&](const Size& column) {
      for_vectors(k_, {channels_}, epilogue_lanes(unit_, lanes_), [&](const Lanes& at) {
        const Reg value = k_.load(k_.advance(finished_, column * stride_ + at.position), at.count);
        store_through_epilogue(k_, unit_, at, in_image(row, column, at.position), value);
      });
    });
  }

  Builder k_;
  const Unit& unit_;
  const Graph& graph_;
  const Node& anchor_;
  const Target& target_;
  int lanes_;
  int64_t side_;
  int64_t points_;
  Shape grid_;  ///< The images, and their tiles down and across.

  // The points of a task that has all three stages.
  Reg held_;
  int64_t tile_stride_ = 0;
  int64_t point_stride_ = 0;

  // The transform and the tile that the code being emitted works on.
  const Node* node_ = nullptr;
  bool is_input_ = false;
  const Matrix* matrix_ = nullptr;
  Size channels_;
  Size stride_;  ///< Between lines of channels in scratch memory, which must not all fall in one set of the cache.
  Reg half_done_;
  Reg finished_;
  Size number_;
  Position tile_;
};

}  // namespace

Kernel generate_winograd(const Unit& unit, const Target& target) { return WinogradGenerator(unit, target).run(); }

}  // namespace tenon::cpu

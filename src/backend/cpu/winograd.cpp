// Winograd's transforms of the input and of the products. Each multiplies a square of channel vectors by a small matrix
// from both sides, as two passes through scratch memory, so that only one line's arithmetic is emitted for each.
#include "ops/winograd.h"

#include <algorithm>

#include "backend/cpu/generators.h"
#include "kernel/epilogue.h"

namespace tenon::cpu {
namespace {

using namespace kernel;

constexpr int64_t kTaskElements = 16384;

class TransformGenerator {
 public:
  TransformGenerator(const Unit& unit, const Target& target)
      : k_(unit),
        unit_(unit),
        graph_(unit.graph),
        node_(graph_[unit.anchor]),
        lanes_(target.lanes()),
        is_input_(node_.is(Composite::winograd_input)),
        side_(node_.integers[0]),
        points_(side_ + 2),
        matrix_(is_input_ ? winograd_matrices(side_).input : winograd_matrices(side_).output),
        channels_(node_.shape().back()),
        stride_(round_up(channels_, lanes_) + kLogicalLanes) {}

  Kernel run() {
    const Shape& transformed = is_input_ ? node_.shape() : graph_.operand(node_).shape();
    const Shape grid(transformed.begin() + 1, transformed.end() - 1);
    const Size per_task = max(floor_div(kTaskElements, points_ * points_ * channels_), 1);
    half_done_ = k_.scratch(DType::f32, points_ * points_ * stride_);
    finished_ = k_.scratch(DType::f32, side_ * stride_);
    for_each_task(k_, unit_, {ceil_div(product(grid), per_task)}, lanes_, [&](const Position& task) {
      const Span own = piece_of(product(grid), per_task, task[0]);
      k_.for_each(own.length, [&](const Size& step) {
        tile_ = unflatten(k_.index(k_.value(own.start + step), product(grid)), grid);
        for (size_t axis = 0; axis < grid.size(); ++axis) tile_[axis] = k_.index(k_.value(tile_[axis]), grid[axis]);
        k_.for_each(points_, [&](const Size& column) { transform_column(column); });
        k_.for_each(is_input_ ? points_ : inside(1), [&](const Size& row) { transform_row(row); });
      });
    });
    return k_.finish();
  }

 private:
  /// The rows or columns of the output tile that lie inside the image.
  Size inside(int axis) const { return piece_of(node_.shape()[axis], side_, tile_[axis]).length; }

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
    for (const std::vector<double>& weights : matrix_) {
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

  void transform_column(const Size& column) {
    for_row_vectors(k_, graph_, channels_, lanes_, [&](const Lanes& at, const Size& channel) {
      Body body(k_, graph_, at);
      Regs line;
      for (int64_t row = 0; row < points_; ++row) {
        const Position position = is_input_ ? in_image(row, column, channel) : in_points(row, column, channel);
        line.push_back(k_.splat(body.evaluate(node_.operands[0], position), lanes_));
      }
      const Regs results = transform(line);
      for (int64_t row = 0; row < results.size(); ++row) k_.store(half_done(row, column, channel), results[row]);
    });
  }

  void transform_row(const Size& row) {
    for_vectors(k_, {channels_}, lanes_, [&](const Lanes& at) {
      Regs line;
      for (int64_t column = 0; column < points_; ++column)
        line.push_back(k_.load(half_done(row, column, at.position), lanes_));
      const Regs results = transform(line);
      for (int64_t column = 0; column < results.size(); ++column) {
        if (is_input_) {
          store_through_epilogue(k_, unit_, at, in_points(row, column, at.position), results[column]);
        } else {
          k_.store(k_.advance(finished_, column * stride_ + at.position), results[column]);
        }
      }
    });
    k_.for_each(is_input_ ? 0 : inside(2), [&](const Size& column) {
      for_vectors(k_, {channels_}, lanes_, [&](const Lanes& at) {
        const Reg value = k_.load(k_.advance(finished_, column * stride_ + at.position), lanes_);
        store_through_epilogue(k_, unit_, at, in_image(row, column, at.position), value);
      });
    });
  }

  Builder k_;
  const Unit& unit_;
  const Graph& graph_;
  const Node& node_;
  int lanes_;
  bool is_input_;
  int64_t side_;
  int64_t points_;
  const Matrix& matrix_;
  Size channels_;
  Size stride_;  ///< Between lines of channels in scratch memory, which must not all fall in one set of the cache.
  Reg half_done_;
  Reg finished_;
  Position tile_;  ///< The image, the row and the column of the tile that the code being emitted works on.
};

}  // namespace

Kernel generate_winograd(const Unit& unit, const Target& target) { return TransformGenerator(unit, target).run(); }

}  // namespace tenon::cpu

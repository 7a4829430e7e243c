#include "ops/winograd.h"

#include <cstdlib>
#include <utility>

#include "ops/composite.h"
#include "ops/linear.h"
#include "ops/movement.h"

namespace tenon {
namespace {

/// Toom and Cook's construction: evaluation at the points and at infinity, and Lagrange's interpolation from them.
WinogradMatrices construct(const std::vector<double>& points) {
  const size_t count = points.size() + 1;
  WinogradMatrices matrices{{}, {}, Matrix(count - 2, std::vector<double>(count))};
  for (size_t point = 0; point < count; ++point) {
    // The coefficients of the polynomial that is zero at every other point, and its value at this one.
    std::vector<double> basis(count);
    basis[0] = 1;
    double value = 1;
    for (size_t other = 0; other < points.size(); ++other) {
      if (other == point) continue;
      for (size_t power = count; power-- > 0;)
        basis[power] = (power > 0 ? basis[power - 1] : 0) - points[other] * basis[power];
      if (point < points.size()) value *= points[point] - points[other];
    }
    matrices.input.push_back(std::move(basis));
    if (point == points.size()) break;
    const double x = points[point];
    matrices.filter.push_back({1 / value, x / value, x * x / value});
    double power = 1;
    for (std::vector<double>& row : matrices.output) row[point] = std::exchange(power, power * x);
  }
  matrices.filter.push_back({0, 0, 1});
  matrices.output.back().back() = 1;
  return matrices;
}

/// `matrix` times each line of `x` along `axis`.
Value transform(Value x, int axis, const Matrix& matrix) {
  Tensor transposed = Tensor::allocate(x.dtype(), {std::ssize(matrix[0]), std::ssize(matrix)});
  for (int64_t position = 0; position < transposed.count(); ++position) {
    transposed.set(position, Scalar::of(x.dtype(), matrix[position % matrix.size()][position / matrix.size()]));
  }
  return move_axis(contract(move_axis(x, axis, -1), constant(*x.graph, transposed)), -1, axis);
}

Value transform_squares(Value x, const Matrix& matrix) { return transform(transform(x, 0, matrix), 1, matrix); }

}  // namespace

const WinogradMatrices& winograd_matrices(int64_t side) {
  // Points whose powers stay near 1 lose less than the usual 0, 1, -1, 2, -2, and all entries but the filter's are
  // exact.
  static const WinogradMatrices small = construct({0, 1, -1});
  static const WinogradMatrices large = construct({0, 0.75, -0.75, 1.5, -1.5});
  return side == 2 ? small : large;
}

Value winograd_conv(Value x, Value weights, const Shape& before, const Shape& after, int64_t side) {
  Shape space;
  Shape to_whole_tiles;
  for (int axis = 0; axis < 2; ++axis) {
    space.push_back(before[axis] + x.size(1 + axis) + after[axis] - 2);
    to_whole_tiles.push_back(after[axis] + round_up(space.back(), side) - space.back());
  }
  x = pad(x, {0, before[0], before[1], 0}, {0, to_whole_tiles[0], to_whole_tiles[1], 0}, Scalar::of(x.dtype(), 0));
  const Value points = call({.composite = Composite::winograd_input, .integers = {side}}, {x});
  const Value filters = call({.composite = Composite::winograd_filter, .integers = {side}}, {weights});
  return call({.composite = Composite::winograd_output, .integers = {side}, .sizes = space},
              {contract(points, filters)});
}

Value pack_winograd_filter(Value weights, int64_t side) {
  const Matrix& matrix = winograd_matrices(side).filter;
  const int64_t points = side + 2;
  Tensor both_ways = Tensor::allocate(weights.dtype(), {points * points, 9});
  for (int64_t position = 0; position < both_ways.count(); ++position) {
    const auto [point, tap] = std::div(position, int64_t{9});
    both_ways.set(position, Scalar::of(weights.dtype(), matrix[point / points][tap / 3] * matrix[point % points][tap % 3]));
  }
  // Each point is a sum of the taps, so packing commutes with the transform.
  const Value taps = define_pack(merge_axes(permute(weights, {2, 3, 1, 0}), 0, 2), weights.dtype());
  const Value columns = merge_axes(taps, 1, 4);
  const Value products =
      packed_contract(constant(*weights.graph, both_ways), define_pack(columns, weights.dtype()), columns.size(1));
  return reshape(products, {points * points, taps.size(1), taps.size(2), taps.size(3)});
}

Value define_winograd_input(Value x, int64_t side) {
  const Sliding sliding{side + 2, side};
  const Value squares = permute(window(window(x, 2, sliding), 1, sliding), {2, 4, 0, 1, 3, 5});
  return merge_axes(transform_squares(squares, winograd_matrices(side).input), 0, 2);
}

Value define_winograd_filter(Value weights, int64_t side) {
  return merge_axes(transform_squares(permute(weights, {2, 3, 1, 0}), winograd_matrices(side).filter), 0, 2);
}

Value define_winograd_output(Value products, int64_t side, const Shape& space) {
  Shape shape = products.shape();
  shape[0] = side + 2;
  shape.insert(shape.begin(), side + 2);
  const Value tiles =
      permute(transform_squares(reshape(products, shape), winograd_matrices(side).output), {2, 3, 0, 4, 1, 5});
  const Value whole = merge_axes(merge_axes(tiles, 3, 5), 1, 3);
  return slice(slice(whole, 1, {.count = space[0]}), 2, {.count = space[1]});
}

}  // namespace tenon

#include "ops/winograd.h"

#include <utility>

#include "ops/composite.h"
#include "ops/linear.h"
#include "ops/movement.h"

namespace tenon {
namespace {

Matrix transposed(const Matrix& matrix) {
  Matrix result(matrix[0].size());
  for (const std::vector<double>& row : matrix) {
    for (size_t column = 0; column < row.size(); ++column) result[column].push_back(row[column]);
  }
  return result;
}

Value constant_matrix(Value like, const Matrix& matrix) {
  Tensor tensor = Tensor::allocate(like.dtype(), {std::ssize(matrix), std::ssize(matrix[0])});
  int64_t position = 0;
  for (const std::vector<double>& row : matrix) {
    for (const double entry : row) tensor.set(position++, Scalar::of(like.dtype(), entry));
  }
  return constant(*like.graph, tensor);
}

/// The matrix that takes the 9 taps of a filter to all the points of a square.
Matrix taps_to_points(int64_t side) {
  const Matrix& line = winograd_matrices(side).filter;
  Matrix square;
  for (const std::vector<double>& down : line) {
    for (const std::vector<double>& across : line) {
      square.emplace_back();
      for (int tap = 0; tap < 9; ++tap) square.back().push_back(down[tap / 3] * across[tap % 3]);
    }
  }
  return square;
}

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
  matrices.gradient = transposed(matrices.output);
  return matrices;
}

/// `matrix` times each line of `x` along `axis`.
Value transform(Value x, int axis, const Matrix& matrix) {
  return move_axis(contract(move_axis(x, axis, -1), constant_matrix(x, transposed(matrix))), -1, axis);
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

Value winograd_filter_gradient(Value padded, Value g, int64_t side) {
  Shape to_whole_tiles(4, 0);
  for (const int axis : {1, 2}) to_whole_tiles[axis] = round_up(g.size(axis), side) - g.size(axis);
  const auto points_of = [&](Value image, Extents integers) {
    const Value whole = pad(image, Shape(4, 0), to_whole_tiles, Scalar::of(image.dtype(), 0));
    return merge_axes(call({.composite = Composite::winograd_input, .integers = std::move(integers)}, {whole}), 1, 4);
  };
  const Value by_point = contract(transpose(points_of(padded, {side})), points_of(g, {side, 1}));
  const Value by_tap = contract(constant_matrix(g, transposed(taps_to_points(side))), merge_axes(by_point, 1, 3));
  return reshape(by_tap, {padded.size(3) * 9, g.size(3)});
}

Value pack_winograd_filter(Value weights, int64_t side) {
  // Each point is a sum of the taps, so packing commutes with the transform.
  const Value taps = define_pack(merge_axes(permute(weights, {2, 3, 1, 0}), 0, 2), weights.dtype());
  const Value columns = merge_axes(taps, 1, 4);
  const Value points = packed_contract(constant_matrix(weights, taps_to_points(side)),
                                       define_pack(columns, weights.dtype()), columns.size(1));
  return reshape(points, {points.size(0), taps.size(1), taps.size(2), taps.size(3)});
}

Value define_winograd_input(Value x, int64_t side, bool is_gradient) {
  const Matrix& matrix = is_gradient ? winograd_matrices(side).gradient : winograd_matrices(side).input;
  const Sliding sliding{std::ssize(matrix[0]), side};
  const Value squares = permute(window(window(x, 2, sliding), 1, sliding), {2, 4, 0, 1, 3, 5});
  return merge_axes(transform_squares(squares, matrix), 0, 2);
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

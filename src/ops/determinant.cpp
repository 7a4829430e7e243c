#include "ops/determinant.h"

#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduction.h"

namespace tenon {
namespace {

/// One step of Gaussian elimination with partial pivoting on a[batch, n, n]: the new matrices, and the product of the
/// pivots so far. The pivot's row is used up, so of a swap only the move of row `step` into its place is made.
Values eliminate(const Size& step, Value a, Value product) {
  Graph& graph = *a.graph;
  const Value row = iota(graph, {a.size(1), 1}, 0);
  const Value current = size_value(graph, step);
  const Value best = arg_extreme(where(row >= current, abs(slice(a, 2, {step, 1})), -1), {.axis = 1, .keep = true});
  const Value pivot_row = take_along(a, broadcast_to(best, {a.size(0), 1, a.size(2)}), 1);
  const Value pivot = slice(pivot_row, 2, {step, 1});
  const Value swapped = where(is_equal(row, best), slice(a, 1, {step, 1}), a);
  const Value factors = where(is_equal(pivot, 0), 0, slice(swapped, 2, {step, 1}) / pivot);
  return {swapped - factors * pivot_row, product * cast(where(is_equal(best, current), pivot, -pivot), DType::f64)};
}

}  // namespace

Value determinant(Value x) {
  const Size& side = x.size(-2);
  const Value square = with_size(widen(x), -1, side, "a determinant needs a square, but has {0} columns and {1} rows");
  const Value matrices = merge_axes(square, 0, x.rank() - 2);
  // The product may leave the range of f32 on the way to a result that lies inside.
  const Value one = fill(*x.graph, Scalar::of(DType::f64, 1), {matrices.size(0), 1, 1});
  const Values last = loop(*x.graph, {side, {matrices, one}}, [](const Size& step, const Values& carried) {
    return eliminate(step, carried[0], carried[1]);
  });
  return reshape(cast(last[1], x.dtype()), {x.shape().begin(), x.shape().end() - 2});
}

}  // namespace tenon

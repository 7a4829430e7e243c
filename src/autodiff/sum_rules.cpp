// The gradients of reductions, scans and products.
#include <algorithm>

#include "autodiff/rules.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/movement.h"
#include "ops/reduction.h"

namespace tenon::autodiff {
namespace {

Value scan_backwards(Function function, Value x, int axis) { return flip(scan(function, flip(x, axis), axis), axis); }

/// The product of the elements before each, which is right also where some are 0.
Value product_before(Value x, int axis) {
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  before[axis] = 1;
  after[axis] = -1;
  return scan(Function::multiply, pad(x, before, after, Scalar::of(x.dtype(), 1)), axis);
}

/// All of the gradient goes to the first extreme. The axes of one pool are searched together.
void extreme_rule(Backward& backward, Value y, Value g) {
  Along along{{y.node().axis()}, true};
  Value inner = y;
  while (is_part_of(inner.operand(), inner) && inner.operand().node().function == y.node().function) {
    inner = inner.operand();
    along.axes.push_back(inner.node().axis());
  }
  if (!backward.wants(inner.operand())) return;
  const Value x = backward.saved(inner.operand());
  Shape searched(x.rank(), 1);
  for (const int64_t axis : along.axes) searched[axis] = x.size(axis);
  const Size count = product(searched);
  const DType place = at_most(count, INT32_MAX) == Truth::yes ? DType::i32 : DType::i64;
  const Value places = broadcast_to(cast(reshape(iota(*x.graph, {count}, 0), searched), place), x.shape());
  const Value found = is_equal(x, backward.saved(y)) | is_nan(x);
  const Value first = reduce(Function::min, where(found, places, fill(*x.graph, Scalar::highest(place))), along);
  backward.add(inner.operand(), where(is_equal(places, first), g, 0));
}

/// From its first zero on a running product is 0, and only that zero can change it.
Value running_product_gradient(Value x, Value y, Value g, int axis) {
  const Value is_zero = is_equal(x, 0);
  const Value zeros = scan(Function::add, cast(is_zero, DType::i64), axis);
  const Value is_first = is_zero & is_equal(zeros, 1);
  const Value mended = where(is_first, 1, x);
  const Value at_first = scan_backwards(Function::add, g * scan(Function::multiply, mended, axis), axis);
  return where(is_equal(zeros, 0), scan_backwards(Function::add, g * y, axis) / mended, where(is_first, at_first, 0));
}

bool has_windows(Value x) {
  while (x.node().is_view() && x.node().op != Op::window) x = x.operand();
  return x.node().op == Op::window;
}

bool is_transposed(Value x) {
  while (x.node().op == Op::reshape || x.node().op == Op::broadcast) x = x.operand();
  return x.node().op == Op::transpose && x.node().integers.back() != x.rank() - 1;
}

}  // namespace

void reduce_rule(Backward& backward, Value y, Value g) {
  const Node& node = y.node();
  if (node.function == Function::add) return backward.add(y.operand(), broadcast_to(g, y.operand().shape()));
  if (node.function != Function::multiply) return extreme_rule(backward, y, g);
  const Value x = backward.saved(y.operand());
  const int axis = node.axis();
  backward.add(y.operand(), g * product_before(x, axis) * flip(product_before(flip(x, axis), axis), axis));
}

void scan_rule(Backward& backward, Value y, Value g) {
  const int axis = y.node().axis();
  if (y.node().function == Function::add) return backward.add(y.operand(), scan_backwards(Function::add, g, axis));
  const Value x = backward.saved(y.operand());
  if (y.node().function == Function::multiply)
    return backward.add(y.operand(), running_product_gradient(x, backward.saved(y), g, axis));
  const Value leads = is_equal(x, backward.saved(y)) | is_nan(x);
  const Value leader = scan(Function::max, where(leads, iota(*x.graph, x.shape(), axis), 0), axis);
  backward.add(y.operand(), put_along(zeros_like(x), leader, g, axis, Function::add));
}

void contract_rule(Backward& backward, Value y, Value g) {
  const Value a = y.operand(0);
  const Value b = y.operand(1);
  const auto multiply = [&](Value left, Value right, Value like) {
    if (a.dtype() == y.dtype()) return contract(left, right);
    return cast(widening_contract(cast(left, a.dtype()), cast(right, a.dtype())), like.dtype());
  };
  backward.give(b, [&] {
    const auto as_matrix = [&](Value x) { return merge_axes(x, b.rank() - 2, x.rank() - 1); };
    const Value rows = as_matrix(backward.saved(a));
    // The gradient is made in the order in which the weights lie, unless that would pack a convolution's patches.
    if (is_transposed(b) && !has_windows(a)) return transpose(multiply(transpose(as_matrix(g)), rows, b));
    return multiply(transpose(rows), as_matrix(g), b);
  });
  backward.give(a, [&] { return multiply(g, transpose(backward.saved(b)), a); });
}

}  // namespace tenon::autodiff

// The gradients of the primitives that move elements: each moves the gradient back, and adds where elements repeat.
#include <algorithm>

#include "autodiff/rules.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduction.h"

namespace tenon::autodiff {
namespace {

/// The most shifted terms that are added up for overlapping windows, and the longest step that is filled with zeros.
/// Past them the gradient is scattered.
constexpr int64_t kMostTerms = 27;
constexpr int64_t kLongestStep = 64;

Value pad_along(Value x, int axis, const Size& before, const Size& after) {
  Shape leading(x.rank(), 0);
  Shape trailing(x.rank(), 0);
  leading[axis] = before;
  trailing[axis] = after;
  return pad(x, leading, trailing, Scalar::of(x.dtype(), 0));
}

/// Zeros with `size` along `axis`, and `g` added at `positions`.
Value add_along(Value g, Value positions, int axis, const Size& size) {
  Shape shape = g.shape();
  shape[axis] = size;
  return put_along(fill(*g.graph, Scalar::of(g.dtype(), 0), shape), positions, g, axis, Function::add);
}

/// Zeros with `size` along `axis`, and `g` from `start` in steps of `step`.
Value unslice(Value g, int axis, Size start, int64_t step, const Size& size) {
  Graph& graph = *g.graph;
  if (std::abs(step) > kLongestStep)
    return add_along(g, iota(graph, g.shape(), axis) * size_value(graph, step) + size_value(graph, start), axis, size);
  if (step < 0) {
    start = start + (g.size(axis) - 1) * step;
    g = flip(g, axis);
  }
  if (std::abs(step) > 1)
    g = merge_axes(pad_along(unsqueeze(g, axis + 1), axis + 1, 0, std::abs(step) - 1), axis, axis + 2);
  return pad_along(g, axis, start, size - start - g.size(axis));
}

int64_t stride_of(Value windows) { return windows.node().integers[1]; }
int64_t dilation_of(Value windows) { return windows.node().integers[2]; }
const Size& taps_of(Value windows) { return windows.size(windows.node().axis() + 1); }

/// How many neighbouring taps go into one term, as they overlap those of no other window.
int64_t taps_in_term(Value windows) { return dilation_of(windows) == 1 ? stride_of(windows) : 1; }
Size term_count(Value windows) { return ceil_div(taps_of(windows), taps_in_term(windows)); }

/// Term `number` of the sum for `chain`: some taps, shifted, as [strides from the start, place in the stride] along
/// each pair of axes.
Value shifted_taps(Value g, const Values& chain, int64_t number) {
  Shape before(g.rank(), 0);
  Shape after(g.rank(), 0);
  for (const Value& windows : chain) {
    const int axis = windows.node().axis();
    const int64_t terms = term_count(windows).offset();
    const int64_t first = number % terms * taps_in_term(windows);
    number /= terms;
    g = slice(g, axis + 1, {first, min(taps_of(windows) - first, taps_in_term(windows))});
    const int64_t offset = first * dilation_of(windows);
    before[axis] = offset / stride_of(windows);
    before[axis + 1] = offset % stride_of(windows);
    after[axis] = floor_div((taps_of(windows) - 1) * dilation_of(windows), stride_of(windows)) - before[axis];
    after[axis + 1] = stride_of(windows) - before[axis + 1] - g.size(axis + 1);
  }
  return pad(g, before, after, Scalar::of(g.dtype(), 0));
}

Value scatter_windows(Value y, Value g) {
  Graph& graph = *g.graph;
  const int axis = y.node().axis();
  const Value positions = iota(graph, g.shape(), axis) * size_value(graph, stride_of(y)) +
                          iota(graph, g.shape(), axis + 1) * size_value(graph, dilation_of(y));
  return add_along(merge_axes(g, axis, axis + 2), merge_axes(positions, axis, axis + 2), axis, y.operand().size(axis));
}

}  // namespace

void broadcast_rule(Backward& backward, Value y, Value g) {
  const Value x = y.operand();
  Along repeated{{}, true};
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.size(axis) == 1 && y.size(axis) != 1) repeated.axes.push_back(axis);
  }
  g = sum(g, repeated);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.size(axis) == g.size(axis)) continue;
    // Only a run knows whether this axis repeats. The usual one has equal sizes, for which all this folds away.
    const Size excess = x.size(axis) - g.size(axis);
    g = where(is_equal(size_value(*g.graph, excess), 0), pad_along(g, axis, 0, excess), sum(g, {{axis}, true}));
  }
  backward.add(x, g);
}

void transpose_rule(Backward& backward, Value y, Value g) {
  std::vector<int64_t> inverse(y.rank());
  for (int axis = 0; axis < y.rank(); ++axis) inverse[y.node().integers[axis]] = axis;
  backward.add(y.operand(), permute(g, inverse));
}

void slice_rule(Backward& backward, Value y, Value g) {
  const Node& node = y.node();
  for (int axis = 0; axis < y.rank(); ++axis)
    g = unslice(g, axis, node.sizes[axis], node.integers[axis], y.operand().size(axis));
  backward.add(y.operand(), g);
}

void pad_rule(Backward& backward, Value y, Value g) {
  for (int axis = 0; axis < y.rank(); ++axis) g = slice(g, axis, {y.node().sizes[axis], y.operand().size(axis)});
  backward.add(y.operand(), g);
}

// The windows along all the axes of a pool are undone at once, which makes one kernel of them.
void window_rule(Backward& backward, Value y, Value g) {
  const auto is_few = [](const Size& terms) { return terms.constant() && terms.offset() <= kMostTerms; };
  Size terms = term_count(y);
  if (!is_few(terms) || stride_of(y) > kLongestStep) return backward.add(y.operand(), scatter_windows(y, g));
  Values chain = {y};
  for (Value x = y.operand();
       is_part_of(x, chain.back()) && x.node().axis() + 1 < chain.back().node().axis() && is_few(terms * term_count(x));
       x = x.operand()) {
    terms = terms * term_count(x);
    chain.push_back(x);
  }
  Value total = shifted_taps(g, chain, 0);
  for (int64_t number = 1; number < terms.offset(); ++number) total = total + shifted_taps(g, chain, number);
  for (const Value& windows : chain) {
    const int axis = windows.node().axis();
    total = merge_axes(total, axis, axis + 2);
    total = pad_along(total, axis, 0, windows.operand().size(axis) - total.size(axis));
  }
  backward.give(chain.back().operand(), [&] { return total; });
}

void concat_rule(Backward& backward, Value y, Value g) {
  const int axis = y.node().axis();
  Size start = 0;
  for (size_t position = 0; position < y.node().operands.size(); ++position) {
    const Value part = y.operand(position);
    backward.give(part, [&] { return slice(g, axis, {start, part.size(axis)}); });
    start = start + part.size(axis);
  }
}

}  // namespace tenon::autodiff

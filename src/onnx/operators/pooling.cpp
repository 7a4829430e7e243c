// Pools.
#include "ops/pooling.h"

#include "onnx/operators.h"
#include "onnx/operators/axes.h"
#include "onnx/operators/windows.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

Shape kernel_of(Call& call) {
  if (!call.has("kernel_shape")) fail("it needs the attribute 'kernel_shape'");
  return shape_of(positive_integers(call, "kernel_shape", space_axes(call.input())));
}

Pooling pooling_of(Call& call) {
  const Shape taps = kernel_of(call);
  // Automatic padding fixes the result's size by itself.
  const bool ceil_mode = call.flag("ceil_mode") && call.text("auto_pad", "NOTSET") == "NOTSET";
  return {taps, sliding_over(call, call.input(), taps), ceil_mode};
}

/// For each element of `x`, its offset if each image were stored with its axes reversed.
Value column_major_offsets(Value x) {
  Integers order = {0, 1};
  Shape reversed = {x.size(0), x.size(1)};
  for (int axis = x.rank() - 1; axis >= 2; --axis) {
    order.push_back(axis);
    reversed.push_back(x.size(axis));
  }
  return permute(reshape(iota(*x.graph, {product(reversed)}, 0), reversed), order);
}

Results maximum_pool(Call& call) {
  const Value x = call.input();
  const Pooling pooling = pooling_of(call);
  const bool column_major = call.flag("storage_order");
  if (!call.wants(1)) return {max_pool(x, pooling)};
  const Value offsets = max_pool_offsets(x, pooling);
  return {max_pool(x, pooling),
          column_major ? take(merge_axes(column_major_offsets(x), 0, x.rank()), offsets, 0) : offsets};
}

Value maximum_unpool(Call& call) {
  const Value x = call.input();
  const Shape taps = kernel_of(call);
  const Convolution sliding = sliding_over(call, x, taps);
  Shape shape = x.shape();
  for (size_t space = 0; space < taps.size(); ++space) {
    shape[2 + space] =
        (shape[2 + space] - 1) * sliding.strides[space] + taps[space] - sliding.before[space] - sliding.after[space];
  }
  const Scalar zero = Scalar::of(x.dtype(), 0);
  const Value offsets = reshape(call.input(1), {product(x.shape())});
  const Value y =
      reshape(put_along(fill(call.graph(), zero, {product(shape)}), offsets, merge_axes(x, 0, x.rank()), 0), shape);
  if (!call.has(2)) return y;
  Shape growth = call.sizes(call.input(2), "output shape");
  if (growth.size() != shape.size())
    fail("its output shape must have {} sizes, but has {}", shape.size(), growth.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) growth[axis] = growth[axis] - shape[axis];
  return pad(y, Shape(shape.size(), 0), growth, zero);
}

Value mean_pool(Call& call) {
  const Padding padding = call.flag("count_include_pad") ? Padding::counted : Padding::excluded;
  return average_pool(call.floats(), pooling_of(call), padding);
}

Along all_space(Call& call) { return {axes_between(2, 2 + space_axes(call.input())), true}; }

/// The p-norm of the elements that `add_up` sums.
template <typename AddUp>
Value p_norm(Call& call, AddUp add_up) {
  const Value x = widen(call.floats());
  const auto order = static_cast<double>(call.integer("p", 2));
  return cast(order == 2 ? sqrt(add_up(x * x)) : pow(add_up(pow(abs(x), order)), 1 / order), call.input().dtype());
}

Value lp_pool(Call& call) {
  return p_norm(call, [&](Value powers) { return sum_pool(powers, pooling_of(call)); });
}

Value global_lp_pool(Call& call) {
  return p_norm(call, [&](Value powers) { return sum(powers, all_space(call)); });
}

constexpr Operator kOperators[] = {
    {"AveragePool", mean_pool},
    {"GlobalAveragePool", [](Call& call) { return mean(call.floats(), all_space(call)); }},
    {"GlobalLpPool", global_lp_pool},
    {"GlobalMaxPool", [](Call& call) { return reduce(Function::max, call.input(), all_space(call)); }},
    {"LpPool", lp_pool},
    {"MaxPool", maximum_pool},
    {"MaxUnpool", maximum_unpool},
};

}  // namespace

std::span<const Operator> pooling_operators() { return kOperators; }

}  // namespace tenon::onnx

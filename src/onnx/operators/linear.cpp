// Matrix products and convolutions.
#include "ops/linear.h"

#include "onnx/operators.h"
#include "onnx/operators/axes.h"
#include "onnx/operators/windows.h"
#include "ops/conv_transpose.h"
#include "ops/determinant.h"
#include "ops/einsum.h"
#include "ops/elementwise.h"
#include "ops/layers.h"
#include "ops/movement.h"
#include "ops/neural.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

Value scaled(Value x, double factor) {
  if (factor == 1) return x;
  return is_float(x.dtype()) ? x * factor : cast(cast(x, DType::f64) * factor, x.dtype());
}

Value gemm(Call& call) {
  const auto matrix = [&](size_t position, std::string_view transposed) {
    const Value x = call.input(position);
    if (x.rank() != 2) fail("its input {} must be a matrix, but is {}", position + 1, to_string(x.type()));
    return widen(call.flag(transposed) ? transpose(x) : x);
  };
  Value y = scaled(matmul(matrix(0, "transA"), matrix(1, "transB")), call.real("alpha", 1));
  const double beta = call.real("beta", 1);
  if (call.has(2) && beta != 0) y = y + broadcast_to(scaled(widen(call.input(2)), beta), y.shape());
  return cast(y, call.input().dtype());
}

Value with_bias(Call& call, Value y) {
  return cast(call.has(2) ? y + per_channel(widen(call.input(2)), y) : y, call.input().dtype());
}

Value convolution(Call& call) { return with_bias(call, convolve(call, widen(call.input(0)), widen(call.input(1)))); }

Value transposed_convolution(Call& call) {
  const Value x = widen(call.input(0));
  const Value weights = widen(call.input(1));
  const Shape taps = taps_of(call, x, weights);
  const int count = space_axes(x);
  Convolution convolution = explicit_sliding(call, count);
  convolution.groups = call.integer("group", 1);
  const std::string_view mode = padding_mode(call);
  const Integers extra = call.integers("output_padding", Integers(count, 0));
  const Integers wanted = call.integers("output_shape", Integers());
  if (std::ssize(extra) != count || (!wanted.empty() && std::ssize(wanted) < count)) {
    fail("its output_padding and output_shape must have an entry for each of {} axes", count);
  }
  for (int axis = 0; axis < count; ++axis) {
    if (!wanted.empty() || mode.starts_with("SAME")) {
      const Size& size = x.size(2 + axis);
      const Size full = (size - 1) * convolution.strides[axis] + (taps[axis] - 1) * convolution.dilations[axis] + 1;
      const Size target = wanted.empty() ? size * convolution.strides[axis] : wanted[wanted.size() - count + axis];
      const Size total = full + extra[axis] - target;
      convolution.before[axis] = mode == "SAME_UPPER" ? floor_div(max(total, 0), 2) : ceil_div(max(total, 0), 2);
      convolution.after[axis] = total - convolution.before[axis];
    }
    convolution.after[axis] = convolution.after[axis] - extra[axis];
  }
  return with_bias(call, conv_transpose(x, weights, convolution));
}

Results causal_convolution(Call& call) {
  const Value x = call.floats();
  const Value weights = widen(call.floats(1));
  if (x.rank() != 3 || weights.rank() != 3)
    fail("cannot convolve {} with weights {}", to_string(x.type()), to_string(weights.type()));
  const Size kept = weights.size(2) - 1;
  const Value past = call.has(3) ? with_size(call.input(3), 2, kept, "its state has {0} positions, but needs {1}")
                                 : fill(call.graph(), Scalar::of(x.dtype(), 0), {x.size(0), x.size(1), kept});
  const Value whole = concat({past, x}, 2);
  const int64_t channels = call.fixed(weights.size(0), "number of channels");
  const Value filters = with_size(weights, 1, 1, "each filter must read one channel, not {0}");
  const Value y = with_bias(call, conv(widen(whole), filters, {{1}, {1}, {0}, {0}, channels}));
  return {call.choice("activation", {"none", "silu", "swish"}) == "none" ? y : silu(y),
          slice(whole, 2, {x.size(2), kept})};
}

constexpr Operator kOperators[] = {
    {"CausalConvWithState", causal_convolution},
    {"Conv", convolution},
    {"ConvTranspose", transposed_convolution},
    {"Det", [](Call& call) { return determinant(call.floats()); }},
    {"Einsum", [](Call& call) { return einsum(call.text("equation"), call.inputs()); }},
    {"Gemm", gemm},
    {"MatMul", [](Call& call) { return matmul(call.input(0), call.input(1)); }},
};

}  // namespace

std::span<const Operator> linear_operators() { return kOperators; }

}  // namespace tenon::onnx

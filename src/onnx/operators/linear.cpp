// Matrix products and convolutions.
#include "ops/linear.h"

#include "onnx/operators.h"
#include "onnx/operators/axes.h"
#include "onnx/operators/windows.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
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

/// The sizes of a filter, which the attribute `kernel_shape` may repeat.
Shape taps_of(Call& call, Value x, Value weights) {
  if (weights.rank() != space_axes(x) + 2) {
    fail("cannot convolve {} with weights {}", to_string(x.type()), to_string(weights.type()));
  }
  const Shape taps(weights.shape().begin() + 2, weights.shape().end());
  if (!call.has("kernel_shape")) return taps;
  const Integers declared = positive_integers(call, "kernel_shape", space_axes(x));
  for (size_t axis = 0; axis < taps.size(); ++axis) {
    call.graph().require(
        {declared[axis], Relation::equal, taps[axis], "kernel_shape says {0}, but the weights have {1}"});
  }
  return taps;
}

Value convolve(Call& call, Value x, Value weights) {
  Convolution convolution = sliding_over(call, x, taps_of(call, x, weights));
  convolution.groups = call.integer("group", 1);
  return conv(x, weights, convolution);
}

Value with_bias(Call& call, Value y) {
  return cast(call.has(2) ? y + per_channel(widen(call.input(2)), y) : y, call.input().dtype());
}

Value convolution(Call& call) { return with_bias(call, convolve(call, widen(call.input(0)), widen(call.input(1)))); }

constexpr Operator kOperators[] = {
    {"Conv", convolution},
    {"Gemm", gemm},
    {"MatMul", [](Call& call) { return matmul(call.input(0), call.input(1)); }},
};

}  // namespace

std::span<const Operator> linear_operators() { return kOperators; }

}  // namespace tenon::onnx

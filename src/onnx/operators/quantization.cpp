// Conversion to and from integers with a scale and a zero point, and products of such integers.
#include "onnx/operators.h"
#include "onnx/operators/axes.h"
#include "onnx/operators/windows.h"
#include "onnx/tensors.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/layers.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

/// A scale or zero point that is one number, or a vector along `axis` of `x`, shaped to broadcast against `x`.
Value along(Value parameter, Value x, int64_t axis) {
  if (product(parameter.shape()) == 1) return reshape(parameter, {});
  if (parameter.rank() != 1) return parameter;
  Shape shape(x.rank() - resolve_axis(axis, x.rank()), 1);
  shape[0] = x.size(axis);
  return reshape(parameter, std::move(shape));
}

/// The scale or zero point at `position` for each element of the first input.
Value parameter(Call& call, size_t position) {
  const Value x = call.input();
  const Value given = call.input(position);
  const int64_t axis = call.integer("axis", 1);
  const int64_t block = call.integer("block_size", 0);
  if (block <= 0) return broadcast_to(along(given, x, axis), x.shape());
  const Value blocks = iota(call.graph(), {x.size(axis)}, 0) / size_value(call.graph(), block);
  return broadcast_to(take(given, blocks, axis), x.shape());
}

/// A count of steps, rounded, moved by the zero point and saturated in its type.
Value to_integers(Value steps, Value zero) {
  if (!is_integer(zero.dtype())) fail("cannot quantise to {}", name_of(zero.dtype()));
  return cast(round(steps) + cast(zero, steps.dtype()), zero.dtype());
}

Value centred(Value x, Value zero) { return cast(x, DType::i32) - cast(zero, DType::i32); }

Value quantize(Call& call) {
  call.ignore({"saturate"});
  const Value scale = parameter(call, 1);
  const int64_t precision = call.integer("precision", 0);
  const int64_t asked = call.integer("output_dtype", 0);
  const DType divided = precision != 0 ? dtype_of(precision) : is_float(scale.dtype()) ? scale.dtype() : DType::f32;
  const Value zero =
      call.has(2) ? parameter(call, 2) : fill(call.graph(), Scalar::of(asked != 0 ? dtype_of(asked) : DType::u8, 0));
  return to_integers(widen(cast(call.input(), divided) / cast(scale, divided)), zero);
}

Value dequantize(Call& call) {
  const Value scale = parameter(call, 1);
  const int64_t asked = call.integer("output_dtype", 0);
  const Value steps = call.has(2) ? centred(call.input(), parameter(call, 2)) : call.input();
  return cast(cast(steps, widen(scale).dtype()) * widen(scale), asked != 0 ? dtype_of(asked) : scale.dtype());
}

Results quantize_dynamically(Call& call) {
  const Value x = call.floats();
  const Value low = minimum(reduce(Function::min, x, {all_axes(x)}), 0);
  const Value high = maximum(reduce(Function::max, x, {all_axes(x)}), 0);
  const Value scale = where(is_equal(low, high), 1, (high - low) / 255);
  const Value zero = cast(round(-low / scale), DType::u8);
  return {to_integers(x / scale, zero), scale, zero};
}

/// The input at `position` as i32, less the zero point at `zero`, which if a vector runs along `axis`.
Value operand(Call& call, size_t position, size_t zero, int64_t axis) {
  const Value x = call.input(position);
  return call.has(zero) ? centred(x, along(call.input(zero), x, axis)) : cast(x, DType::i32);
}

Value integer_matmul(Call& call) { return matmul(operand(call, 0, 2, -2), operand(call, 1, 3, -1)); }
Value integer_conv(Call& call) { return convolve(call, operand(call, 0, 2, 1), operand(call, 1, 3, 0)); }

/// Sums of products, whose operands' scales run along `first_axis` and `second_axis`, in the result's integers.
Value requantize(Call& call, Value sums, int64_t first_axis, int64_t second_axis) {
  const auto scale = [&](size_t position, int64_t axis) {
    return along(cast(call.input(position), DType::f32), sums, axis);
  };
  const Value factor = scale(1, first_axis) * scale(4, second_axis) / scale(6, first_axis);
  return to_integers(cast(sums, DType::f32) * factor, along(call.input(7), sums, first_axis));
}

Value quantized_matmul(Call& call) {
  return requantize(call, matmul(operand(call, 0, 2, -2), operand(call, 3, 5, -1)), -2, -1);
}

Value quantized_conv(Call& call) {
  const Value sums = convolve(call, operand(call, 0, 2, 1), operand(call, 3, 5, 0));
  return requantize(call, call.has(8) ? sums + per_channel(call.input(8), sums) : sums, 1, 1);
}

constexpr Operator kOperators[] = {
    {"ConvInteger", integer_conv},
    {"DequantizeLinear", dequantize},
    {"DynamicQuantizeLinear", quantize_dynamically},
    {"MatMulInteger", integer_matmul},
    {"QLinearConv", quantized_conv},
    {"QLinearMatMul", quantized_matmul},
    {"QuantizeLinear", quantize},
};

}  // namespace

std::span<const Operator> quantization_operators() { return kOperators; }

}  // namespace tenon::onnx

// Conversion to and from narrow numbers with a scale and a zero point, and products of such numbers.
#include <optional>

#include "onnx/operators.h"
#include "onnx/operators/axes.h"
#include "onnx/operators/windows.h"
#include "onnx/tensors.h"
#include "ops/elementwise.h"
#include "ops/layers.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "ops/small_types.h"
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

/// A scale or zero point, spread over the elements of the first input.
Value spread(Call& call, Value given) {
  const Value x = call.input();
  const int64_t block = call.integer("block_size", 0);
  if (block < 0) fail("its block_size cannot be {}", block);
  const int64_t stated = call.integer("axis", 1);
  if (block == 0 || product(given.shape()) == 1) return broadcast_to(along(given, x, stated), x.shape());
  if (given.rank() != x.rank())
    fail("{} has no value for each block of {}", to_string(given.type()), to_string(x.type()));
  const int axis = resolve_axis(stated, x.rank());
  given = with_size(given, axis, ceil_div(x.size(axis), block), "there are {0} scales or zero points for {1} blocks");
  Shape shape = given.shape();
  shape.insert(shape.begin() + axis + 1, block);
  const Value repeated = merge_axes(broadcast_to(unsqueeze(given, axis + 1), shape), axis, axis + 2);
  return broadcast_to(slice(repeated, axis, {.count = x.size(axis)}), x.shape());
}

/// A count of steps moved by `zero`, rounded and saturated in `dtype`.
Value quantized(Value steps, std::optional<Value> zero, DType dtype, const Narrowing& narrowing = {}) {
  if (!is_integer(dtype) && !is_small(dtype)) fail("cannot quantise to {}", name_of(dtype));
  const bool to_floats = is_small(dtype) && encoding_of(dtype).is_float();
  if (!to_floats) steps = round(steps);
  if (zero) steps = steps + cast(*zero, steps.dtype());
  if (!is_small(dtype)) return cast(steps, dtype);
  if (!to_floats)
    steps = minimum(maximum(steps, Scalar::lowest(dtype).to_double()), Scalar::highest(dtype).to_double());
  return encode(steps, dtype, narrowing);
}

/// Quantised numbers in a type that can be computed with: f32 for floats, else i32.
Value steps_of(Value x) {
  x = decode(x);
  return is_float(x.dtype()) ? x : cast(x, DType::i32);
}

/// The type that the attribute names, or `fallback` where it is absent or 0.
DType chosen_type(Call& call, std::string_view name, DType fallback) {
  const int64_t number = call.integer(name, 0);
  return number != 0 ? dtype_of(number) : fallback;
}

Value quantize(Call& call) {
  const Value scale = decode(call.input(1));
  const DType divided = chosen_type(call, "precision", is_float(scale.dtype()) ? scale.dtype() : DType::f32);
  if (!is_float(divided)) fail("it cannot divide in {}", name_of(divided));
  const DType dtype = chosen_type(call, "output_dtype", call.has(2) ? call.input(2).dtype() : DType::u8);
  std::optional<Value> zero;
  if (call.has(2)) {
    if (call.input(2).dtype() != dtype) fail("its zero point must be {}, as its output_dtype says", name_of(dtype));
    zero = spread(call, decode(call.input(2)));
  }
  const Value steps = widen(cast(call.input(), divided) / spread(call, cast(scale, divided)));
  return quantized(steps, zero, dtype, {.saturate = call.flag("saturate", true)});
}

Value dequantize(Call& call) {
  const Value scale = decode(call.input(1));
  const Value factor = spread(call, widen(scale));
  Value steps = decode(call.input());
  if (call.has(2)) steps = steps_of(steps) - spread(call, steps_of(call.input(2)));
  return cast(cast(steps, factor.dtype()) * factor, chosen_type(call, "output_dtype", scale.dtype()));
}

Results quantize_dynamically(Call& call) {
  const Value x = call.floats();
  const Value low = minimum(reduce(Function::min, x, {all_axes(x)}), 0);
  const Value high = maximum(reduce(Function::max, x, {all_axes(x)}), 0);
  const Value scale = where(is_equal(low, high), 1, (high - low) / 255);
  const Value zero = cast(round(-low / scale), DType::u8);
  return {quantized(x / scale, zero, DType::u8), scale, zero};
}

/// The input at `position` in steps, less the zero point at `zero`, which if a vector runs along `axis`.
Value operand(Call& call, size_t position, size_t zero, int64_t axis) {
  const Value x = steps_of(call.input(position));
  return call.has(zero) ? x - along(steps_of(call.input(zero)), x, axis) : x;
}

Value integer_matmul(Call& call) { return matmul(operand(call, 0, 2, -2), operand(call, 1, 3, -1)); }
Value integer_conv(Call& call) { return convolve(call, operand(call, 0, 2, 1), operand(call, 1, 3, 0)); }

/// Sums of products, whose operands' scales run along `first_axis` and `second_axis`, in the result's type.
Value requantize(Call& call, Value sums, int64_t first_axis, int64_t second_axis) {
  const auto scale = [&](size_t position, int64_t axis) {
    return along(cast(call.input(position), DType::f32), sums, axis);
  };
  const Value factor = scale(1, first_axis) * scale(4, second_axis) / scale(6, first_axis);
  return quantized(cast(sums, DType::f32) * factor, along(call.input(7), sums, first_axis), call.input(7).dtype());
}

Value quantized_matmul(Call& call) {
  const Value a = operand(call, 0, 2, -2);
  const Value b = operand(call, 3, 5, -1);
  const DType dtype = a.dtype() == b.dtype() ? a.dtype() : DType::f32;
  return requantize(call, matmul(cast(a, dtype), cast(b, dtype)), -2, -1);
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

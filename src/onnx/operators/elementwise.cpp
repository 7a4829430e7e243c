// Arithmetic, comparisons, logic and conversions.
#include "ops/elementwise.h"

#include <cmath>
#include <limits>

#include "onnx/operators.h"
#include "onnx/tensors.h"
#include "ops/complex.h"
#include "ops/movement.h"
#include "ops/numeric.h"
#include "ops/small_types.h"
#include "ops/special.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <Function kFunction>
Value unary(Call& call) {
  return map(kFunction, {call.input()});
}

template <Function kFunction>
Value binary(Call& call) {
  return map(kFunction, {call.input(0), call.input(1)});
}

template <Function kFunction>
Value variadic(Call& call) {
  const std::vector<Value> inputs = call.inputs();
  Value result = inputs[0];
  for (size_t position = 1; position < inputs.size(); ++position) result = map(kFunction, {result, inputs[position]});
  return result;
}

Value rest(Call& call) {
  return call.flag("fmod") ? remainder(call.input(0), call.input(1)) : modulo(call.input(0), call.input(1));
}

Value sign(Call& call) {
  const Value x = call.input();
  return where(x > 0, 1, where(x < 0, -1, x));
}

/// The first input, which holds floats of any width, in a type that can be compared.
Value comparable_floats(Call& call) {
  const Value x = decode(call.input());
  return is_float(x.dtype()) ? x : call.floats();
}

Value is_infinite(Call& call) {
  const Value x = comparable_floats(call);
  Value found = fill(call.graph(), Scalar::of(DType::boolean, 0), x.shape());
  if (call.flag("detect_positive", true)) found = found | is_equal(x, kInfinity);
  if (call.flag("detect_negative", true)) found = found | is_equal(x, -kInfinity);
  return found;
}

Value error_function(Call& call) {
  const Value x = call.input();
  return is_integer(x.dtype()) ? cast(erf(cast(x, DType::f64)), x.dtype()) : erf(x);
}

Value clip(Call& call) {
  Value x = call.input();
  if (call.opset() < 11) {
    constexpr double kLargest = std::numeric_limits<float>::max();
    return minimum(maximum(x, call.real("min", -kLargest)), call.real("max", kLargest));
  }
  if (call.has(1)) x = maximum(x, call.single(1));
  return call.has(2) ? minimum(x, call.single(2)) : x;
}

Value bit_shift(Call& call) {
  call.text("direction");
  const bool left = call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return left ? call.input(0) << call.input(1) : call.input(0) >> call.input(1);
}

Value convert(Call& call, DType dtype) {
  Narrowing narrowing{.saturate = call.flag("saturate", true)};
  const std::string_view rounding = call.choice("round_mode", {"up", "down", "nearest"});
  if (rounding != "up")
    narrowing.rounding = rounding == "down" ? Narrowing::Rounding::down : Narrowing::Rounding::nearest;
  Value x = call.input();
  if (!is_small(dtype) || x.dtype() == dtype) return cast(x, dtype);
  x = decode(x);
  // Before opset 24, these types did not saturate an infinity.
  if (call.opset() < 24 && encoding_of(dtype).specials == Encoding::Specials::negative_zero && is_float(x.dtype())) {
    x = where(is_equal(abs(x), kInfinity), std::numeric_limits<double>::quiet_NaN(), x);
  }
  return encode(x, dtype, narrowing);
}

Value reinterpret(Call& call) {
  Value x = call.input();
  const DType dtype = dtype_of(call.integer("to"));
  if (x.dtype() == dtype) return x;
  if (bits_of(x.dtype()) != bits_of(dtype))
    fail("the bits of {} cannot be read as {}", name_of(x.dtype()), name_of(dtype));
  if (x.dtype() == DType::boolean) x = cast(x, DType::u8);
  if (x.dtype() == DType::complex64) {
    const auto word = [](Value part) { return cast(bitcast(part, DType::u32), DType::u64); };
    x = word(real(x)) | (word(imaginary(x)) << 32);
  }
  if (dtype == DType::complex64) {
    const auto part = [](Value word) { return bitcast(cast(word, DType::u32), DType::f32); };
    return make_complex(part(bitcast(x, DType::u64)), part(bitcast(x, DType::u64) >> 32));
  }
  return dtype == DType::boolean ? cast(bitcast(x, DType::u8), dtype) : bitcast(x, dtype);
}

constexpr Operator kOperators[] = {
    {"Abs", unary<Function::abs>},
    {"Acos", [](Call& call) { return acos(call.floats()); }},
    {"Acosh", [](Call& call) { return acosh(call.floats()); }},
    {"Add", binary<Function::add>},
    {"And", binary<Function::bit_and>},
    {"Asin", [](Call& call) { return asin(call.floats()); }},
    {"Asinh", [](Call& call) { return asinh(call.floats()); }},
    {"Atan", [](Call& call) { return atan(call.floats()); }},
    {"Atanh", [](Call& call) { return atanh(call.floats()); }},
    {"BitCast", reinterpret},
    {"BitShift", bit_shift},
    {"BitwiseAnd", binary<Function::bit_and>},
    {"BitwiseNot", unary<Function::bit_not>},
    {"BitwiseOr", binary<Function::bit_or>},
    {"BitwiseXor", binary<Function::bit_xor>},
    {"Cast", [](Call& call) { return convert(call, dtype_of(call.integer("to"))); }},
    {"CastLike", [](Call& call) { return convert(call, call.input(1).dtype()); }},
    {"Ceil", unary<Function::ceil>},
    {"Clip", clip},
    {"Cos", unary<Function::cos>},
    {"Cosh", [](Call& call) { return cosh(call.floats()); }},
    {"Div", binary<Function::divide>},
    {"Equal", binary<Function::equal>},
    {"Erf", error_function},
    {"Exp", unary<Function::exp>},
    {"Floor", unary<Function::floor>},
    {"Greater", [](Call& call) { return call.input(0) > call.input(1); }},
    {"GreaterOrEqual", [](Call& call) { return call.input(0) >= call.input(1); }},
    {"IsInf", is_infinite},
    {"IsNaN", [](Call& call) { return is_nan(comparable_floats(call)); }},
    {"Less", binary<Function::less>},
    {"LessOrEqual", binary<Function::less_equal>},
    {"Log", unary<Function::log>},
    {"Max", variadic<Function::max>},
    {"Mean", [](Call& call) { return variadic<Function::add>(call) / static_cast<double>(call.input_count()); }},
    {"Min", variadic<Function::min>},
    {"Mod", rest},
    {"Mul", binary<Function::multiply>},
    {"Neg", unary<Function::negate>},
    {"Not", unary<Function::bit_not>},
    {"Or", binary<Function::bit_or>},
    {"Pow", [](Call& call) { return power(call.input(0), call.input(1), call.number_if_known(call.input(1))); }},
    {"Reciprocal", [](Call& call) { return 1 / call.input(); }},
    {"Round", unary<Function::round>},
    {"Sign", sign},
    {"Sin", unary<Function::sin>},
    {"Sinh", [](Call& call) { return sinh(call.floats()); }},
    {"Sqrt", unary<Function::sqrt>},
    {"Sub", binary<Function::subtract>},
    {"Sum", variadic<Function::add>},
    {"Tan", [](Call& call) { return tan(call.floats()); }},
    {"Where", [](Call& call) { return where(call.input(0), call.input(1), call.input(2)); }},
    {"Xor", binary<Function::bit_xor>},
};

}  // namespace

std::span<const Operator> elementwise_operators() { return kOperators; }

}  // namespace tenon::onnx

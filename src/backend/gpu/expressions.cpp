// The basic functions as expressions that CUDA C++ and GLSL read alike.
#include <fmt/core.h>

#include <cmath>

#include "backend/gpu/emit.h"
#include "support/error.h"

namespace tenon::gpu {
namespace {

using fmt::format;
using Text = const std::string&;

int width_of(DType element) { return 8 * size_of(element); }

/// An integer as the number that it stands for.
std::string number(Text x, DType element) {
  return is_signed(element) ? format("{}({})", width_of(element) == 64 ? "int64_t" : "int", x) : x;
}

/// The low bits of an unsigned `x`, extended as the type's variables hold them.
std::string wrapped(Text x, DType element) {
  const int spare = 32 - width_of(element);
  if (spare <= 0) return x;
  if (is_signed(element)) return format("uint(int(({0}) << {1}) >> {1})", x, spare);
  return format("(({}) & {:#x}u)", x, (1U << width_of(element)) - 1);
}

std::string integer(int64_t value, DType element) { return literal(Scalar::of_integer(element, value)); }

std::string saturated(Text x, DType from, DType to) {
  const double end = std::ldexp(1, width_of(to) - (is_signed(to) ? 1 : 0));
  const std::string whole = format("{}({})", variable_type(to), number(x, to));
  return format("{0} >= {1} ? {2} : {0} > {3} ? {4} : is_nan({0}) ? {5} : {6}", x, literal(Scalar::of(from, end)),
                literal(Scalar::highest(to)), literal(Scalar::of(from, is_signed(to) ? -end : 0)), whole,
                integer(0, to), literal(Scalar::lowest(to)));
}

std::string converted(Text x, DType from, DType to) {
  if (from == to) return x;
  if (from == DType::bf16) return converted(format("as_f32({} << 16)", x), DType::f32, to);
  if (from == DType::f16) return converted(format("from_f16({})", x), DType::f32, to);
  if (is_half(to)) return format("to_{}({})", name_of(to), converted(x, from, DType::f32));
  if (from == DType::boolean) return format("{} ? {} : {}", x, literal(Scalar::of(to, 1)), literal(Scalar::of(to, 0)));
  if (to == DType::boolean) return format("!({} == {})", x, literal(Scalar::of(from, 0)));
  if (is_float(from) && !is_float(to)) return saturated(x, from, to);
  if (is_signed(from) && !is_float(to) && width_of(to) == 64) return format("uint64_t(int64_t({}))", number(x, from));
  return wrapped(format("{}({})", variable_type(to), is_float(to) ? number(x, from) : x), to);
}

std::string of_floats(Function function, std::span<const std::string> operands, DType element) {
  Text a = operands.front();
  Text b = operands.back();
  const uint64_t sign = uint64_t{1} << (width_of(element) - 1);
  const auto with_sign = [&](char operation, uint64_t bits) {
    const Scalar mask{element == DType::f32 ? DType::u32 : DType::u64, bits};
    return from_bits(format("{} {} {}", to_bits(a, element), operation, literal(mask)), element);
  };
  switch (function) {
    case Function::add: return format("{} + {}", a, b);
    case Function::subtract: return format("{} - {}", a, b);
    case Function::multiply: return format("product({}, {})", a, b);
    case Function::divide: return format("quotient({}, {})", a, b);
    case Function::remainder: return format("fmod({}, {})", a, b);
    case Function::negate: return with_sign('^', sign);
    case Function::abs: return with_sign('&', sign - 1);
    case Function::max: return format("{0} > {1} || is_nan({0}) ? {0} : {1}", a, b);
    case Function::min: return format("{0} < {1} || is_nan({0}) ? {0} : {1}", a, b);
    case Function::fma: return format("fused({}, {}, {})", a, operands[1], b);
    case Function::sqrt: return format("root({})", a);
    case Function::floor:
    case Function::ceil: return format("{}({})", traits(function).name, a);
    case Function::trunc: return format("{}({})", element == DType::f64 ? "trunc_f64" : "trunc", a);
    case Function::round: return format("{}({})", element == DType::f64 ? "rint_f64" : "rint", a);
    case Function::equal: return format("{} == {}", a, b);
    case Function::not_equal: return format("!({} == {})", a, b);
    case Function::less: return format("{} < {}", a, b);
    case Function::less_equal: return format("{} <= {}", a, b);
    default: unreachable("the function takes floats");
  }
}

std::string of_booleans(Function function, Text a, Text b) {
  switch (function) {
    case Function::min:
    case Function::bit_and: return format("{} && {}", a, b);
    case Function::max:
    case Function::bit_or: return format("{} || {}", a, b);
    case Function::not_equal:
    case Function::bit_xor: return format("{} != {}", a, b);
    case Function::equal: return format("{} == {}", a, b);
    case Function::less: return format("!{} && {}", a, b);
    case Function::less_equal: return format("!{} || {}", a, b);
    case Function::bit_not: return "!" + a;
    default: unreachable("the function takes bool");
  }
}

/// The least integer divided by -1 is not defined, so that divisor is taken apart.
std::string signed_quotient(Text a, Text b, DType element) {
  return format("({} == {} ? {} - {} : {}({} / {}))", b, integer(-1, element), integer(0, element), a,
                variable_type(element), number(a, element), number(b, element));
}

std::string shifted(Function function, Text a, Text count, DType element) {
  const int most = width_of(element) - 1;
  const std::string within = format("{} <= {}", count, integer(most, element));
  if (function == Function::shift_right && is_signed(element))
    return format("{}({} >> ({} ? int({}) : {}))", variable_type(element), number(a, element), within, count, most);
  const std::string moved = format("{} {} int({})", a, function == Function::shift_left ? "<<" : ">>", count);
  return format("{} ? {} : {}", within, wrapped(moved, element), integer(0, element));
}

std::string of_integers(Function function, Text a, Text b, DType element) {
  const auto infix = [&](std::string_view operation) { return format("{} {} {}", a, operation, b); };
  const auto compared = [&](std::string_view operation) {
    return format("{} {} {}", number(a, element), operation, number(b, element));
  };
  const bool has_sign = is_signed(element);
  const auto negated = [&] { return wrapped(format("{} - {}", integer(0, element), a), element); };
  switch (function) {
    case Function::add: return wrapped(infix("+"), element);
    case Function::subtract: return wrapped(infix("-"), element);
    case Function::multiply: return wrapped(infix("*"), element);
    case Function::divide: return has_sign ? wrapped(signed_quotient(a, b, element), element) : infix("/");
    case Function::remainder:
      return has_sign ? format("{} - {} * {}", a, signed_quotient(a, b, element), b) : infix("%");
    case Function::negate: return negated();
    case Function::abs: return has_sign ? format("{} < 0 ? {} : {}", number(a, element), negated(), a) : a;
    case Function::max: return format("{} ? {} : {}", compared(">"), a, b);
    case Function::min: return format("{} ? {} : {}", compared("<"), a, b);
    case Function::equal: return infix("==");
    case Function::not_equal: return infix("!=");
    case Function::less: return compared("<");
    case Function::less_equal: return compared("<=");
    case Function::bit_and: return infix("&");
    case Function::bit_or: return infix("|");
    case Function::bit_xor: return infix("^");
    case Function::bit_not: return wrapped("~" + a, element);
    case Function::shift_left:
    case Function::shift_right: return shifted(function, a, b, element);
    default: unreachable("the function takes integers");
  }
}

}  // namespace

std::string_view variable_type(DType element) {
  if (element == DType::boolean) return "bool";
  if (element == DType::f32) return "float";
  if (element == DType::f64) return "double";
  return size_of(element) == 8 ? "uint64_t" : "uint";
}

std::string literal(Scalar value) {
  if (value.dtype == DType::boolean) return value.bits != 0 ? "true" : "false";
  const bool is_long = size_of(value.dtype) == 8;
  const uint64_t bits = is_signed(value.dtype) && !is_long ? static_cast<uint32_t>(value.to_integer()) : value.bits;
  const std::string text = (bits >> 24 == 0 ? std::to_string(bits) : format("{:#x}", bits)) + (is_long ? "ul" : "u");
  return value.dtype == DType::f32 || value.dtype == DType::f64 ? from_bits(text, value.dtype) : text;
}

std::string to_bits(Text x, DType element) {
  if (element == DType::boolean) return format("({} ? 1u : 0u)", x);
  if (element == DType::f32 || element == DType::f64) return format("as_u{}({})", width_of(element), x);
  if (!is_signed(element)) return x;
  return width_of(element) < 32 ? wrapped(x, element == DType::i8 ? DType::u8 : DType::u16) : x;
}

std::string from_bits(Text bits, DType element) {
  if (element == DType::boolean) return wrapped(bits, DType::u8) + " != 0u";
  if (element == DType::f32 || element == DType::f64) return format("as_{}({})", name_of(element), bits);
  return wrapped(bits, element);
}

std::string expression(Function function, std::span<const std::string> operands, DType from, DType to) {
  switch (function) {
    case Function::select: return format("{} ? {} : {}", operands[0], operands[1], operands[2]);
    case Function::cast: return converted(operands[0], from, to);
    case Function::bitcast: return from_bits(to_bits(operands[0], from), to);
    default: break;
  }
  if (from == DType::boolean) return of_booleans(function, operands.front(), operands.back());
  return is_float(from) ? of_floats(function, operands, from)
                        : of_integers(function, operands.front(), operands.back(), from);
}

}  // namespace tenon::gpu

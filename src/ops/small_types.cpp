#include "ops/small_types.h"

#include <cmath>
#include <limits>

#include "ops/complex.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "support/error.h"

namespace tenon {
namespace {

using Specials = Encoding::Specials;

/// The layout of f32 or f64.
struct Wide {
  explicit Wide(DType dtype)
      : integers(dtype == DType::f32 ? DType::i32 : DType::i64),
        mantissa_bits(dtype == DType::f32 ? 23 : 52),
        bias(dtype == DType::f32 ? 127 : 1023) {}

  DType integers;
  int mantissa_bits;
  int bias;
};

double two_to(int exponent) { return std::ldexp(1.0, exponent); }
int ones(int bits) { return (1 << bits) - 1; }

Value decode_float(Value code, const Encoding& encoding) {
  const Wide wide(DType::f32);
  const int mantissa = encoding.mantissa_bits();
  const Value magnitude = code & ones(encoding.magnitude_bits());
  const Value rebiased = magnitude + ((wide.bias - encoding.bias) << mantissa);
  const Value normal = bitcast(rebiased << (wide.mantissa_bits - mantissa), DType::f32);
  // A type without a mantissa has no zero: its least code is one more power of two.
  const Value least = mantissa == 0 ? fill_like(normal, two_to(-encoding.bias))
                                    : cast(magnitude, DType::f32) * two_to(1 - encoding.bias - mantissa);
  Value value = where(magnitude < two_to(mantissa), least, normal);
  constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
  if (encoding.specials == Specials::negative_zero) {
    value = where(is_equal(code, two_to(encoding.magnitude_bits())), kNaN, value);
  } else if (encoding.specials != Specials::none) {
    value = where(magnitude > encoding.greatest(), kNaN, value);
  }
  if (encoding.specials == Specials::ieee) {
    value = where(is_equal(magnitude, encoding.greatest() + 1), std::numeric_limits<double>::infinity(), value);
  }
  if (!encoding.has_sign) return value;
  return bitcast(bitcast(value, DType::i32) | (code >> encoding.magnitude_bits() << 31), DType::f32);
}

Value encode_float(Value x, const Encoding& encoding, bool saturate) {
  const Wide wide(x.dtype());
  const int mantissa = encoding.mantissa_bits();
  const int dropped = wide.mantissa_bits - mantissa;
  const Value bits = bitcast(abs(x), wide.integers);
  const Value rounded = (bits + (two_to(dropped - 1) - 1) + ((bits >> dropped) & 1)) >> dropped;
  const Value normal = cast(rounded, DType::i32) - ((wide.bias - encoding.bias) << mantissa);
  // Adding this leaves the nearest count of subnormal steps in the low bits.
  const Value shifted = abs(x) + two_to(1 - encoding.bias + dropped);
  const Value subnormal = cast(bitcast(shifted, wide.integers), DType::i32) & 0xff;
  // The code after the greatest is the infinity or the NaN, whichever the type has.
  const int limit = encoding.greatest() + (saturate || encoding.specials == Specials::none ? 0 : 1);
  const Value magnitude = minimum(where(abs(x) < two_to(1 - encoding.bias), subnormal, normal), limit);

  const int sign = 1 << encoding.magnitude_bits();
  Value is_negative = bitcast(x, wide.integers) < 0;
  if (encoding.specials == Specials::negative_zero) is_negative = is_negative & (magnitude > 0);
  const bool has_nan_of_ones = encoding.specials == Specials::ieee || encoding.specials == Specials::all_ones;
  return where(is_nan(x), has_nan_of_ones ? sign - 1 : sign, where(is_negative, magnitude | sign, magnitude));
}

/// It goes through f64, in which every power of two that the type holds is normal.
Value encode_power(Value x, const Encoding& encoding, const Narrowing& narrowing) {
  const Wide wide(DType::f64);
  const Value magnitude = abs(cast(x, DType::f64));
  const double lowest = two_to(-encoding.bias);
  const double highest = two_to(encoding.greatest() - encoding.bias);
  const Value clamped = minimum(maximum(magnitude, lowest), highest);
  const double unit = two_to(wide.mantissa_bits);
  const double increments[] = {unit - 1, 0, unit / 2};
  const Value raised = bitcast(clamped, wide.integers) + increments[static_cast<int>(narrowing.rounding)];
  const Value code = cast(raised >> wide.mantissa_bits, DType::i32) + (encoding.bias - wide.bias);
  return where(narrowing.saturate ? is_nan(magnitude) : is_unequal(magnitude, clamped), ones(encoding.bits), code);
}

}  // namespace

Value decode(Value x) {
  if (!is_small(x.dtype())) return x;
  const Encoding& encoding = encoding_of(x.dtype());
  const Value code = cast(bitcast(x, DType::u8), DType::i32);
  if (encoding.is_float()) return decode_float(code, encoding);
  return encoding.has_sign ? code << (32 - encoding.bits) >> (32 - encoding.bits) : code & ones(encoding.bits);
}

Value encode(Value x, DType dtype, const Narrowing& narrowing) {
  if (x.dtype() == dtype) return x;
  const Encoding& encoding = encoding_of(dtype);
  x = decode(real(x));
  Value code;
  if (!encoding.is_float()) {
    code = cast(x, DType::i32) & ones(encoding.bits);
  } else if (encoding.mantissa_bits() == 0) {
    code = encode_power(x, encoding, narrowing);
  } else {
    code = encode_float(x.dtype() == DType::f64 ? x : cast(x, DType::f32), encoding, narrowing.saturate);
  }
  return bitcast(cast(code, DType::u8), dtype);
}

Value unpack_bits(Value bytes, int bits) {
  expect(bytes.dtype() == DType::u8 && bytes.rank() > 0 && 8 % bits == 0, "whole fields fill each byte");
  if (bits == 8) return bytes;
  Shape shape = bytes.shape();
  shape.emplace_back(8 / bits);
  const Value shifts = cast(iota(*bytes.graph, shape, -1), DType::i32) * bits;
  const Value fields = (cast(broadcast_to(unsqueeze(bytes, -1), shape), DType::i32) >> shifts) & ones(bits);
  return merge_axes(cast(fields, DType::u8), bytes.rank() - 1, bytes.rank() + 1);
}

Value unpack(Value bytes, const Type& type) {
  const Size count = product(type.shape);
  const int bits = bits_of(type.dtype);
  const Value fields = unpack_bits(reshape(bytes, {ceil_div(count * bits, 8)}), bits);
  return bitcast(reshape(slice(fields, 0, {.count = count}), type.shape), type.dtype);
}

}  // namespace tenon

#include "ops/numeric.h"

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "support/error.h"

namespace tenon {
namespace {

/// Whether a remainder with the sign of the dividend is one divisor away from `modulo`.
Value has_other_sign(Value rest, Value divisor) { return is_unequal(rest, 0) & ((rest < 0) ^ (divisor < 0)); }

/// By repeated squaring, since a float would lose the low bits. A negative power is cut towards zero.
Value integer_power(Value base, Value exponent) {
  constexpr int kBits = 6;
  // A greater exponent overflows unless the base is 0, 1 or -1, for which only its parity counts.
  const Value count = minimum(abs(exponent), (exponent & 1) + ((1 << kBits) - 2));
  Value result = fill_like(base, 1);
  Value square = base;
  for (int bit = 0; bit < kBits; ++bit) {
    result = where(is_equal(count & (1 << bit), 0), result, result * square);
    square = square * square;
  }
  return where((exponent < 0) & is_unequal(abs(base), 1), 0, result);
}

}  // namespace

Value modulo(Value dividend, Value divisor) {
  const Value rest = remainder(dividend, divisor);
  return where(has_other_sign(rest, divisor), rest + divisor, rest);
}

Value floor_divide(Value dividend, Value divisor) {
  const Value a = widen(dividend);
  const Value b = widen(divisor);
  const Value rest = remainder(a, b);
  // The floor of the rounded quotient can be one too many: 1 / 0.1 rounds up to 10.
  const Value cut = is_float(a.dtype()) ? round((a - rest) / b) : a / b;
  const Value quotient = where(has_other_sign(rest, b), cut - 1, cut);
  return cast(is_float(a.dtype()) ? where(is_equal(b, 0), a / b, quotient) : quotient, dividend.dtype());
}

Value power(Value base, Value exponent, std::optional<double> known) {
  if (known == 1 || known == 2 || known == 3) {
    const Value x = widen(broadcast_to(base, broadcast_shapes(*base.graph, base.shape(), exponent.shape())));
    return cast(known == 1 ? x : known == 2 ? x * x : x * x * x, base.dtype());
  }
  if (is_integer(base.dtype()) && is_integer(exponent.dtype())) return integer_power(base, cast(exponent, DType::i64));
  if (is_complex(base.dtype())) return pow(base, cast(exponent, base.dtype()));
  if (is_complex(exponent.dtype())) fail("a complex exponent needs a complex base, but got {}", to_string(base.type()));
  const bool narrow = is_float(base.dtype()) && base.dtype() != DType::f64 && exponent.dtype() != DType::f64;
  const DType computed = narrow ? DType::f32 : DType::f64;
  return cast(pow(cast(base, computed), cast(exponent, computed)), base.dtype());
}

}  // namespace tenon

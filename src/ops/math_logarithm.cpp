// log and pow. Both write x as 2^n (1 + f), and use log(1 + f) = 2 atanh(s) = 2s + 2s^3/3 + ... with s = f / (2 + f).
#include <cmath>
#include <limits>
#include <numbers>

#include "ops/math_parts.h"

namespace tenon::math {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// A number as 2^n (1 + f), with 1 + f within a factor of sqrt 2 from 1.
struct Parts {
  Value n;
  Value f;
};

/// The parts of a positive, finite x.
Parts take_apart(Value x) {
  const Format format = format_of(x);
  const auto bits = [&](double number) {
    return fill(*x.graph, Scalar{format.integer, Scalar::of(x.dtype(), number).bits});
  };
  const Value subnormal = x < std::ldexp(1.0, 1 - format.bias);
  const Value normal = bits_of(x * where(subnormal, fill_like(x, std::ldexp(1.0, format.fraction_bits)), 1));
  const Value offset = normal - bits(std::numbers::sqrt2 / 2);
  const Value exponent = offset >> format.fraction_bits;
  const Value rounded = bitcast(exponent + bits(format.rounder), x.dtype());
  const Value n = rounded - where(subnormal, fill_like(x, format.rounder + format.fraction_bits), format.rounder);
  return {n, bitcast(normal - (exponent << format.fraction_bits), x.dtype()) - 1};
}

/// `ordinary` where x is positive and finite, and elsewhere the logarithm of x.
Value with_special_logarithms(Value x, Value ordinary) {
  const Value not_positive = where(is_equal(x, 0), fill_like(x, -kInfinity), kNaN);
  const Value positive = where(x < kInfinity, ordinary, x);
  return where(0 < x, positive, not_positive);
}

/// The logarithm of an f64 to about 65 bits.
Pair log_as_pair(Value x) {
  const auto [n, f] = take_apart(x);
  const Pair divisor = exact_sum(fill_like(f, 2), f);
  const Value s = f / divisor.high;
  const Value s_low = fma(-s, divisor.low, fma(-s, divisor.high, f)) / divisor.high;

  const Pair square = exact_product(s, s);
  const Pair cube = exact_product(square.high, s);
  const Value series =
      polynomial(square.high, {0x1.9999999999996p-2, 0x1.2492492492f55p-2, 0x1.c71c71c595c04p-3, 0x1.745d1829d83b7p-3,
                               0x1.3b1364a083aefp-3, 0x1.1120760b99181p-3, 0x1.de3c418525b8dp-4, 0x1.ead04266f0c94p-4});
  const Pair factor = exact_sum(fill_like(f, 0x1.5555555555555p-1), fma(series, square.high, 0x1.5555555555555p-55));
  const Pair tail = exact_product(cube.high, factor.high);
  Value low = fma(cube.high, factor.low, tail.low);
  low = fma(fma(square.low, s, cube.low), factor.high, low);
  low = fma(s_low, polynomial(square.high, {2, 2, 2}), low);  // The slope of 2 atanh.

  const Pair ln2 = ln2_like(x);
  const Pair whole = exact_product(n, ln2.high);
  const Pair fraction = exact_sum(s + s, tail.high);
  const Pair sum = exact_sum(whole.high, fraction.high);
  low = low + fraction.low;
  low = low + fma(n, ln2.low, whole.low);
  const Pair result = exact_sum(sum.high, low + sum.low);
  return {with_special_logarithms(x, result.high), result.low};
}

/// x^y for an x that is not negative, apart from the cases that give 1 whatever the other operand is.
Value power_of_magnitude(Value x, Value y) {
  if (is_single(x)) {
    const Value logarithm = log_formula(cast(x, DType::f64));
    return cast(exp_formula(logarithm * cast(y, DType::f64)), DType::f32);
  }
  const Pair logarithm = log_as_pair(x);
  const Pair product = exact_product(logarithm.high, y);
  return exp_of_pair({product.high, fma(logarithm.low, y, product.low)});
}

}  // namespace

Value log_formula(Value x) {
  const auto [n, f] = take_apart(x);
  const Value s = f / (2 + f);
  const Value square = s * s;
  const Value series =
      is_single(x)
          ? polynomial(square, {0x1.55557ap-1, 0x1.995eccp-2, 0x1.31e23ep-2})
          : polynomial(square, {0x1.5555555555593p-1, 0x1.999999997f9f2p-2, 0x1.249249422acadp-2, 0x1.c71c51d7467ap-3,
                                0x1.746649d0beceep-3, 0x1.39a091b34d8ep-3, 0x1.2f11ab15b3fa7p-3});
  // 2s = f - s f, which leaves the exact f as the largest term.
  const Pair ln2 = ln2_like(x);
  const Value rest = fma(series, square, -f);
  const Value small = fma(s, rest, n * ln2.low);
  return with_special_logarithms(x, fma(n, ln2.high, f + small));
}

Value pow_formula(Value x, Value y) {
  const Value magnitude = abs(x);
  const Value power = power_of_magnitude(magnitude, y);
  const Value plain = where(is_equal(y, 0), 1, power);
  const Value is_one = is_equal(magnitude, 1);
  const Value positive = where(is_one & (is_equal(x, 1) | is_equal(y, y)), 1, plain);

  const Value whole = trunc(y);
  const Value half = whole * 0.5;
  const Value is_whole = is_equal(whole, y);
  const Value is_odd = is_whole & is_unequal(trunc(half), half);
  const Value result = where(is_odd, flip_sign(positive, bits_of(x)), positive);
  const Value is_negative = x < 0;
  const Value is_finite = magnitude < kInfinity;
  return where(is_negative & is_finite & ~is_whole, kNaN, result);
}

}  // namespace tenon::math

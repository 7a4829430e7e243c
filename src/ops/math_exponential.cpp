// exp and the functions made from it. Each writes its argument as n ln 2 + r, and puts n into a float's exponent.
#include <numbers>

#include "ops/math_parts.h"

namespace tenon::math {
namespace {

/// An integer n, as a float and in the low bits of an integer.
struct Exponent {
  Value n;
  Value biased;  ///< The low bits hold n plus the bias that was asked for.
};

Exponent nearest_integer(Value x, double scale, int bias) {
  const Value rounder = fill_like(x, format_of(x).rounder + bias);
  const Value sum = fma(x, scale, rounder);
  return {sum - rounder, bits_of(sum)};
}

/// The float whose exponent field is the low bits of `field`.
Value power_of_two(Value field, Value like) { return bitcast(field << format_of(like).fraction_bits, like.dtype()); }

/// x 2^n, where `biased` holds n plus twice the bias. Two factors reach the subnormals and infinity.
Value scale_in_two_steps(Value x, Value biased) {
  // An unsigned shift, because AVX2 has no signed one for 64 bits.
  const Value half = bitcast(bitcast(biased, is_single(x) ? DType::u32 : DType::u64) >> 1, biased.dtype());
  const Value partly = x * power_of_two(half, x);
  return partly * power_of_two(biased - half, x);
}

/// x - n ln 2.
Value remainder_of(Value x, Value n) {
  const Pair ln2 = ln2_like(x);
  const Value minus_n = -n;
  return fma(minus_n, ln2.low, fma(minus_n, ln2.high, x));
}

/// (exp(r) - 1 - r) / r^2 for |r| <= ln 2 / 2.
Value exp_series(Value r) {
  if (is_single(r)) return polynomial(r, {0x1.fffffcp-2, 0x1.55549p-3, 0x1.5558f4p-5, 0x1.123a6cp-7, 0x1.6a23d6p-10});
  return polynomial(r, {0x1.000000000000ap-1, 0x1.55555555554f9p-3, 0x1.55555555507edp-5, 0x1.1111111127e7fp-7,
                        0x1.6c16c1844b7d6p-10, 0x1.a01a0129aff8ep-13, 0x1.a01999ad26abp-16, 0x1.71df26402c37dp-19,
                        0x1.28adce9eaee01p-22, 0x1.ad7ed6c73a234p-26});
}

Value exp_near_zero(Value r) { return fma(fma(exp_series(r), r, 1), r, 1); }

/// Beyond this magnitude exp is 0 or infinity.
double exp_limit(Value x) { return is_single(x) ? 105 : 750; }

Value exp_within_limit(Value x) {
  const auto [n, biased] = nearest_integer(x, std::numbers::log2e, 2 * format_of(x).bias);
  return scale_in_two_steps(exp_near_zero(remainder_of(x, n)), biased);
}

Value clamp(Value x, double limit) { return at_most(at_least(x, -limit), limit); }

/// tanh(r) / r for |r| <= ln 2 / 4, from r^2.
Value tanh_series(Value square) {
  if (is_single(square)) return polynomial(square, {1, -0x1.55554ep-2, 0x1.110592p-3, -0x1.afd66p-5});
  return polynomial(square, {1, -0x1.55555555554bbp-2, 0x1.11111110e04ep-3, -0x1.ba1ba115e6cf9p-5, 0x1.664ec94dc03ap-6,
                             -0x1.223c4e41621d4p-7, 0x1.c37c499324b1dp-9});
}

/// One ratio of polynomials, which is past 1 at the end of its range.
Value single_erf(Value x) {
  x = clamp(x, 4.125);
  const Value square = x * x;
  const Value above =
      polynomial(square, {0x1.20dd74p+0, 0x1.86b71cp-3, 0x1.b14e84p-5, 0x1.f44efp-9, 0x1.3185dp-12, 0x1.1adf3cp-19});
  const Value below =
      polynomial(square, {1, 0x1.013b44p-1, 0x1.d461ecp-4, 0x1.ed6138p-7, 0x1.36d976p-10, 0x1.47966ap-15});
  return clamp(x * above / below, 1);
}

/// A series below 1, and above it 1 - exp(-x^2) times a slowly changing factor.
Value double_erf(Value x) {
  const Value magnitude = at_most(abs(x), 6);
  const Value square = magnitude * magnitude;
  const Value series =
      polynomial(square, {0x1.06eba8214db69p-3, -0x1.812746b037a27p-2, 0x1.ce2f21a045b8ep-4, -0x1.b82ce313664f8p-6,
                          0x1.565bcd2fa8847p-8, -0x1.c02db9e174ba5p-11, 0x1.f9a3cf88fb812p-14, -0x1.f4dec313d339bp-17,
                          0x1.ba821c65a5874p-20, -0x1.64717a4961fbcp-23, 0x1.18140daaa07b8p-26, -0x1.e49346dc3804ep-30,
                          0x1.682f91850fe9ap-33});
  const Value near = fma(series, magnitude, magnitude);
  const Value shifted = magnitude - 2;
  const Value factor = polynomial(
      shifted / (magnitude + 2),
      {0x1.058671b52c776p-2, -0x1.b57034efd3f7p-2, 0x1.eeea7dc8a7787p-3, -0x1.437f0b68c341ep-4, 0x1.e947159987b7dp-9,
       0x1.ca95ed6e29bb7p-8, -0x1.bc25a2a6361bbp-11, -0x1.016b7013e683p-10, 0x1.6d5191ed6626bp-15, 0x1.6dae1da472f3p-13,
       0x1.d02dec91e2f4p-16, -0x1.ca461a001dd1cp-16, -0x1.ea45367cf2ad5p-17, -0x1.b66789f3cb015p-20});
  const Value far = fma(-exp_within_limit(-square), factor, 1);
  const Value result = where(magnitude < 1, near, far);
  return flip_sign(result, bits_of(x));
}

}  // namespace

Value exp_formula(Value x) { return exp_within_limit(clamp(x, exp_limit(x))); }

Value exp_of_pair(Pair x) {
  const Value high = clamp(x.high, exp_limit(x.high));
  const Value low = where(abs(high) < exp_limit(high), x.low, 0);
  const auto [n, biased] = nearest_integer(high, std::numbers::log2e, 2 * format_of(high).bias);
  const Pair ln2 = ln2_like(high);
  const Value r = fma(-n, ln2.high, high);
  const Value correction = fma(-n, ln2.low, low);
  const Pair leading = exact_sum(fill_like(r, 1), r);
  const Value square = r * r;
  const Value rest = fma(square, exp_series(r), leading.low);
  return scale_in_two_steps(leading.high + fma(leading.high + rest, correction, rest), biased);
}

Value softmax_exp_formula(Value x) {
  // Below the normal range, x moves to where the exponent field is 0, which makes the scale 0.
  const int bias = format_of(x).bias;
  const double least = is_single(x) ? -0x1.5d589ep+6 : -0x1.6232bdd7abcd2p+9;
  x = where(x < least, -bias * std::numbers::ln2, x);
  const auto [n, biased] = nearest_integer(x, std::numbers::log2e, bias);
  const Value r = remainder_of(x, n);
  const Value near_one =
      is_single(x) ? polynomial(r, {1, 0x1.fffff6p-1, 0x1.fffdc2p-2, 0x1.555a6ep-3, 0x1.573b4cp-5, 0x1.0fa7cap-7})
                   : exp_near_zero(r);
  return near_one * power_of_two(biased, x);
}

Value tanh_formula(Value x) {
  // With x = a + r and exp(2a) = 2^n: tanh a = (2^n - 1) / (2^n + 1), and the rule for a sum joins it with tanh r.
  x = clamp(x, is_single(x) ? 10 : 20);
  const auto [n, biased] = nearest_integer(x, 2 * std::numbers::log2e, format_of(x).bias);
  const Value r = fma(n, -std::numbers::ln2 / 2, x);
  const Value tanh_r = r * tanh_series(r * r);
  const Value power = power_of_two(biased, x);
  const Value less = -(1 - power);  // Is -0 at 0, so that the sign of a zero survives.
  const Value more = 1 + power;
  const Value above = fma(tanh_r, more, less);
  return above / fma(tanh_r, less, more);
}

Value sigmoid_formula(Value x) {
  const Value small = exp_within_limit(-at_most(abs(x), exp_limit(x)));
  const Value above = where(x < 0, small, 1);
  return above / (1 + small);
}

Value erf_formula(Value x) { return is_single(x) ? single_erf(x) : double_erf(x); }

}  // namespace tenon::math

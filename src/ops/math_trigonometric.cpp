// sin and cos.
#include <limits>
#include <numbers>

#include "ops/math_parts.h"

namespace tenon::math {
namespace {

enum class Wave : uint8_t { sine, cosine };

/// The bits of 1 / pi that matter for an f32 from `start` on. The higher ones only add whole turns.
struct InversePi {
  double start;
  double high;
  double low;
};

constexpr InversePi kInversePi[] = {
    {0, 0x1.45f306dc9c883p-2, -0x1.6b01ec5417056p-56},
    {0x1p50, 0x1.b9391054a7f0ap-27, -0x1.505c1596447e5p-82},
    {0x1p76, 0x1.529fc2757d1f5p-53, 0x1.a6ee06db14acdp-108},
    {0x1p102, 0x1.d5f47d4d37703p-79, 0x1.b6295993c439p-133},
};

/// x / pi less an even number, for an f64 that holds an f32 that is not negative. It is below 2^50.
Pair half_turns(Value x) {
  Pair factor;
  for (const InversePi& bits : kInversePi) {
    if (bits.start == 0) {
      factor = {fill_like(x, bits.high), fill_like(x, bits.low)};
    } else {
      const Value before = x < bits.start;
      factor = {where(before, factor.high, bits.high), where(before, factor.low, bits.low)};
    }
  }
  const Pair product = exact_product(x, factor.high);
  return {product.high, fma(x, factor.low, product.low)};
}

/// Works in f64, from the distance t in half turns to the nearest zero of the wave.
Value single_wave(Value x, Wave wave) {
  const Pair turns = half_turns(cast(abs(x), DType::f64));
  const Value whole = wave == Wave::sine ? round(turns.high) : floor(turns.high);
  const Value t = wave == Wave::sine ? (turns.high - whole) + turns.low : (whole + 0.5 - turns.high) - turns.low;
  const Value sine =
      t * polynomial(t * t, {0x1.921fb544408b4p+1, -0x1.4abbce6144ce4p+2, 0x1.466bc61ff6324p+1, -0x1.32d2b85d03de8p-1,
                             0x1.50739acfbfb7p-4, -0x1.e1f7e25243725p-8, 0x1.c9c62203fc336p-12});
  return cast(flip_sign(sine, bits_of(whole + format_of(whole).rounder) << 63), DType::f32);
}

/// Takes quarter turns off x with pi / 2 in three parts. That loses bits above 2^48, where it gives NaN instead.
Value double_wave(Value x, Wave wave) {
  const Value magnitude = abs(x);
  const double rounder = format_of(x).rounder + (wave == Wave::cosine ? 1 : 0);
  const Value sum = fma(magnitude, 2 * std::numbers::inv_pi, rounder);
  const Value n = sum - rounder;
  Value r = magnitude;
  for (const double part : {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110}) r = fma(n, -part, r);
  const Value square = r * r;
  const Value sine_series = polynomial(square, {-0x1.5555555555544p-3, 0x1.111111110f0bdp-7, -0x1.a01a019b150ddp-13,
                                                0x1.71de3499a8f96p-19, -0x1.ae5db6b3a0efbp-26, 0x1.5d5fcd50b874p-33});
  const Value sine = fma(r * square, sine_series, r);
  const Value cosine_series =
      polynomial(square, {0x1.5555555555548p-5, -0x1.6c16c16c1495ep-10, 0x1.a01a019be2814p-16, -0x1.27e4f771dfd63p-22,
                          0x1.1ee9835469c1dp-29, -0x1.8f77feff55964p-37});
  const Value cosine = fma(fma(cosine_series, square, -0.5), square, 1);
  const Value quadrant = bits_of(sum);
  const Value in_quadrant = where(is_equal(quadrant & 1, 0), sine, cosine);
  const Value result = flip_sign(in_quadrant, quadrant << 62);
  return where(magnitude <= 0x1p48, result, std::numeric_limits<double>::quiet_NaN());
}

Value wave_of_magnitude(Value x, Wave wave) { return is_single(x) ? single_wave(x, wave) : double_wave(x, wave); }

}  // namespace

Value sin_formula(Value x) {
  const Value sine = wave_of_magnitude(x, Wave::sine);
  return flip_sign(sine, bits_of(x));
}

Value cos_formula(Value x) { return wave_of_magnitude(x, Wave::cosine); }

}  // namespace tenon::math

#include "ops/complex_math.h"

#include <limits>
#include <numbers>

#include "ops/elementwise.h"
#include "ops/math_parts.h"
#include "ops/special.h"

namespace tenon {
namespace {

using math::bits_of;
using math::flip_sign;
using math::is_single;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Whether `x` is 0 by the way in which it was written.
bool is_written_zero(Value x) {
  while (x.node().is_view() || x.node().is(Function::cast)) x = x.operand();
  return x.node().op == Op::fill && x.node().scalar.bits == 0;
}

Complex scaled(Complex z, Value factor) { return {z.real * factor, z.imaginary * factor}; }

Value larger_part(Complex z) { return maximum(abs(z.real), abs(z.imaginary)); }

/// `1 / factor` where a part of `z` is above `bound`, `factor` where both are below `1 / bound`, and else 1.
Value scale_within(Complex z, double bound, double factor) {
  const Value size = larger_part(z);
  return where(size > bound, 1 / factor, where(size < 1 / bound, factor, fill_like(size, 1)));
}

/// A power of 4 that takes `z` away from the ends of its type's range, so that its parts can be added.
Value scale_for_sums(Complex z) { return scale_within(z, is_single(z.real) ? 0x1p120 : 0x1p1000, 0x1p60); }

/// A power of 2 by which the larger part of `z` can be squared.
Value scale_for_squares(Complex z) {
  return is_single(z.real) ? scale_within(z, 0x1p50, 0x1p90) : scale_within(z, 0x1p450, 0x1p700);
}

/// `x` times `large`, where 0 stays 0 even if `large` has overflowed.
Value amplified(Value x, Value large) { return where(is_equal(x, 0), x, x * large); }

/// The angle from the positive real axis, from -pi to pi.
Value argument(Complex z) {
  const Value across = abs(z.real);
  const Value up = abs(z.imaginary);
  const Value quotient = minimum(across, up) / maximum(across, up);
  const Value least = atan(where(is_equal(across, up), cast(up > 0, up.dtype()), quotient));
  const Value acute = where(up > across, std::numbers::pi / 2 - least, least);
  return flip_sign(where(bits_of(z.real) < 0, std::numbers::pi - acute, acute), bits_of(z.imaginary));
}

Value log_magnitude(Complex z) {
  const Value large = larger_part(z);
  const Value small = minimum(abs(z.real), abs(z.imaginary));
  const Value near_one = 0.5 * log1p(fma(small, small, (large - 1) * (large + 1)));
  const Value scale = scale_for_sums(z);
  return where((large > 0.5) & (large < 2), near_one, log(magnitude(scaled(z, scale))) - log(scale));
}

/// `even * cosh(x)` and `odd * sinh(x)`, which may fit where the hyperbolic functions alone do not.
Complex times_hyperbolic(Value even, Value odd, Value x) {
  const Value is_far = abs(x) > 40;
  const Value root = where(is_far, exp(abs(x) * 0.5), 1);
  const Value half_root = 0.5 * root;
  return {amplified(amplified(even, where(is_far, half_root, cosh(x))), root),
          amplified(amplified(flip_sign(odd, bits_of(x)), where(is_far, half_root, sinh(abs(x)))), root)};
}

}  // namespace

Complex on_real_axis(Value x) { return {x, fill_like(x, 0)}; }

Complex cast(Complex z, DType part) { return {cast(z.real, part), cast(z.imaginary, part)}; }

Complex where(Value condition, Complex a, Complex b) {
  return {where(condition, a.real, b.real), where(condition, a.imaginary, b.imaginary)};
}

Complex bilinear(Complex x, Complex y, const std::function<Value(Value, Value)>& product) {
  const Value reals = product(x.real, y.real);
  if (is_written_zero(x.imaginary)) {
    return is_written_zero(y.imaginary) ? on_real_axis(reals) : Complex{reals, product(x.real, y.imaginary)};
  }
  const Value mixed = product(x.imaginary, y.real);
  if (is_written_zero(y.imaginary)) return {reals, mixed};
  return {reals - product(x.imaginary, y.imaginary), mixed + product(x.real, y.imaginary)};
}

Complex operator*(Complex x, Complex y) {
  return bilinear(x, y, [](Value a, Value b) { return a * b; });
}

// Smith's method, which divides by the larger part of the divisor in place of squaring it.
Complex operator/(Complex x, Complex y) {
  if (is_written_zero(y.imaginary)) return {x.real / y.real, x.imaginary / y.real};
  const Value x_scale = scale_for_sums(x);
  const Value y_scale = scale_for_sums(y);
  // Turning both by a quarter keeps the quotient, and makes the divisor's real part its larger one.
  const Value is_steep = abs(y.imaginary) > abs(y.real);
  const auto turned = [&](Complex z) { return where(is_steep, Complex{z.imaginary, -z.real}, z); };
  const auto [a, b] = turned(scaled(x, x_scale));
  const auto [c, d] = turned(scaled(y, y_scale));
  const Value slope = where(is_equal(d, 0), d, d / c);
  const Value divisor = where(is_equal(c, 0), 0, fma(d, slope, c));
  return scaled({fma(b, slope, a) / divisor, fma(-a, slope, b) / divisor}, y_scale / x_scale);
}

Value magnitude(Complex z) {
  const Value scale = scale_for_squares(z);
  const auto [a, b] = scaled(z, scale);
  return where(is_equal(abs(a), kInfinity) | is_equal(abs(b), kInfinity), kInfinity, sqrt(fma(a, a, b * b)) / scale);
}

Complex sqrt(Complex z) {
  const Value scale = scale_for_sums(z);
  const Complex moderate = scaled(z, scale);
  const Value up = abs(z.imaginary);
  const Value large = sqrt(0.5 * (abs(moderate.real) + magnitude(moderate))) / sqrt(scale);
  const Value small = where(is_equal(large, 0), 0, up / (2 * large));
  const Complex root =
      where(is_equal(up, kInfinity), Complex{up, up}, where(z.real < 0, Complex{small, large}, Complex{large, small}));
  return {root.real, flip_sign(root.imaginary, bits_of(z.imaginary))};
}

Complex exp(Complex z) {
  const Value is_far = z.real > (is_single(z.real) ? 88 : 709);
  const Value first = exp(where(is_far, z.real * 0.5, z.real));
  const Value second = where(is_far, first, 1);
  return {cos(z.imaginary) * first * second, amplified(amplified(sin(z.imaginary), first), second)};
}

Complex log(Complex z) { return {log_magnitude(z), argument(z)}; }

Complex sin(Complex z) { return times_hyperbolic(sin(z.real), cos(z.real), z.imaginary); }

Complex cos(Complex z) { return times_hyperbolic(cos(z.real), -sin(z.real), z.imaginary); }

// (sinh a cosh a + i sin b cos b) / (sinh^2 a + cos^2 b), with both sides divided by cosh^2 a so that none overflows.
Complex tanh(Complex z) {
  const Value tangent = tanh(z.real);
  const Value secant = 1 / cosh(z.real);
  const Value cosine = cos(z.imaginary) * secant;
  const Value divisor = fma(tangent, tangent, cosine * cosine);
  return {tangent / divisor, sin(z.imaginary) * secant * cosine / divisor};
}

Complex sigmoid(Complex z) {
  const Value is_left = z.real < 0;
  const Complex small = exp(where(is_left, z, Complex{-z.real, -z.imaginary}));
  return where(is_left, small, on_real_axis(fill_like(z.real, 1))) / Complex{1 + small.real, small.imaginary};
}

// In f64, since the exponential magnifies the error of its argument.
Complex pow(Complex base, Complex exponent) {
  const Complex power = exp(log(cast(base, DType::f64)) * cast(exponent, DType::f64));
  const auto is_zero = [](Complex z) { return is_equal(z.real, 0) & is_equal(z.imaginary, 0); };
  const Value is_one = is_zero(exponent);
  const Value vanishes = is_zero(base) & (exponent.real > 0);
  return where(is_one | vanishes, on_real_axis(cast(is_one, base.real.dtype())), cast(power, base.real.dtype()));
}

Polar to_polar(Complex z) {
  const Value is_steep = abs(z.imaginary) > abs(z.real);
  const auto [along, aside] = where(is_steep, Complex{z.imaginary, -z.real}, z);
  return {magnitude(z), cast(is_steep, DType::i32) + 2 * cast(along < 0, DType::i32),
          atan(where(is_equal(aside, 0), 0, aside / along))};
}

Complex from_polar(const Polar& polar) {
  const Complex z{cos(polar.angle) * polar.magnitude, amplified(sin(polar.angle), polar.magnitude)};
  // Subtracting from 0 makes no negative zero, which would move a real product across a branch cut.
  const Complex turned = where(is_equal(polar.quarters & 1, 0), z, Complex{0 - z.imaginary, z.real});
  return where(is_equal(polar.quarters & 2, 0), turned, Complex{0 - turned.real, 0 - turned.imaginary});
}

}  // namespace tenon

#include "ops/special.h"

#include <numbers>

#include "ops/elementwise.h"
#include "support/error.h"

namespace tenon {
namespace {

/// Beyond this, 1 is lost beside a number's square, which in f32 does not yet overflow.
constexpr double kLarge = 1e9;

/// Applies `formula` at no less than f32, so that a narrow float is rounded once.
Value widened(Value x, Value (*formula)(Value)) {
  if (!is_float(x.dtype())) fail("this function needs floats, but got {}", to_string(x.type()));
  return cast(formula(widen(x)), x.dtype());
}

/// An odd function's value at `x`, from its value at the magnitude of `x`.
Value odd(Value x, Value at_magnitude) { return where(x < 0, -at_magnitude, where(x > 0, at_magnitude, x)); }

/// The tangent of half the angle whose tangent is `t`.
Value halve_angle(Value t) { return t / (1 + sqrt(fma(t, t, 1))); }

/// The angle for a tangent in [0, 1]. That of a quarter of it is below 0.2, where the Taylor series converges fast.
Value small_atan(Value tangent) {
  const Value t = halve_angle(halve_angle(tangent));
  const Value square = t * t;
  Value series = fill_like(t, 0);
  for (int term = t.dtype() == DType::f64 ? 11 : 5; term >= 0; --term) {
    series = fma(series, square, (term % 2 == 0 ? 4.0 : -4.0) / (2 * term + 1));
  }
  return where(tangent < 1 / kLarge, tangent, t * series);
}

}  // namespace

// In these two, the error of rounding `near_one` cancels between the numerator and the denominator.
Value expm1(Value x) {
  return widened(x, [](Value x) {
    const Value near_one = exp(x);
    return where(is_equal(near_one, 1), x, where(abs(x) < 1, (near_one - 1) * (x / log(near_one)), near_one - 1));
  });
}

Value log1p(Value x) {
  return widened(x, [](Value x) {
    const Value near_one = 1 + x;
    return where(is_equal(near_one, 1), x, log(near_one) * where(x < 1, x / (near_one - 1), 1));
  });
}

Value softplus(Value x) {
  // With max and abs, the slope at 0 would be 0.
  return widened(x, [](Value x) { return where(x <= 0, 0, x) + log1p(exp(where(x <= 0, x, -x))); });
}

Value tan(Value x) {
  return widened(x, [](Value x) { return sin(x) / cos(x); });
}

Value asin(Value x) {
  return widened(x, [](Value x) { return atan(x / sqrt((1 - x) * (1 + x))); });
}

Value acos(Value x) {
  return widened(x, [](Value x) { return 2 * atan(sqrt((1 - x) / (1 + x))); });
}

Value atan(Value x) {
  return widened(x, [](Value x) {
    const Value size = abs(x);
    const Value angle = small_atan(where(size > 1, 1 / size, size));
    return odd(x, where(size > 1, std::numbers::pi / 2 - angle, angle));
  });
}

// These two square exp(x / 2), since exp(x) overflows before they do.
Value sinh(Value x) {
  return widened(x, [](Value x) {
    const Value size = abs(x);
    const Value excess = expm1(size);
    const Value root = exp(size * 0.5);
    return odd(x, where(size < 40, 0.5 * (excess + excess / (excess + 1)), 0.5 * root * root));
  });
}

Value cosh(Value x) {
  return widened(x, [](Value x) {
    const Value root = exp(abs(x) * 0.5);
    return 0.5 * root * root + 0.5 / (root * root);
  });
}

Value asinh(Value x) {
  return widened(x, [](Value x) {
    const Value size = abs(x);
    return odd(x, where(size > kLarge, log(size) + std::numbers::ln2, log1p(size + size * halve_angle(size))));
  });
}

Value acosh(Value x) {
  return widened(x, [](Value x) {
    return where(x > kLarge, log(x) + std::numbers::ln2, log1p((x - 1) + sqrt(x - 1) * sqrt(x + 1)));
  });
}

Value atanh(Value x) {
  return widened(x, [](Value x) { return odd(x, 0.5 * log1p(2 * abs(x) / (1 - abs(x)))); });
}

}  // namespace tenon

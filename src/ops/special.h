// Further functions of floats, written with those of the table. Each is right to a few units in the last place.
#pragma once

#include "ops/value.h"

namespace tenon {

/// exp(x) - 1 and log(1 + x), without losing the digits of a small `x`.
Value expm1(Value x);
Value log1p(Value x);
/// log(1 + exp(x)), without overflow.
Value softplus(Value x);

/// The tangent, and the inverses of the trigonometric functions.
Value tan(Value x);
Value asin(Value x);
Value acos(Value x);
Value atan(Value x);

/// The hyperbolic functions other than tanh, and the inverses of all three.
Value sinh(Value x);
Value cosh(Value x);
Value asinh(Value x);
Value acosh(Value x);
Value atanh(Value x);

}  // namespace tenon

// Complex arithmetic on pairs of real values, for `lower_complex`. Branch cuts are C's, where the sign of a zero
// chooses the side. Nothing overflows on the way to a result that fits, except in a product.
#pragma once

#include <functional>

#include "ops/value.h"

namespace tenon {

/// Two values of f32 or f64, of one type and shape.
struct Complex {
  Value real;
  Value imaginary;
};

/// `x` with an imaginary part of 0, which products and quotients then leave out.
Complex on_real_axis(Value x);
/// `z` with parts of the type `part`.
Complex cast(Complex z, DType part);
/// `a` where `condition` holds, else `b`.
Complex where(Value condition, Complex a, Complex b);

/// The complex form of `product`, which is linear in each of its operands.
Complex bilinear(Complex x, Complex y, const std::function<Value(Value, Value)>& product);
/// The product and the quotient.
Complex operator*(Complex x, Complex y);
Complex operator/(Complex x, Complex y);

/// The distance from 0.
Value magnitude(Complex z);
/// The principal value of each function.
Complex sqrt(Complex z);
Complex exp(Complex z);
Complex log(Complex z);
Complex sin(Complex z);
Complex cos(Complex z);
Complex tanh(Complex z);
Complex sigmoid(Complex z);
Complex pow(Complex base, Complex exponent);

/// A number by its direction. Whole quarter turns are counted apart, so that numbers on the axes stay exactly on them.
struct Polar {
  Value magnitude;
  Value quarters;  ///< As i32.
  Value angle;     ///< What remains, in radians.
};

/// The conversions each way.
Polar to_polar(Complex z);
Complex from_polar(const Polar& polar);

}  // namespace tenon

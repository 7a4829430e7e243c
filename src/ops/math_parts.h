// The formulas behind ops/math.h, and the pieces that they share. tools/fit_math.py prints their constants.
//
// Everything here takes and gives scalars of f32 or f64, and appends only fills and basic maps.
#pragma once

#include <initializer_list>

#include "ops/elementwise.h"

namespace tenon::math {

/// How a float type lays out its bits.
struct Format {
  DType integer;  ///< The signed type of the same width.
  int fraction_bits;
  int bias;
  /// Adding this rounds a number to an integer, which the low bits of the sum then hold. It spares a `cast`.
  double rounder;
};

/// The layout of x's type.
Format format_of(Value x);
/// Whether x is f32 rather than f64.
bool is_single(Value x);
/// The bits of x as a signed integer.
Value bits_of(Value x);
/// `x`, negated where the top bit of the integer `sign` is set.
Value flip_sign(Value x, Value sign);
/// The greater or the lesser of x and a bound, in one instruction. NaN stays.
Value at_least(Value x, double bound);
Value at_most(Value x, double bound);
/// The polynomial with two or more coefficients, lowest power first, by Horner's rule.
Value polynomial(Value x, std::initializer_list<double> coefficients);

/// A number with twice the precision: the exact sum of two.
struct Pair {
  Value high;
  Value low;
};

/// The exact product.
Pair exact_product(Value a, Value b);
/// The exact sum, where `larger` is 0 or has at least the exponent of `smaller`.
Pair exact_sum(Value larger, Value smaller);

/// ln 2 as the sum of two numbers of x's type.
Pair ln2_like(Value x);
/// exp of an f64 pair, with an error well under one unit before it is rounded, so that exact powers come out exact.
Value exp_of_pair(Pair x);

/// The formula of each `Function`.
Value exp_formula(Value x);
Value softmax_exp_formula(Value x);
Value tanh_formula(Value x);
Value sigmoid_formula(Value x);
Value erf_formula(Value x);
Value log_formula(Value x);
Value pow_formula(Value x, Value y);
Value sin_formula(Value x);
Value cos_formula(Value x);

}  // namespace tenon::math

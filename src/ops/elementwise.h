// Operations on each element. Operands broadcast by NumPy's rule, and must have one element type.
#pragma once

#include <vector>

#include "ops/value.h"

namespace tenon {

/// `function` of the operands' elements. f16 and bf16 are computed as f32 and rounded back.
Value map(Function function, std::vector<Value> operands);
/// `x` converted to `dtype`.
Value cast(Value x, DType dtype);
/// The bits of `x` read as `dtype`, which has the same width.
Value bitcast(Value x, DType dtype);
/// `x` as f32 if it is f16 or bf16, else unchanged.
Value widen(Value x);

/// A value, or a number that takes the element type of the value beside it.
class Operand {
 public:
  Operand(Value value) : value_(value) {}
  Operand(double number) : number_(number) {}

  /// The values for a list of operands, of which at least one is not a number.
  static std::vector<Value> resolve(std::initializer_list<Operand> operands);

 private:
  Value value_;
  double number_ = 0;
};

inline Value operator+(Operand a, Operand b) { return map(Function::add, Operand::resolve({a, b})); }
inline Value operator-(Operand a, Operand b) { return map(Function::subtract, Operand::resolve({a, b})); }
inline Value operator*(Operand a, Operand b) { return map(Function::multiply, Operand::resolve({a, b})); }
inline Value operator/(Operand a, Operand b) { return map(Function::divide, Operand::resolve({a, b})); }
inline Value operator<(Operand a, Operand b) { return map(Function::less, Operand::resolve({a, b})); }
inline Value operator<=(Operand a, Operand b) { return map(Function::less_equal, Operand::resolve({a, b})); }
inline Value operator>(Operand a, Operand b) { return b < a; }
inline Value operator>=(Operand a, Operand b) { return b <= a; }
inline Value operator&(Operand a, Operand b) { return map(Function::bit_and, Operand::resolve({a, b})); }
inline Value operator|(Operand a, Operand b) { return map(Function::bit_or, Operand::resolve({a, b})); }
inline Value operator^(Operand a, Operand b) { return map(Function::bit_xor, Operand::resolve({a, b})); }
inline Value operator<<(Operand a, Operand b) { return map(Function::shift_left, Operand::resolve({a, b})); }
inline Value operator>>(Operand a, Operand b) { return map(Function::shift_right, Operand::resolve({a, b})); }
inline Value operator-(Value x) { return map(Function::negate, {x}); }
inline Value operator~(Value x) { return map(Function::bit_not, {x}); }

inline Value is_equal(Operand a, Operand b) { return map(Function::equal, Operand::resolve({a, b})); }
inline Value is_unequal(Operand a, Operand b) { return map(Function::not_equal, Operand::resolve({a, b})); }
inline Value is_nan(Value x) { return is_unequal(x, x); }
inline Value maximum(Operand a, Operand b) { return map(Function::max, Operand::resolve({a, b})); }
inline Value minimum(Operand a, Operand b) { return map(Function::min, Operand::resolve({a, b})); }
inline Value remainder(Operand a, Operand b) { return map(Function::remainder, Operand::resolve({a, b})); }
inline Value fma(Operand a, Operand b, Operand c) { return map(Function::fma, Operand::resolve({a, b, c})); }
inline Value abs(Value x) { return map(Function::abs, {x}); }
inline Value sqrt(Value x) { return map(Function::sqrt, {x}); }
inline Value floor(Value x) { return map(Function::floor, {x}); }
inline Value ceil(Value x) { return map(Function::ceil, {x}); }
inline Value round(Value x) { return map(Function::round, {x}); }
inline Value trunc(Value x) { return map(Function::trunc, {x}); }
inline Value exp(Value x) { return map(Function::exp, {x}); }
inline Value log(Value x) { return map(Function::log, {x}); }
inline Value tanh(Value x) { return map(Function::tanh, {x}); }
inline Value sigmoid(Value x) { return map(Function::sigmoid, {x}); }
inline Value erf(Value x) { return map(Function::erf, {x}); }
inline Value sin(Value x) { return map(Function::sin, {x}); }
inline Value cos(Value x) { return map(Function::cos, {x}); }
inline Value pow(Operand a, Operand b) { return map(Function::pow, Operand::resolve({a, b})); }

/// `a` where `condition` holds, else `b`.
Value where(Value condition, Operand a, Operand b);

}  // namespace tenon

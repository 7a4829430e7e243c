// The table of scalar functions that a `map` node applies.
#pragma once

#include <cstdint>
#include <string_view>

#include "ir/dtype.h"

namespace tenon {

/// A function of one to three elements. Integers wrap; floats round to nearest, one operation at a time.
enum class Function : uint8_t {
  add,
  subtract,
  multiply,
  divide,     ///< Integers round towards zero, and division by zero is an error.
  remainder,  ///< Has the sign of the dividend, as in C.
  negate,
  abs,
  max,  ///< The first operand where it is greater or NaN, else the second.
  min,  ///< The first operand where it is less or NaN, else the second.
  fma,
  sqrt,
  floor,
  ceil,
  round,  ///< Halves go to the even neighbour.
  trunc,
  equal,
  not_equal,
  less,
  less_equal,
  bit_and,
  bit_or,
  bit_xor,
  bit_not,
  shift_left,   ///< A count outside the type's width shifts every bit out.
  shift_right,  ///< Keeps the sign of a signed type.
  select,
  cast,     ///< A float is cut towards zero and saturates in an integer type, where NaN gives 0.
  bitcast,  ///< Between types of one width, other than bool.
            // These three, and all else on complex numbers, are gone before a graph is interpreted or optimised.
  real,
  imaginary,
  complex,  ///< From its real and its imaginary part.
            // The rest are defined by formulas over the above, in ops/math.h.
  exp,
  softmax_exp,  ///< exp of a number that is not positive, giving 0 in place of a subnormal.
  log,
  tanh,
  sigmoid,
  erf,
  sin,
  cos,
  pow,
};

/// The element types that a function takes.
enum class Domain : uint8_t {
  any,
  ordered,   ///< All but f16 and bf16.
  number,    ///< Integers, f32 and f64.
  floating,  ///< f32 and f64.
  integer,
  bits,  ///< Integers and bool.
  complex,
};

/// One row of the table.
struct FunctionTraits {
  std::string_view name;
  int arity;
  Domain domain;
  int cost;  ///< Roughly, in vector instructions.
};

/// The function's row.
const FunctionTraits& traits(Function function);
/// Whether the function takes operands of this type (after the condition, for `select`).
bool accepts(Function function, DType dtype);
/// Whether the function gives a bool from two numbers.
bool is_comparison(Function function);
/// Whether the function is defined by a formula, so that no back end need implement it.
bool has_formula(Function function);
/// The value that leaves the other operand of add, multiply, max or min unchanged, and that an empty reduction gives.
Scalar identity_of(Function function, DType dtype);

}  // namespace tenon

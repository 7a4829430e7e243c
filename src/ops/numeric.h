// Arithmetic that takes more than one function of the table. Operands broadcast by NumPy's rule.
#pragma once

#include <optional>

#include "ops/value.h"

namespace tenon {

/// The remainder that has the sign of the divisor, as in Python.
Value modulo(Value dividend, Value divisor);
/// The quotient, rounded down, that goes with `modulo`.
Value floor_divide(Value dividend, Value divisor);

/// `base` to the power `exponent`, in the type of `base`. `known` is the exponent's value, if it has just one.
/// Between integers it is exact, and a negative power is cut towards zero.
Value power(Value base, Value exponent, std::optional<double> known);

}  // namespace tenon

// The scalar functions in the dialects `arith` and `math`.
#pragma once

#include "backend/mlir/writer.h"

namespace tenon::mlir {

/// How closely a function must follow the interpreter.
enum class Fidelity : uint8_t {
  idiomatic,  ///< MLIR's own `math.exp`, `arith.maximumf` and the like will do.
  exact,      ///< The same bits, so a function that has a formula is written out.
};

/// `function` of operands whose type is `from` (after the condition, for `select`), as a value of type `to`.
/// An integer divisor must not be 0.
Ssa apply_function(Writer& w, Function function, const Ssas& operands, DType from, DType to, Fidelity fidelity);

/// `x`, whose type is `from`, converted as by `Function::cast`.
Ssa cast(Writer& w, const Ssa& x, DType from, DType to);

/// Whether `left` comes before `right` in ascending order, in which NaN is the greatest.
Ssa is_before(Writer& w, const Ssa& left, const Ssa& right, DType dtype);

}  // namespace tenon::mlir

// Picking out elements, whose number only a run knows.
#pragma once

#include "ops/value.h"

namespace tenon::onnx {

/// The elements of `x` as a vector.
Value flatten(Value x);

/// The i64 positions, in row-major order, at which the bools of `mask` hold.
Value positions_where(Value mask);

/// The distinct rows of a matrix, in ascending order. All are i64 vectors.
struct Distinct {
  Value first;    ///< Where each first occurs.
  Value inverse;  ///< Which of them each row is.
  Value counts;
};
Distinct distinct_rows(Value rows);

}  // namespace tenon::onnx

// Determinants.
#pragma once

#include "ops/value.h"

namespace tenon {

/// The determinant of each matrix in x[batch..., n, n] of floats.
Value determinant(Value x);

}  // namespace tenon

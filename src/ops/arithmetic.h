// The basic scalar functions on the host: the meaning that generated code must reproduce bit for bit.
#pragma once

#include <span>

#include "ir/function.h"
#include "ir/tensor.h"

namespace tenon {

/// `function`, which has no formula, of the elements of `operands`, giving elements of `result`.
/// Throws an `Error` for an integer division by zero.
Tensor compute(Function function, DType result, std::span<const Tensor> operands);

/// Any function of single elements.
Scalar compute(Function function, DType result, std::span<const Scalar> operands);

}  // namespace tenon

// What complex element types need beyond the other types.
#pragma once

#include <string>

#include "ir/function.h"
#include "ir/tensor.h"

namespace tenon {

/// The complex type whose parts are `part`, which is f32 or f64.
DType complex_type(DType part);

/// The type that `function`, which is not a cast, gives from operands of `dtype`.
DType result_type(Function function, DType dtype);

/// The same data, where a complex tensor is taken as real with a last axis of 2. Its elements fit in a `Scalar`.
Tensor as_pairs(const Tensor& tensor);

/// The element at a row-major position as text, such as "1.5-2i", with each part as `show` gives it.
std::string show_element(const Tensor& tensor, int64_t position, std::string (*show)(Scalar));

}  // namespace tenon

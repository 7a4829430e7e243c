// Sums of products in Einstein's notation.
#pragma once

#include <string_view>
#include <vector>

#include "ops/value.h"

namespace tenon {

/// The `equation`, such as "bij,bjk->bik", applied to `operands` as in NumPy. They are multiplied from left to right.
Value einsum(std::string_view equation, const std::vector<Value>& operands);

}  // namespace tenon

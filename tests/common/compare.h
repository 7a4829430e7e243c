// Compares results. Each function gives the first difference in words, or nothing if there is none.
#pragma once

#include <string>
#include <vector>

#include "ir/tensor.h"

namespace tenon::test {

/// Every element type.
const std::vector<DType>& all_dtypes();

/// Types, sizes and bits must agree, though any NaN stands for any other.
std::string bit_difference(const Tensor& got, const Tensor& wanted);
/// As `bit_difference`, but finite floats may be `tolerance` apart.
std::string difference(const Tensor& got, const Tensor& wanted, double tolerance);

}  // namespace tenon::test

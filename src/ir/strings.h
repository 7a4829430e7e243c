// Tensors of strings, which are u8 with one more axis that holds each string in UTF-8, padded with zeros.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/tensor.h"

namespace tenon {

/// The tensor of `strings` under `extents`. Each takes as many bytes as the longest, and at least `width`.
/// A string that ends in a null character cannot be told from its padding, and is an `Error`.
Tensor pack_strings(std::span<const std::string_view> strings, Extents extents, int64_t width = 1);

/// The strings of `tensor` in row-major order. They lie in its memory.
std::vector<std::string_view> strings_in(const Tensor& tensor);

}  // namespace tenon

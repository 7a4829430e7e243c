// NumPy's format for one array.
#pragma once

#include <string>
#include <string_view>

#include "ir/tensor.h"

namespace tenon {

/// Whether `bytes` start as an npy file does.
bool is_npy(std::string_view bytes);

/// The array in the bytes of `content`. It stays in place, unless it is big-endian or in Fortran order.
Tensor read_npy(const Tensor& content);

/// An npy file is its header, then the bytes of its data.
struct NpyParts {
  std::string header;
  Tensor data;
};

/// The file for `tensor`. NumPy has no bf16 and no small type, so those become f32 or i8, which hold them exactly.
NpyParts npy_parts(const Tensor& tensor);

}  // namespace tenon

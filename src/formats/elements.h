// Between a file's bytes and a tensor's elements.
#pragma once

#include <memory>
#include <string_view>

#include "ir/tensor.h"

namespace tenon {

/// The whole of `file` as a tensor of bytes, in place.
Tensor content_of(const std::shared_ptr<const MappedFile>& file);

/// The bytes of the tensor's elements.
std::string_view bytes_of(const Tensor& tensor);

/// The unsigned little-endian number in up to eight `bytes`.
uint64_t little_endian(std::string_view bytes);

/// The tensor that starts `offset` bytes into `content`. It stays in place, unless it has bools other than 0 and 1.
Tensor stored_tensor(const Tensor& content, int64_t offset, DType dtype, Extents extents);

}  // namespace tenon

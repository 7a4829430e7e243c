// Tensors that hold data: constants, inputs and results.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/dtype.h"
#include "support/mapped_file.h"

namespace tenon {

/// The sizes of a tensor whose sizes are all known.
using Extents = std::vector<int64_t>;

/// The bytes that a tensor needs. Throws an `Error` if a size is negative or the product overflows.
int64_t byte_count(DType dtype, const Extents& extents);

/// Dense row-major data. Copies share the data, which nobody changes once the tensor has been handed on.
/// The data need not be aligned, since it may lie in a mapped file.
class Tensor {
 public:
  Tensor() = default;

  /// A tensor in new, aligned, uninitialised memory. Throws an `Error` if there is not enough.
  static Tensor allocate(DType dtype, Extents extents);
  /// A tensor over `data`, which `owner` keeps alive; with no owner, the caller does.
  static Tensor borrow(DType dtype, Extents extents, const void* data, std::shared_ptr<const void> owner = nullptr);
  /// A tensor over `data`, which lies in `file`.
  static Tensor in_file(DType dtype, Extents extents, const void* data, std::shared_ptr<const MappedFile> file);
  /// A tensor that holds `value` everywhere.
  static Tensor filled(Scalar value, Extents extents = {});
  /// A tensor with a copy of `values`, whose C++ type must be the one that `dtype` stores.
  template <typename T>
  static Tensor of(DType dtype, Extents extents, const std::vector<T>& values) {
    return copy_of(dtype, std::move(extents), std::as_bytes(std::span(values)));
  }

  DType dtype() const { return dtype_; }
  const Extents& extents() const { return extents_; }
  /// The number of elements.
  int64_t count() const { return bytes_ / size_of(dtype_); }
  int64_t bytes() const { return bytes_; }
  const std::byte* data() const { return data_; }
  /// The data, for the code that allocated the tensor to fill.
  std::byte* mutable_data() { return const_cast<std::byte*>(data_); }

  /// The element at a row-major position.
  Scalar at(int64_t position) const {
    Scalar value{dtype_, 0};
    std::memcpy(&value.bits, data_ + position * size_of(dtype_), size_of(dtype_));
    return value;
  }
  /// Writes the element at a row-major position.
  void set(int64_t position, Scalar value) {
    std::memcpy(mutable_data() + position * size_of(dtype_), &value.bits, size_of(dtype_));
  }

  /// The same data under other sizes with the same product.
  Tensor reshaped(Extents extents) const;
  /// The data from `offset` bytes on, taken as a tensor of another type that fits in what is left.
  Tensor part(int64_t offset, DType dtype, Extents extents) const;
  /// The same values in memory of their own.
  Tensor clone() const;
  /// Says that `length` bytes from `offset` will not be read again soon, so that a file's pages can leave memory.
  void evict(int64_t offset, int64_t length) const;
  /// Whether the data is still what it was. It may not be if it lies in a file.
  bool is_intact() const { return file_ == nullptr || file_->is_unchanged(); }

 private:
  static Tensor copy_of(DType dtype, Extents extents, std::span<const std::byte> bytes);

  DType dtype_ = DType::f32;
  Extents extents_;
  int64_t bytes_ = 0;
  const std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
  const MappedFile* file_ = nullptr;
};

/// A tensor under the name that a model or a file gives it.
struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// A type in the form "f32[2, 3]".
std::string describe(DType dtype, const Extents& extents);

/// The distance in elements between neighbours along each axis of a dense row-major tensor.
Extents dense_strides(const Extents& extents);

}  // namespace tenon

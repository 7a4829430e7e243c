// Tenon's tensors, types and sizes as C sees them.
#pragma once

#include <tenon/interface.h>

#include <span>
#include <unordered_map>
#include <vector>

#include "ir/type.h"

namespace tenon {

constexpr tenon_type c_type(DType dtype) { return static_cast<tenon_type>(static_cast<int>(dtype) + 1); }
/// Whether the tensor's type is `TENON_ABSENT`.
bool is_absent(const tenon_tensor& tensor);
/// The tensor's element type. It is an `Error` if that or its rank is out of range.
DType checked_dtype(const tenon_tensor& tensor);

/// The tensor as C sees it.
tenon_tensor view_of(const Tensor& tensor);
/// The tensor, or a copy if its data is not aligned for its type.
Tensor aligned(const Tensor& tensor);

/// Numbers that stand for sizes: a small constant for itself, and a handle for any other.
class SizeHandles {
 public:
  int64_t number_of(const Size& size);
  /// A tensor of the type without data.
  tenon_tensor view_of(const Type& type);
  /// The size that `number` stands for. It is an `Error` if that looks like a handle, but is none.
  Size size_of(int64_t number) const;
  /// The sizes that have handles.
  const Shape& sizes() const { return sizes_; }
  /// What `number` comes to, given a value for each of those.
  static int64_t value_of(int64_t number, std::span<const int64_t> values);

 private:
  Shape sizes_;
  std::unordered_map<uint64_t, int64_t> handles_;
};

/// Throws an `Error` with what a plugin's function has said, unless it has succeeded.
void check_status(tenon_status status, const tenon_error& error);

}  // namespace tenon

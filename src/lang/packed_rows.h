// Rows of f32 in fewer bits, as a state keeps them. Each row is packed by itself, so that one can be written alone.
#pragma once

#include <string_view>
#include <vector>

#include "ops/schemes.h"

namespace tenon::lang {

/// The tensors that are stored: the elements, and unless those are f16, a bf16 scale for each block of a row.
using PackedParts = std::vector<Value>;

/// How rows of one width are packed. Packing what was unpacked changes no value.
class RowPacking {
 public:
  /// `type` is "f16" or the name of a scheme.
  RowPacking(std::string_view type, int64_t width);

  /// The types of the parts of a tensor of `shape`. Parts that are all zeros unpack to zeros.
  std::vector<Type> types(const Shape& shape) const;
  PackedParts pack(Value rows) const;
  Value unpack(const PackedParts& parts) const;

 private:
  Value in_blocks(Value rows) const;
  Value scales_of(Value blocks) const;
  Value codes_of(Value rows, Value scales) const;

  const Scheme* scheme_;  ///< Null for f16.
  int64_t width_;
  int64_t block_;
  DType element_;
  int64_t fields_ = 1;  ///< The codes in one element. Field t of element y holds code `t * width / fields + y`.
};

}  // namespace tenon::lang

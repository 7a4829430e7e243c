// Recognising floats that are computed from narrow numbers, with perhaps a zero point and a scale.
#pragma once

#include <optional>

#include "ops/value.h"

namespace tenon {

/// The numbers `(levels - zeros) * scale`, rounded to `precision`. Each part has the shape of the whole.
struct NarrowForm {
  Value levels;
  DType storage = DType::f32;  ///< A type of at most 16 bits that holds every level.
  std::optional<Value> zeros;
  std::optional<Value> scale;
  DType precision = DType::f32;

  bool is_integer() const;
};

/// The form of `value`, if it has one. It adds views of the parts to the graph, which need not be in canonical form.
std::optional<NarrowForm> narrow_form(Value value);

/// The narrowest type that `value` comes from by views and exact conversions, or else its own.
DType narrowest_type(Value value);

/// The length of the blocks along a row of the matrix in which it repeats one number: 1 if it is not seen to.
int64_t repeated_block(Value matrix);

}  // namespace tenon

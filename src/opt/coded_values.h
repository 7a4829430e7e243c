// Recognising numbers that are held as bytes with a zero point and a scale. Graphs are in canonical form.
#pragma once

#include <optional>

#include "ops/value.h"

namespace tenon {

/// The numbers (codes - zero) * scale. The last two have the rank of the codes, and size 1 where they do not vary.
struct Coded {
  Value codes;
  Value zero;   ///< i32, within the range of the codes' type.
  Value scale;  ///< f32.
};

/// Whether the type is u8 or i8.
inline bool is_byte(DType dtype) { return dtype == DType::u8 || dtype == DType::i8; }
/// Whether the value is computed from constants alone, in a few steps.
bool is_fixed(Value value);
/// u8 less 128 as i8, or i8 plus 128 as u8.
Value flip_signs(Value codes);

/// `value`, which is i32 or f32, as codes of the type `byte`, if it is computed from bytes in that way.
std::optional<Coded> as_coded(Value value, DType byte);

/// Bytes that are turned into numbers, moved, padded or pooled by their maximum, and turned back into the same codes:
/// the same steps on the bytes themselves.
std::optional<Value> without_round_trip(Value value);

/// An f32 that is rounded, moved by a zero point and saturated to a byte: the same byte, with half of the steps taken
/// in integers, for which processors have more units.
std::optional<Value> with_integer_rounding(Value value);

}  // namespace tenon

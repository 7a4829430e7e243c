// Converting and unpacking the types of 8, 4 and 2 bits, by formulas over their bits. `cast` comes here for them.
#pragma once

#include <cstdint>

#include "ops/value.h"

namespace tenon {

/// The numbers that `x` stands for, exactly: as f32 if it is a small float, as i32 if a small integer, else `x` itself.
Value decode(Value x);

/// How a number becomes a small float.
struct Narrowing {
  /// Which neighbouring power of two `fp8_e8m0` takes. Halves go up. Every other type rounds to nearest even.
  enum class Rounding : uint8_t { up, down, nearest };

  /// Whether a number out of range becomes the nearest in range, and not an infinity or NaN. `fp4` has neither.
  bool saturate = true;
  Rounding rounding = Rounding::up;
};
/// `x` in the small type `dtype`. Small integers wrap, and take a float cut towards zero.
Value encode(Value x, DType dtype, const Narrowing& narrowing = {});

/// The fields of 1, 2, 4 or 8 `bits` in u8 bytes[..., n], the lowest of each byte first, as u8[..., n * 8 / bits].
Value unpack_bits(Value bytes, int bits);
/// The tensor of a small type whose elements fill the u8 `bytes` in row-major order, with no gap between rows.
Value unpack(Value bytes, const Type& type);

}  // namespace tenon

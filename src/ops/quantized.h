// Matrices of small integer codes with scales by blocks along their rows.
#pragma once

#include <vector>

#include "ops/value.h"

namespace tenon {

/// A row of activations is rounded to 8 bits in groups of this many, each with a scale of its own.
constexpr int64_t kGroupSize = 32;

/// Element (n, k) is `(codes[n, k] - zero) * scale - least`, where each of the two is the product of its factors. A
/// factor [n, blocks] holds a number for each of the equal blocks of a row, in any type that converts to f32.
struct Quantized {
  Value codes;  ///< u8[n, k], each below 2^bits.
  int bits = 8;
  int zero = 0;
  std::vector<Value> scale;
  std::vector<Value> least;  ///< Without factors it is 0.
};

/// The matrix as f32[n, k]. Where the parts are made of constants, they are computed once at load, by compiled code,
/// and stay in their own few bits. Then if k is a multiple of `kGroupSize`, and each block is 16 long or a multiple of
/// `kGroupSize`, a product with its transpose rounds the other operand to 8 bits and multiplies integers, and taking
/// rows of it unpacks only those.
Value dequantize(const Quantized& matrix);

}  // namespace tenon

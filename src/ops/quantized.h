// Matrices of small integer codes, or of narrow floats, with scales by blocks along their rows.
#pragma once

#include <vector>

#include <optional>
#include "ops/value.h"

namespace tenon {

/// A row of activations is rounded to 8 bits in groups of this many, each with a scale of its own.
constexpr int64_t kGroupSize = 32;

/// Element (n, k) is `(codes[n, k] - zero) * scale - least`, where each of the two is the product of its factors. A
/// factor [n, blocks] holds a number for each of the equal blocks of a row, in any type that converts to f32.
struct Quantized {
  Value codes;  ///< u8[n, k], each below 2^bits. An exact matrix may have f32, f16, bf16, fp8 or fp8_e5m2.
  int bits = 8;
  int zero = 0;
  std::vector<Value> scale;
  std::vector<Value> least;    ///< Without factors it is 0.
  std::optional<Value> zeros;  ///< A factor that is taken off integer codes as `zero` is, in place of a least.
  /// Whether products leave their other operand as it is. Integer codes then have 1, 2, 4 or 8 bits and no least.
  bool is_exact = false;
  DType precision = DType::f32;  ///< What the scaled elements of an exact matrix are rounded to.
};

/// The matrix as f32[n, k]. Where the parts are made of constants, they are computed once at load, by compiled code,
/// and stay in their own few bits. Then if k is a multiple of `kGroupSize`, and each block is 16 long or a multiple of
/// `kGroupSize`, a product with its transpose reads those bits, and taking rows of it unpacks only those. Unless the
/// matrix is exact, such a product rounds the other operand to 8 bits and multiplies integers.
Value dequantize(const Quantized& matrix);
/// The same for any k, where every factor has blocks of length `block`, of which a row's last may be cut short.
Value dequantize(Quantized matrix, int64_t block);

}  // namespace tenon

// Tenon's own ways to quantise a matrix, written in primitives.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ops/quantized.h"

namespace tenon {

/// A storage type. Its integers lie in [-zero, greatest], and each block of a row has one scale.
struct Scheme {
  std::string_view name;
  int bits = 8;
  int zero = 0;
  double greatest = 0;
  int64_t longest_block = 0;  ///< 0 for a whole row.
  bool is_float = false;
};

std::vector<std::string> scheme_names();
/// The scheme with one of those names, or null.
const Scheme* scheme_named(std::string_view name);

/// The length of the blocks in a row of `length`. The last may be shorter.
int64_t block_length(const Scheme& scheme, int64_t length);

/// f32 `levels` that the scheme can hold, and for each block of them a scale.
struct Levels {
  Value levels;
  Value scales;
};
/// Those whose product is nearest to f32[n, k], where `block` divides k.
Levels quantize(Value matrix, const Scheme& scheme, int64_t block);
/// The matrix that has the nearest levels which the scheme can hold.
Quantized as_codes(const Levels& parts, const Scheme& scheme);

/// Floats with fixed sizes as the scheme keeps them: quantised along the last axis, and dequantised to f32.
Value stored_as(Value x, const Scheme& scheme);

}  // namespace tenon

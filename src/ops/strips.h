// A quantised matrix as kernels read it. Its rows lie side by side in strips, so that a vector holds one word of each.
//
// The codes are split into planes of 8, 4, 2 or 1 bits, the lowest bits first. In a plane of b bits, a group of 32
// codes is 4b bytes, and field t of byte y holds code 4bt + y. So a shift and a mask give four neighbouring codes as
// bytes. Floats are one plane of whole elements.
#pragma once

#include <vector>

#include "ops/quantized.h"

namespace tenon {

/// The rows of a matrix that make one strip.
constexpr int64_t kStripWidth = 32;
/// The least magnitude that a group of activations is scaled by, so that its reciprocal is finite.
constexpr double kLeastMagnitude = 0x1p-100;

/// What the parts of a matrix are. They come in the order planes, factors of the scale, and factors of the least or, if
/// it is exact, any zeros.
struct StripFormat {
  int bits = 8;
  int zero = 0;
  int scale_factors = 1;
  bool is_exact = false;
  DType precision = DType::f32;

  /// The bits in each plane.
  std::vector<int> planes() const;
};

/// The format of a `dequantize` or a `quantized_contract`.
StripFormat format_of(const Node& node);
/// The matrix of a `dequantize` node with these operands.
Quantized matrix_of(const Node& node, const std::vector<Value>& operands);
/// Whether its sizes allow strips.
bool fits_strips(const Quantized& matrix);

/// A part of a matrix row by row, and how many of its elements stay together in a strip.
struct Part {
  Value rows;
  int64_t unit = 1;
};
std::vector<Part> parts_of(const Quantized& matrix);

/// x[n, m * unit] as [strips, m, kStripWidth, unit], padded with zeros.
Value in_strips(Value x, int64_t unit);
/// The rows that i64 `ids` name, none of them negative or out of range, of a matrix whose parts are in strips.
Value take_from_strips(const StripFormat& format, const std::vector<Value>& parts, Value ids);

/// x[rows..., k] times the transpose of the first `columns` rows of such a matrix. Unless the format is exact, x is
/// first rounded to 8 bits by groups.
Value quantized_contract(Value x, const StripFormat& format, const std::vector<Value>& parts, const Size& columns);

/// The definitions of the two composites.
Value define_dequantize(const Quantized& matrix);
Value define_quantized_contract(const Node& node, const std::vector<Value>& operands);

}  // namespace tenon

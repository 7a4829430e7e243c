// Matrix products and convolution.
#pragma once

#include <vector>

#include "ops/value.h"

namespace tenon {

/// The columns in one panel of a packed operand: a cache line of f32, on every target.
constexpr int64_t kPanelWidth = 16;
/// The columns of a packed operand are padded to a multiple of this, which is the widest tile on any target.
constexpr int64_t kWidestTile = 64;

/// The elements of f32, bf16 or a byte type in a 32-bit word, which is what a register tile multiplies in one step.
inline int word_length(DType element) { return 4 / size_of(element); }

/// The primitive: a[batch..., rows..., k] times b[batch..., k, n], whose batch sizes are already equal.
Value contract(Value a, Value b);
/// The same for u8 by i8 with sums in i32, or for bf16 by bf16 with sums in f32.
Value widening_contract(Value a, Value b);
/// The product as NumPy's matmul defines it: batches broadcast, and a vector counts as one row or column.
Value matmul(Value a, Value b);

/// `b`, as `element`, in panels of `kPanelWidth` columns of words, each of which a register tile reads straight
/// through.
Value pack(Value b, DType element = DType::f32);
/// The product of `a` and the first `columns` columns of a packed operand.
Value packed_contract(Value a, Value panels, const Size& columns);
/// The definitions of those two composites.
Value define_pack(Value b, DType element);
Value define_packed_contract(Value a, Value panels, const Size& columns);

/// A convolution's attributes, with an entry for each axis of space.
struct Convolution {
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  Shape before;
  Shape after;
  int64_t groups = 1;
};

/// The correlation of x[n, c, space...], padded with zeros, with weights[m, c / groups, taps...].
Value conv(Value x, Value weights, const Convolution& convolution);
/// The same for u8 by i8 with sums in i32, in primitives.
Value widening_conv(Value x, Value weights, const Convolution& convolution);
/// The attributes of a `conv` node.
Convolution convolution_of(const Node& node);

}  // namespace tenon

// Pools, which combine each window that slides over the space of x[n, c, space...].
#pragma once

#include "ops/linear.h"

namespace tenon {

/// A pool's window, with an entry for each axis of space.
struct Pooling {
  Shape taps;
  Convolution sliding;
  /// Whether a last window that overhangs the padded input counts, provided that it starts before the end of `x`.
  bool ceil_mode = false;
};

/// The greatest element in each window.
Value max_pool(Value x, const Pooling& pooling);
/// The row-major offset in `x` of the first greatest element in each window.
Value max_pool_offsets(Value x, const Pooling& pooling);
/// The sum of each window.
Value sum_pool(Value x, const Pooling& pooling);

/// Whether the zeros of padding count among the elements of a mean.
enum class Padding : uint8_t { excluded, counted };
/// The mean of each window.
Value average_pool(Value x, const Pooling& pooling, Padding padding);

}  // namespace tenon

// The layers of convolutional networks as plain loops in f64, which share no code with the compiler.
#pragma once

#include <functional>
#include <vector>

#include "ir/tensor.h"

namespace tenon::test {

/// A dense row-major array [n, c, space...], or the weights of a convolution.
struct Image {
  explicit Image(Extents extents, double value = 0);

  /// The elements of one channel of one sample.
  int64_t plane() const;
  Extents space() const { return {extents.begin() + 2, extents.end()}; }
  /// The values rounded to f32.
  Tensor tensor() const;

  Extents extents;
  std::vector<double> data;
};

/// How a window slides, with an entry for each axis of space.
struct Window {
  Extents taps;
  Extents strides;
  Extents dilations;
  Extents before;
  Extents after;

  int64_t span(size_t axis) const { return (taps[axis] - 1) * dilations[axis] + 1; }
};

/// What a pool makes of each window.
enum class Pool : uint8_t { greatest, mean_of_image, mean_with_padding };

Image convolved(const Image& x, const Image& weights, const Window& window, int64_t groups);
Image convolved_transposed(const Image& x, const Image& weights, const Window& window, int64_t groups);
/// With `ceil_mode`, a last window may overhang the padding.
Image pooled(const Image& x, const Window& window, Pool pool, bool ceil_mode);
/// `x` with `value` around its space. A negative amount cuts.
Image padded(const Image& x, const Extents& before, const Extents& after, double value);
/// The channels of `first`, then those of `second`.
Image joined(const Image& first, const Image& second);
/// Each element replaced by the mean of its sample's group of channels.
Image group_means(const Image& x, int64_t groups);
/// `function` of each element, its channel, and its row-major position.
Image mapped(Image x, const std::function<double(double element, int64_t channel, int64_t position)>& function);

}  // namespace tenon::test

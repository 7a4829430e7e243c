// Reading images at positions that are computed, and may lie between pixels.
//
// A sample is a weighted sum of a few pixels, its taps. They are found for each axis apart, and then multiplied out.
#pragma once

#include <cstdint>
#include <optional>

#include "ops/value.h"

namespace tenon {

/// The pixels that samples read, as tensors [taps, samples...] whose sizes of 1 broadcast.
struct Taps {
  Value pixels;  ///< As i64, with -1 for one that counts as 0.
  std::optional<Value> weights;
  Size extent;  ///< How many pixels there are.
};

enum class Interpolation : uint8_t { nearest, linear, cubic };

/// What lies outside an image.
enum class Border : uint8_t {
  zeros,
  nearest,
  mirror_at_edge,    ///< The outermost pixel comes twice.
  mirror_at_centre,  ///< It comes once.
};

/// The taps along an axis of `extent` for float `coordinates`, in which the centre of pixel i is at i.
Taps taps_at(Value coordinates, const Size& extent, Interpolation interpolation, Border border);
/// One tap for each of the i64 `pixels`.
Taps whole_pixels(Value pixels, const Size& extent);
/// Every pair of a tap along one axis and a tap along the next, in the two axes merged.
Taps operator*(const Taps& outer, const Taps& inner);

/// The samples [samples..., channels] of image[pixels..., channels], whose weighted taps `function` combines.
Value sample(Value image, const Taps& taps, Function function = Function::add);

}  // namespace tenon

// How far one tensor lies from another.
#pragma once

#include <cstdint>
#include <string>

#include "ir/tensor.h"

namespace tenon {

/// An element may differ by `absolute` plus, unless it is an integer or a bool, `relative` times its scale. That is the
/// magnitude that is expected of it or, if greater, the median magnitude of the expected elements that are not zero.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

/// NaN matches only NaN and an infinity only itself; any other error with one of them is infinite.
struct Deviation {
  double absolute = 0;  ///< The greatest error.
  double relative = 0;  ///< The greatest error over its element's scale.
  int64_t outside = 0;  ///< Elements that pass the tolerance. With other sizes, it is at least 1.
  std::string worst;    ///< The worst of those in words, or how the sizes differ.

  double rms = 0;  ///< The root mean square of the errors, over that of the expected elements.

  bool is_within() const { return outside == 0; }
};

/// The errors of `actual`. The two may have different element types, neither of which is complex.
Deviation deviation_of(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance);

/// A row-major position as its indices: "[0, 3]".
std::string position_text(int64_t position, const Extents& extents);

}  // namespace tenon

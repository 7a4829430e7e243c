// The attributes that convolutions and pools share.
#pragma once

#include "onnx/call.h"
#include "ops/linear.h"

namespace tenon::onnx {

/// The number of axes of space in x[n, c, space...], or an `Error` if there are none.
int space_axes(Value x);

/// The attribute with a positive integer for each of `count` axes, all 1 by default.
Integers positive_integers(Call& call, std::string_view name, int count);

/// The attributes `strides`, `dilations` and `pads`, for `count` axes.
Convolution explicit_sliding(Call& call, int count);
/// The attribute `auto_pad`.
std::string_view padding_mode(Call& call);

/// The strides, dilations and padding of a window of `taps` that slides over x[n, c, space...].
Convolution sliding_over(Call& call, Value x, const Shape& taps);

/// The sizes of a filter in `weights`, which the attribute `kernel_shape` may repeat.
Shape taps_of(Call& call, Value x, Value weights);
/// The convolution of `x` that the node's attributes describe.
Value convolve(Call& call, Value x, Value weights);

}  // namespace tenon::onnx

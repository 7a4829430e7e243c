// The attributes that convolutions and pools share.
#pragma once

#include "onnx/call.h"
#include "ops/linear.h"

namespace tenon::onnx {

/// The number of axes of space in x[n, c, space...], or an `Error` if there are none.
int space_axes(Value x);

/// The attribute with a positive integer for each of `count` axes, all 1 by default.
Integers positive_integers(Call& call, std::string_view name, int count);

/// The attribute `pads`, before and after each of `count` axes, all 0 by default.
void read_pads(Call& call, int count, Convolution& sliding);

/// The strides, dilations and padding of a window of `taps` that slides over x[n, c, space...].
Convolution sliding_over(Call& call, Value x, const Shape& taps);

}  // namespace tenon::onnx

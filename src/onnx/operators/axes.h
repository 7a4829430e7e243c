// Helpers for axes that several families of operators share.
#pragma once

#include "onnx/call.h"

namespace tenon::onnx {

/// `axes` counted from the start, or an `Error` if one does not exist or comes twice.
Integers distinct_axes(Integers axes, int rank);

/// The axes from `first` up to but excluding `end`.
Integers axes_between(int first, int end);

/// The parts of `x` with the given lengths along `axis`, which must add up to its size.
Sequence split(Value x, int64_t axis, const Shape& lengths);

}  // namespace tenon::onnx

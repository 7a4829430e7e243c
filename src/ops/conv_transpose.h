// The transposed convolution, which spreads each element over a window.
#pragma once

#include "ops/linear.h"

namespace tenon {

/// The transpose of `conv`, for x[n, c, space...] and weights[c, m / groups, taps...]. The convolution's padding is cut
/// off the result; a negative amount adds zeros.
Value conv_transpose(Value x, Value weights, const Convolution& convolution);

}  // namespace tenon

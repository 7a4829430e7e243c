// The discrete Fourier transform, as matrix products.
#pragma once

#include "ops/value.h"

namespace tenon {

/// Which transform to take.
struct Fourier {
  Size length;  ///< The signal is cut, or padded with zeros, to this many samples.
  bool inverse = false;
  /// Whether the spectrum is that of a real signal, and has only its first `length / 2 + 1` bins.
  bool one_sided = false;
};

/// The transform of each x[..., samples, parts] of f32 or f64, where a real number has 1 part and a complex one 2.
/// The result has the same form. It is complex, but for the inverse of a one-sided spectrum.
Value fourier_transform(Value x, const Fourier& fourier);

}  // namespace tenon

// Complex numbers. Front ends use them like any other element type, and `lower_complex` turns them into real ones
// before anything interprets, optimises or compiles the graph.
#pragma once

#include "ops/value.h"

namespace tenon {

/// The real part of `x`, which is `x` itself if it is not complex.
Value real(Value x);
/// The imaginary part of `x`, which is 0 if it is not complex.
Value imaginary(Value x);
/// The numbers with these parts, which broadcast and are both f32 or both f64.
Value make_complex(Value real_part, Value imaginary_part);
/// `x` with its imaginary part negated.
Value conjugate(Value x);

/// `graph` with two real values for each complex one. A complex input, constant or output becomes the real tensor with
/// the same bytes, which has a last axis of 2. A graph without complex values is returned as it is.
Graph lower_complex(Graph graph);

}  // namespace tenon

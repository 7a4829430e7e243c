// The transcendental functions, written once from IEEE operations, so that folding, the interpreter and every back end
// give the same bits.
#pragma once

#include "ir/graph.h"

namespace tenon {

/// The graph of scalar fills and basic maps that defines `function` on f32 or f64.
const Graph& formula_of(Function function, DType dtype);

}  // namespace tenon

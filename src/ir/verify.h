// The shape rule of each primitive, as a check of a whole graph.
#pragma once

#include "ir/graph.h"

namespace tenon {

/// Throws an `InternalError` that shows the first node which breaks its primitive's rule.
void verify(const Graph& graph);

}  // namespace tenon

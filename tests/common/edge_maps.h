// Every map, on the values at which something changes.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace tenon::test {

/// A graph with an output for each function that takes the type, and for each conversion from it.
Graph every_map(DType dtype);
/// Its three inputs, of which the first two hold every pair of edge values.
std::vector<Tensor> edge_inputs(DType dtype);

}  // namespace tenon::test

// Simplifying sizes by what a graph requires of them anyway.
//
// An exporter often gives one size two names, or cuts a mask to a length that it already has. The sizes that follow are
// then formulas such as broadcast(min(a, b), b), although a later operation can only run where that is just b.
#pragma once

#include "ir/graph.h"

namespace tenon::onnx {

/// The nodes that the outputs of `graph` depend on, with each size in the plainest form that the requirements allow.
/// The inputs' types and the requirements stay as they are.
Graph with_plain_sizes(const Graph& graph);

}  // namespace tenon::onnx

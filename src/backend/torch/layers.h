// Which composites a script keeps whole.
#pragma once

#include "ir/graph.h"

namespace tenon::torch {

/// Replaces each composite that PyTorch has no layer for by its definition.
Graph decompose_for_torch(const Graph& graph);

/// Replaces each composite but those that `stays` holds for by its definition.
Graph decompose_unless(const Graph& graph, bool (*stays)(const Graph&, const Node&));

}  // namespace tenon::torch

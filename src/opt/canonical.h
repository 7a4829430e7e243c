// Canonical form, for passes that must keep to it as they add nodes.
#pragma once

#include "ir/graph.h"

namespace tenon {

/// Adds `node`, whose operands are in canonical form, or whatever stands for it in that form.
NodeId add_canonical(Graph& graph, Node node);

}  // namespace tenon

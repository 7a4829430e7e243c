// What each composite means, written in primitives. The definition is its shape rule, specification and fallback.
#pragma once

#include <vector>

#include "ops/value.h"

namespace tenon {

/// Appends a call with the composite and attributes of `node`, and the type that its definition gives.
Value call(Node node, const std::vector<Value>& operands);

/// Appends the definition of the call `node` applied to `operands`. It may hold calls of simpler composites.
Value expand(const Node& node, const std::vector<Value>& operands);

/// Whether the back ends have a generator for the call `node` as a whole, so that it need not be expanded.
bool has_generator(const Graph& graph, const Node& node);

/// Appends `formula`, a graph of scalar fills and maps, applied to the elements of `arguments`, which have one shape.
Value apply_formula(const Graph& formula, const std::vector<Value>& arguments);

}  // namespace tenon

// The plain interpreter: the oracle for tests, the engine of constant folding, and the fallback.
#pragma once

#include <span>
#include <vector>

#include <functional>
#include "ir/graph.h"

namespace tenon {

/// Is shown each value as it is computed, and may replace it by another of the same type and sizes.
using Visitor =
    std::function<void(NodeId id, std::span<const Tensor> operands, const SymbolValues& symbols, Tensor& value)>;

/// The graph's outputs for `inputs`, given in the graph's order. Symbols that `symbols` lacks take their values from
/// the inputs' sizes. Throws an `Error` that names the node if a requirement or an index fails.
std::vector<Tensor> interpret(const Graph& graph, std::span<const Tensor> inputs, SymbolValues symbols = {},
                              const Visitor& visit = {});

/// The value of `node`, which is not an input, from the values of its operands.
Tensor interpret_node(const Node& node, std::span<const Tensor> operands, const SymbolValues& symbols = {});

}  // namespace tenon

// Interpreting the nodes that bind sizes, branch and loop.
#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace tenon::reference {

/// The results of a node that has a `Control`, from the values of its operands. It adds its symbols to `symbols`.
std::vector<Tensor> follow_control(const Graph& graph, NodeId id, std::span<const Tensor> operands,
                                   SymbolValues& symbols);

}  // namespace tenon::reference

// Short texts that tell whether ranks hold the same model and the same data.
#pragma once

#include <span>
#include <string>

#include "ir/graph.h"

namespace tenon::dist {

/// Of the names, the types and every byte.
std::string fingerprint(std::span<const NamedTensor> tensors);

/// Of the nodes, of small constants, and of sixteen places in each large one, since no rank is to read all weights.
std::string fingerprint(const Graph& graph);

}  // namespace tenon::dist

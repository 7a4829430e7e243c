// The last step for a graph with states, which keeps the caches among them in fewer bits.
#pragma once

#include <string_view>

#include "ir/graph.h"

namespace tenon::lang {

/// The graph with its states after its other inputs, its assertions before its writes where they can be, and with each
/// cache stored as `cache_type` and unpacked wherever it is read. A cache is a state of f32 that starts as zeros, and
/// in which only `update` writes, at a tensor's position along another axis than the last.
Graph settle_states(Graph graph, std::string_view cache_type);

}  // namespace tenon::lang

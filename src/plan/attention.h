// What fusion and the generator must agree on about attention's keys and values.
#pragma once

#include <cstdint>

#include "ir/graph.h"

namespace tenon {

/// How many neighbours along the last batch axis of `attention` have the same keys and values. Its kernel reads them
/// once for all.
int64_t shared_heads(const Graph& graph, const Node& attention);

}  // namespace tenon

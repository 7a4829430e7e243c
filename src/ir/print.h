// The text form of a graph.
#pragma once

#include <string>

#include "ir/graph.h"

namespace tenon {

/// What the text form shows beside the computation.
struct PrintOptions {
  bool origins = true;
};

/// The graph, one node to a line. It shows everything but the values of large constants.
std::string print(const Graph& graph, PrintOptions options = {});

/// One node's line, without its origin.
std::string print_node(const Graph& graph, NodeId id);

}  // namespace tenon

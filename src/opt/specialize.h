// Narrowing a graph to the runs that meet some assumptions.
#pragma once

#include <map>
#include <set>
#include <string>

#include "ir/graph.h"

namespace tenon {

/// What a narrowed graph takes for granted.
struct Assumptions {
  std::map<std::string, Size> symbols;  ///< Symbols, and the sizes that replace them.
  std::set<std::string> defaulted;      ///< Inputs that are left out, whose defaults become constants.
};

/// The graph for the runs that meet the assumptions.
Graph specialize(const Graph& graph, const Assumptions& assumptions);

/// Replacements for symbols under which sizes that are broadcast together are equal. They nearly always are, and
/// knowing so spares every kernel the case that one is 1. No replaced symbol appears in a replacement.
std::map<std::string, Size> symbols_that_meet(const Graph& graph);

}  // namespace tenon

// Seeded random graphs, each with inputs for several runs at different sizes.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace tenon::test {

/// The inputs of one run, in the graph's order, and the sizes that they give.
struct Trial {
  std::vector<Tensor> inputs;
  SymbolValues symbols;
};

struct RandomGraph {
  Graph graph;
  std::vector<Trial> trials;
};

/// A valid graph whose runs raise no error, and which applies discontinuous functions only to `exact_nodes`.
RandomGraph random_graph(uint64_t seed);

}  // namespace tenon::test

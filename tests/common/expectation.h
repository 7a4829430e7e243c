// What compiled code must give for a graph: the interpreter's outputs, each with a tolerance that fits it.
//
// Sums may be taken in another order, and passes may round differently. How far that moves an output depends on the
// graph and the data, so it is measured: the graph is interpreted again with noise on every value that need not be
// exact. That is sound for continuous functions, and graphs under test apply the others only to exact values.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace tenon::test {

/// For each node, whether every way of running the graph must give it the same value.
std::vector<bool> exact_nodes(const Graph& graph);

class Expectation {
 public:
  /// `symbols` has the value of each symbol in the graph.
  Expectation(const Graph& graph, const std::vector<Tensor>& inputs, const SymbolValues& symbols);

  /// The first way in which `outputs` are wrong, or nothing.
  std::string fault_in(const std::vector<Tensor>& outputs) const;

 private:
  struct Wanted {
    Tensor value;
    double tolerance = 0;
    std::vector<int64_t> unstable;  ///< Elements that noise moves to or from an infinity or NaN.
  };
  std::vector<Wanted> wanted_;
};

}  // namespace tenon::test

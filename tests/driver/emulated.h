// Runs a graph on another architecture: as a built program, under QEMU.
#pragma once

#include <string>
#include <vector>

#include "driver/library/toolchain.h"
#include "driver/model.h"

namespace tenon::test {

/// The targets of the architectures that this machine lacks.
std::vector<std::string> foreign_targets();

/// A graph, built for a foreign target.
class Emulated {
 public:
  Emulated(const Graph& graph, const std::string& target);

  /// The outputs for inputs in the graph's order. RISC-V's registers get `vector_bits`. A failure throws an `Error`.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs, int vector_bits = 128) const;

 private:
  std::string target_;
  library::Toolchain folder_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

}  // namespace tenon::test

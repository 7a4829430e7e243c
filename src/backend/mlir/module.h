// A whole plan as one MLIR module, in upstream dialects.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "plan/schedule.h"

namespace tenon::mlir {

/// The values that a module holds.
struct Constants {
  std::function<Tensor(const Graph&, NodeId)> weight;
  std::map<std::string, Tensor> starts;  ///< By the name of its input, each state that does not start as zeros.
};

/// A module whose function `main` has the graph's inputs and outputs, and calls a function for each kernel. It is an
/// `Error` if a node can run only in the interpreter.
std::string write_module(const Schedule& schedule, const Constants& constants);

}  // namespace tenon::mlir

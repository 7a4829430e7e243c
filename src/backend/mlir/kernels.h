// Units as MLIR functions that Tenon's runtime can launch.
#pragma once

#include <string>

#include "plan/schedule.h"

namespace tenon::mlir {

struct Kernel {
  std::string text;  ///< A function that lowers to a `runtime::KernelFunction`. It allocates nothing.
  KernelNeeds needs;
};

/// The function `name` for a unit.
Kernel generate(const Unit& unit, const std::string& name);

/// The passes of `mlir-opt` that take such functions to the dialect `llvm`.
std::string lowering_pipeline();

}  // namespace tenon::mlir

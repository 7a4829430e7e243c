// MLIR's and LLVM's own programs, which are found when they are first needed.
#pragma once

#include <string>
#include <string_view>

#include "driver/summary.h"
#include "ir/target.h"

namespace tenon {

/// An object file of the kernels in `module`. Throws an `Error` that says what to install if a program is missing.
/// It adds the time of each program to `timings`.
std::string compile_mlir(std::string_view module, const Target& target, std::vector<Timing>& timings);

}  // namespace tenon

// A compilation that the CPU's runtime executes: machine code, and steps for the interpreter.
#pragma once

#include <memory>

#include "driver/executable.h"

namespace tenon {

std::unique_ptr<Executable> load_native(const Graph& graph, const CompileOptions& options, Commons& commons);

}  // namespace tenon

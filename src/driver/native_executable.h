// A compilation that the CPU's runtime executes: machine code, and steps for the interpreter.
#pragma once

#include <memory>

#include "driver/executable.h"
#include "driver/kernel_code.h"

namespace tenon {

std::unique_ptr<Executable> load_native(const Graph& graph, const CompileOptions& options, Commons& commons);

/// The same with kernels from another source than the CPU's generators.
using KernelSource = decltype(&kernel_code);
std::unique_ptr<Executable> load_with_kernels(const Graph& graph, const CompileOptions& options, Commons& commons,
                                              KernelSource source);

}  // namespace tenon

// A plan that the runtime carries out on a GPU.
#pragma once

#include "driver/executable.h"

namespace tenon {

/// Compiles `graph` for the GPU of the options' back end, and puts its kernels and weights there.
std::unique_ptr<Executable> load_on_gpu(const Graph& graph, const CompileOptions& options, Commons& commons);

}  // namespace tenon

// The back end whose kernels MLIR lowers, and a model as MLIR's text.
#pragma once

#include <memory>
#include <string>

#include "driver/executable.h"
#include "driver/options.h"
#include "ir/blueprint.h"

namespace tenon {

std::unique_ptr<Executable> load_mlir(const Graph& graph, const CompileOptions& options, Commons& commons);

/// The model as one module in upstream dialects, planned as for that back end.
std::string emit_mlir(Blueprint blueprint, CompileOptions options);

}  // namespace tenon

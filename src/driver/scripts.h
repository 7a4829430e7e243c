// Writing a model as a file of Python, for the back ends that only emit.
#pragma once

#include <string>

#include "driver/options.h"
#include "ir/blueprint.h"

namespace tenon {

/// A pass that turns the weights which would be computed at load into constants, so that a script holds them.
Graph make_prepared_weights(const Graph& graph);

/// The script for `options.backend`, which is "torch" or "triton", with its weights inside it.
/// Throws an `Error` if they are too large for that, or the model needs what a script cannot do.
std::string script_text(Blueprint blueprint, const CompileOptions& options);

/// Writes the script to `path`. Unless its weights are small, they go beside it, with ".weights" for ".py". Neither
/// file appears until both are whole.
void write_script(Blueprint blueprint, const CompileOptions& options, const std::string& path);

}  // namespace tenon

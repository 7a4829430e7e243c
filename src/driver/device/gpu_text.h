// Showing the kernels that a GPU's back end generates.
#pragma once

#include "driver/compilation.h"
#include "driver/model.h"

namespace tenon {

/// The options with the back end that a stage belongs to. Throws an `Error` if they ask for one that lacks the stage.
CompileOptions options_for(Stage stage, CompileOptions options);

/// Each kernel in the kernel IR or in GLSL; or all of them as one file of CUDA C++ or one module of SPIR-V.
std::string gpu_text(const Compilation& compilation, const CompileOptions& options, Stage stage);

}  // namespace tenon

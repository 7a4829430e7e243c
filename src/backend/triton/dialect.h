// Scripts whose steps are Triton kernels wherever a generator takes them.
#pragma once

#include "backend/torch/script.h"

namespace tenon::triton {

/// Replaces each composite but attention by its definition.
Graph decompose_for_triton(const Graph& graph);

/// What becomes of a step that has no kernel.
enum class Fallback : uint8_t { pytorch, refused };

/// It expects a schedule that was fused for a GPU, with no product packed.
torch::Dialect dialect(Fallback fallback);

}  // namespace tenon::triton

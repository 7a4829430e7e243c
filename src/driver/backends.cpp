#include "driver/backends.h"

#include <algorithm>

#include "backend/torch/layers.h"
#include "backend/triton/dialect.h"
#include "driver/device/gpu.h"
#include "driver/device/gpu_executable.h"
#include "driver/mlir_backend.h"
#include "driver/native_executable.h"
#include "driver/scripts.h"
#include "opt/gpu_passes.h"
#include "opt/passes.h"
#include "opt/weight_storage.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon {
namespace {

/// The passes for a CPU, in order. Some run again because decomposing gives them new work.
constexpr Pass kCpuPasses[] = {
    {"narrow-weights", keep_weights_narrow, "f32"},
    {"narrow-weights", keep_small_weights_narrow, "bf16"},
    {"integers", use_integer_products},
    {"fold", fold_constants},
    {"sink", sink_constants},
    {"canonicalize", canonicalize},
    {"cse", eliminate_common_subexpressions},
    {"raise", raise_patterns},
    {"fold-scales", fold_scales},
    {"fuse-norms", strip_normed_products, "f32"},
    {"winograd", use_winograd, "f32"},
    {"decompose", decompose},
    {"canonicalize", canonicalize},
    {"layout", choose_layouts},
    {"fold", fold_constants},
    {"cse", eliminate_common_subexpressions},
    {"bf16", use_bf16_products, "bf16"},
    {"pack", pack_operands},
    {"merge-siblings", merge_siblings},
    {"dead-code", eliminate_dead_code},
};

/// A GPU has no generator for Winograd's form or for strips, and reads most operands where they lie.
constexpr Pass kGpuPasses[] = {
    {"fold", fold_constants},
    {"sink", sink_constants},
    {"canonicalize", canonicalize},
    {"cse", eliminate_common_subexpressions},
    {"raise", raise_patterns},
    {"fold-scales", fold_scales},
    {"decompose", decompose},
    {"canonicalize", canonicalize},
    {"layout", choose_layouts},
    {"fold", fold_constants},
    {"cse", eliminate_common_subexpressions},
    {"unpack-strips", expand_quantized_products},
    {"split-reductions", split_reductions},
    {"halves", use_half_products},
    {"bf16", use_bf16_products, "bf16"},
    {"bf16-attention", use_bf16_attention, "bf16"},
    {"pack", pack_weights},
    {"merge-siblings", merge_siblings},
    {"merge-epilogues", merge_epilogues},
    {"dead-code", eliminate_dead_code},
};

/// MLIR takes those of the CPU's passes that leave products and convolutions as plain contractions.
constexpr Pass kMlirPasses[] = {
    {"fold", fold_constants},
    {"sink", sink_constants},
    {"canonicalize", canonicalize},
    {"cse", eliminate_common_subexpressions},
    {"fold-scales", fold_scales},
    {"decompose", decompose},
    {"canonicalize", canonicalize},
    {"layout", choose_layouts},
    {"fold", fold_constants},
    {"cse", eliminate_common_subexpressions},
    {"bf16", use_bf16_products, "bf16"},
    {"dead-code", eliminate_dead_code},
};

/// PyTorch has layers of its own for the composites, and chooses layouts itself.
constexpr Pass kTorchPasses[] = {
    {"fold", make_prepared_weights},
    {"fold", fold_constants},
    {"sink", sink_constants},
    {"canonicalize", canonicalize},
    {"cse", eliminate_common_subexpressions},
    {"raise", raise_patterns},
    {"decompose", torch::decompose_for_torch},
    {"canonicalize", canonicalize},
    {"cse", eliminate_common_subexpressions},
    {"bf16", use_bf16_products, "bf16"},
    {"dead-code", eliminate_dead_code},
};

/// Triton's products read their operands as they lie.
constexpr Pass kTritonPasses[] = {
    {"fold", make_prepared_weights},
    {"fold", fold_constants},
    {"sink", sink_constants},
    {"canonicalize", canonicalize},
    {"cse", eliminate_common_subexpressions},
    {"raise", raise_patterns},
    {"fold-scales", fold_scales},
    {"decompose", triton::decompose_for_triton},
    {"canonicalize", canonicalize},
    {"layout", choose_layouts},
    {"fold", fold_constants},
    {"cse", eliminate_common_subexpressions},
    {"bf16", use_bf16_products, "bf16"},
    {"dead-code", eliminate_dead_code},
};

// The interpreter runs no pass, but shows the graph under each one's name.
constexpr Backend kBackends[] = {
    {"cpu", kCpuPasses, Fusion::full, load_native},
    {"reference", kCpuPasses, Fusion::interpreted, load_native},
    {"mlir", kMlirPasses, Fusion::full, load_mlir},
    {"cuda", kGpuPasses, Fusion::gpu, load_on_gpu, &kCuda},
    {"vulkan", kGpuPasses, Fusion::gpu, load_on_gpu, &kVulkan},
    // These have nothing to load: they only emit.
    {"torch", kTorchPasses, Fusion::views_only, nullptr},
    {"triton", kTritonPasses, Fusion::gpu, nullptr},
};

}  // namespace

std::span<const Backend> backends() { return kBackends; }

std::vector<std::string> backend_names() {
  std::vector<std::string> names;
  for (const Backend& backend : kBackends) {
    if (backend.load != nullptr) names.emplace_back(backend.name);
  }
  return names;
}

const Backend& backend_of(const CompileOptions& options) {
  const auto* found = std::ranges::find(kBackends, options.backend, &Backend::name);
  if (found == std::end(kBackends))
    fail("there is no back end '{}'; the back ends are {}", options.backend, join(backend_names(), ", "));
  return *found;
}

}  // namespace tenon

#include "driver/backends.h"

#include <algorithm>
#include <array>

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

/// The lists, one after another.
template <size_t... Counts>
constexpr auto in_turn(const Pass (&... lists)[Counts]) {
  std::array<Pass, (Counts + ...)> passes{};
  auto end = passes.begin();
  ((end = std::ranges::copy(lists, end).out), ...);
  return passes;
}

/// Gives the canonical form, which the passes that match patterns expect.
constexpr Pass kSimplify[] = {
    {"fold", fold_constants},
    {"sink", sink_constants},
    {"canonicalize", canonicalize},
    {"cse", eliminate_common_subexpressions},
};

/// Follows decomposing, which gives some passes new work.
constexpr Pass kLayOut[] = {
    {"canonicalize", canonicalize},
    {"layout", choose_layouts},
    {"fold", fold_constants},
    {"cse", eliminate_common_subexpressions},
};

constexpr Pass kRaise = {"raise", raise_patterns};
constexpr Pass kFoldScales = {"fold-scales", fold_scales};
constexpr Pass kDecompose = {"decompose", decompose};
constexpr Pass kBf16 = {"bf16", use_bf16_products, "bf16"};
constexpr Pass kMergeSiblings = {"merge-siblings", merge_siblings};
constexpr Pass kDeadCode = {"dead-code", eliminate_dead_code};

// clang-format off
constexpr auto kCpuPasses = in_turn(
    {{"narrow-weights", keep_weights_narrow, "f32"},
     {"narrow-weights", keep_small_weights_narrow, "bf16"},
     {"integers", use_integer_products}},
    kSimplify,
    {kRaise, kFoldScales, {"fuse-norms", strip_normed_products, "f32"}, {"winograd", use_winograd, "f32"}, kDecompose},
    kLayOut,
    {kBf16, {"pack", pack_operands}, kMergeSiblings, kDeadCode});

/// A GPU has no generator for Winograd's form or for strips, and reads most operands where they lie.
constexpr auto kGpuPasses = in_turn(
    kSimplify,
    {kRaise, kFoldScales, kDecompose},
    kLayOut,
    {{"unpack-strips", expand_quantized_products},
     {"split-reductions", split_reductions},
     {"halves", use_half_products},
     kBf16,
     {"bf16-attention", use_bf16_attention, "bf16"},
     {"pack", pack_weights},
     kMergeSiblings,
     {"merge-epilogues", merge_epilogues},
     kDeadCode});

/// MLIR takes those of the CPU's passes that leave products and convolutions as plain contractions.
constexpr auto kMlirPasses = in_turn(kSimplify, {kFoldScales, kDecompose}, kLayOut, {kBf16, kDeadCode});

/// PyTorch has layers of its own for the composites, and chooses layouts itself.
constexpr auto kTorchPasses = in_turn(
    {{"fold", make_prepared_weights}},
    kSimplify,
    {kRaise, {"decompose", torch::decompose_for_torch}},
    {{"canonicalize", canonicalize}, {"cse", eliminate_common_subexpressions}},
    {kBf16, kDeadCode});

/// Triton's products read their operands as they lie.
constexpr auto kTritonPasses = in_turn(
    {{"fold", make_prepared_weights}},
    kSimplify,
    {kRaise, kFoldScales, {"decompose", triton::decompose_for_triton}},
    kLayOut,
    {kBf16, kDeadCode});
// clang-format on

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

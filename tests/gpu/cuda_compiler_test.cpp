// NVRTC takes the kernels of the operator cases and of some random graphs, which needs no GPU.
//
// TENON_TEST_STRIDE=N tries every Nth kernel, so 1 tries them all.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <set>

#include "common/operator_cases.h"
#include "common/random_graph.h"
#include "driver/compilation.h"
#include "driver/device/gpu.h"
#include "reference/interpreter.h"
#include "support/error.h"

namespace tenon::test {
namespace {

constexpr int kRandomGraphs = 5;
constexpr size_t kKernelsInAProgram = 10;
constexpr int kUsualStride = 4;

/// Each case in the form that knows the least.
std::vector<Graph> graphs_to_compile() {
  std::vector<Graph> graphs;
  for (const OperatorCase& example : operator_cases()) {
    const size_t before = graphs.size();
    check(example, [&](const Graph& graph, const std::vector<Tensor>& inputs) {
      if (graphs.size() == before) graphs.push_back(graph);
      return interpret(graph, inputs);
    });
  }
  for (int seed = 0; seed < kRandomGraphs; ++seed) graphs.push_back(random_graph(seed).graph);
  return graphs;
}

using CudaTarget = testing::TestWithParam<std::string>;

TEST_P(CudaTarget, TakesTheKernels) {
  try {
    kCuda.compiler();
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  const gpu::Device traits = kCuda.find_target(GetParam()).traits;
  std::set<std::string> kernels;
  for (const Graph& graph : graphs_to_compile()) {
    const Compilation compilation = plan_graph(graph, {.backend = "cuda", .target = GetParam()});
    for (const Call* call : distinct_calls(compilation)) kernels.insert(gpu::generate(call->unit, traits).text);
  }
  EXPECT_GT(kernels.size(), operator_cases().size() / 3);
  // Starting NVRTC takes longer than most kernels do.
  std::vector<std::string> programs(kernels.size() / kKernelsInAProgram + 1);
  int number = 0;
  for (const std::string& kernel : kernels) {
    programs[number % programs.size()] +=
        fmt::format("#define tenon_kernel k{0}\nnamespace of_k{0} {{\n{1}\n}}\n#undef tenon_kernel\n", number, kernel);
    ++number;
  }
  const char* text = std::getenv("TENON_TEST_STRIDE");
  const size_t stride = text != nullptr ? std::max(std::stoi(text), 1) : kUsualStride;
  for (size_t which = 0; which < programs.size(); which += stride)
    EXPECT_TRUE(kCuda.compile(programs[which], traits).starts_with("\177ELF"));
}

INSTANTIATE_TEST_SUITE_P(, CudaTarget, testing::Values("sm_80", "sm_90"), [](const auto& info) { return info.param; });

}  // namespace
}  // namespace tenon::test

#include "driver/device/gpu_limits.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>

#include "support/error.h"

namespace tenon {
namespace {

constexpr int kThreads = 128;
constexpr int kChains = 8;
constexpr int kTurns = 4096;

// Each probe's one word is the address of a float, which it is unlikely to write but cannot know that.
constexpr const char* kCudaProbe = R"(extern "C" __global__ void tenon_kernel(float* result) {{
  float sums[{0}][4] = {{}};
  const unsigned word = threadIdx.x;
  for (int chain = 0; chain < {0}; ++chain) sums[chain][0] = word + chain;
  #pragma unroll 8
  for (int turn = 0; turn < {1}; ++turn) {{
    for (float (&sum)[4] : sums) {2};
  }}
  for (float (&sum)[4] : sums) if (sum[0] == -1) *result = sum[1] + sum[2] + sum[3];
}})";
constexpr const char* kCudaFma = "sum[0] = fmaf(sum[0], 0.999f, sum[0])";
constexpr const char* kCudaMma =
    R"(asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%4,%4,%4}, {%4,%4}, {%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3]) : "r"(word)))";
/// A thread's share of that instruction.
constexpr int kMmaProducts = 16 * 8 * 16 / 32;
constexpr const char* kGlslProbe = R"(#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x = {2}) in;
layout(buffer_reference) buffer Result {{ float value; }};
layout(buffer_reference) buffer Words {{ Result result; }};
layout(push_constant) uniform Launch {{ Words words; }};
void main() {{
  float sums[{0}];
  for (int chain = 0; chain < {0}; ++chain) sums[chain] = gl_LocalInvocationID.x + chain;
  for (int turn = 0; turn < {1}; ++turn) {{
    for (int chain = 0; chain < {0}; ++chain) sums[chain] = fma(sums[chain], 0.5, 1);
  }}
  for (int chain = 0; chain < {0}; ++chain) if (sums[chain] == -1) words.result.value = 0;
}})";

/// The best rate of `work`, which is given twice as much to do until starting and waiting no longer count.
double best_rate(const Gpu& gpu, const std::function<void(int64_t times)>& work) {
  constexpr double kLongEnough = 0.02;
  double best = 0;
  for (int64_t times = 1, long_ones = 0; long_ones < 3;) {
    const auto start = std::chrono::steady_clock::now();
    work(times);
    gpu.wait();
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    best = std::max(best, static_cast<double>(times) / seconds);
    if (seconds < kLongEnough) {
      times *= 2;
    } else {
      ++long_ones;
    }
  }
  return best;
}

}  // namespace

double measure_gpu_products(const GpuInterface& interface, DType factors) {
  const Gpu& gpu = interface.open();
  const gpu::Device& traits = gpu.target().traits;
  const bool is_cuda = traits.dialect == gpu::Dialect::cuda;
  const bool uses_tensor_cores = is_cuda && factors == DType::bf16;
  const std::string bytes =
      interface.compile(is_cuda ? fmt::format(kCudaProbe, kChains, kTurns, uses_tensor_cores ? kCudaMma : kCudaFma)
                                : fmt::format(kGlslProbe, kChains, kTurns, kThreads),
                        traits);
  const auto kernel = gpu.load({bytes.data(), std::ssize(bytes), {.threads = kThreads}});
  const GpuMemory result = gpu.allocate(sizeof(float));
  auto word = reinterpret_cast<int64_t>(result.get());
  const double rate = best_rate(gpu, [&](int64_t times) {
    runtime::DeviceLaunch launch{kernel.get(), std::min<int64_t>(times * traits.multiprocessors, INT32_MAX), 0, 1};
    const runtime::Batch batch{&launch, 1, &word, 1};
    runtime::Message message;
    if (!gpu.device().launch(&gpu.device(), &batch, &message)) throw Error(message.text);
  });
  return 2.0 * (uses_tensor_cores ? kMmaProducts : 1) * kChains * kTurns * kThreads * traits.multiprocessors * rate;
}

double measure_gpu_bandwidth(const Gpu& gpu) {
  const int64_t bytes = std::min<int64_t>(512 << 20, gpu.memory_bytes() / 16);
  const std::array blocks = {gpu.allocate(bytes), gpu.allocate(bytes)};
  for (const GpuMemory& block : blocks) gpu.clear(block.get(), bytes);
  return 2.0 * static_cast<double>(bytes) * best_rate(gpu, [&](int64_t times) {
           for (int64_t turn = 0; turn < times; ++turn)
             gpu.copy(blocks[0].get(), blocks[1].get(), bytes, runtime::kWithinDevice);
         });
}

}  // namespace tenon

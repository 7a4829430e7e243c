#include "driver/machine.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "backend/cpu/byte_sums.h"
#include "backend/cpu/llvm/codegen.h"
#include "backend/cpu/llvm/loaded_code.h"
#include "backend/cpu/targets.h"
#include "backend/cpu/word_products.h"
#include "driver/backends.h"
#include "driver/compilation.h"
#include "driver/device/gpu_limits.h"
#include "kernel/builder.h"
#include "support/error.h"
#include "support/parallel.h"

namespace tenon {
namespace {

using namespace kernel;

/// Enough independent chains to fill two multipliers whose results take up to six cycles.
constexpr int kChains = 12;
constexpr int64_t kMultiplyTurns = 2'000'000;
constexpr int64_t kTaskBytes = 4 << 20;
constexpr int kReadVectors = 4;
constexpr int64_t kPrefetchBytes = 4096;
/// The words of bytes in one turn. Some targets add several in 16 bits before they widen the sums.
constexpr int kByteWords = 4;

Target runnable_target(const CompileOptions& options) {
  Target target = target_of(options);
  if (!cpu::runs_here(target)) fail("this processor cannot run code for {}", target.name);
  return target;
}

/// A kernel that runs `turns` of `step` on several vectors, and leaves them in scratch memory.
Kernel probe(const Target& target, int chains, int64_t turns,
             const std::function<Reg(Builder&, const Size& task, const Size& turn, int chain, Reg value)>& step) {
  Unit unit;
  unit.graph.add_input("data", {DType::f32, {}});
  Builder k(unit);
  const Size task = k.tasks(INT32_MAX);
  Regs initial;
  for (int chain = 0; chain < chains; ++chain) initial.push_back(k.constant(DType::f32, 0.01 * chain, target.lanes()));
  const Regs results = k.fold(turns, initial, [&](const Size& turn, Regs values) {
    for (int chain = 0; chain < chains; ++chain) values[chain] = step(k, task, turn, chain, values[chain]);
    return values;
  });
  for (const Reg result : results) k.store(k.scratch(DType::f32, target.lanes()), result);
  return k.finish();
}

/// The sums after a turn's products. They are also a factor, so that no product can be made ahead of its turn.
Reg multiplied(Builder& k, const Target& target, DType factors, Reg sums) {
  if (factors == DType::f32)
    return k.apply(Function::fma, {sums, k.constant(DType::f32, 0.5), k.constant(DType::f32, 1)});
  const Reg words = k.convert(Function::bitcast, sums, DType::i32);
  if (factors == DType::bf16) {
    for (const cpu::WordProduct& pass : cpu::word_products(k, target, factors).passes)
      sums = pass(sums, k.constant(DType::i32, 0), words);
    return sums;
  }
  cpu::ByteSums bytes(k, target, /*bits=*/4, words);
  for (int word = 0; word < kByteWords; ++word) bytes.add(words, k.constant(DType::i32, 0x03050709 + word));
  return k.convert(Function::bitcast, bytes.total(), DType::f32);
}

/// The shortest of several times that `tasks` of a kernel take.
double best_seconds(const Kernel& kernel, const Target& target, int threads, int64_t tasks, void* data) {
  const cpu::LoadedCode code({{"probe", cpu::compile_kernel(kernel, "probe", target, cpu::CodeForm::object)}});
  double best = 1e9;
  for (double spent = 0; spent < 0.4;) {
    const auto start = std::chrono::steady_clock::now();
    parallel_for(tasks, threads, [&](size_t task) {
      alignas(64) char scratch[kChains * 64];
      const int64_t sizes[] = {threads};
      code.kernels()[0](&data, sizes, static_cast<int64_t>(task), scratch, nullptr);
    });
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    best = std::min(best, seconds);
    spent += seconds;
  }
  return best;
}

}  // namespace

double measure_products(const CompileOptions& options, DType factors) {
  if (const GpuInterface* gpu = backend_of(options).gpu) return measure_gpu_products(*gpu, factors);
  const Target target = runnable_target(options);
  const int threads = threads_of(options);
  const int words = factors == DType::u8 ? kByteWords : 1;
  const Kernel multiply = probe(
      target, kChains, kMultiplyTurns / words,
      [&](Builder& k, const Size&, const Size&, int, Reg value) { return multiplied(k, target, factors, value); });
  const int64_t tasks = 4 * threads;
  const int products = target.vector_bytes / size_of(factors);
  return 2.0 * products * kChains * kMultiplyTurns * static_cast<double>(tasks) /
         best_seconds(multiply, target, threads, tasks, nullptr);
}

double measure_reading(const CompileOptions& options, int64_t bytes) {
  if (const GpuInterface* gpu = backend_of(options).gpu) return measure_gpu_bandwidth(gpu->open());
  const Target target = runnable_target(options);
  const int lanes = target.lanes();
  const int64_t tasks = std::max<int64_t>(bytes / kTaskBytes, threads_of(options));
  Tensor data = Tensor::allocate(DType::u8, {tasks * kTaskBytes});
  std::memset(data.mutable_data(), 1, data.bytes());

  const Kernel read = probe(target, kReadVectors, kTaskBytes / target.vector_bytes / kReadVectors,
                            [&](Builder& k, const Size& task, const Size& turn, int chain, Reg value) {
                              const Reg address = k.advance(
                                  k.buffer(0), task * (kTaskBytes / 4) + (turn * kReadVectors + chain) * lanes);
                              k.prefetch(k.advance(address, kPrefetchBytes / 4));
                              return k.apply(Function::add, {value, k.load(address, lanes)});
                            });
  const double seconds = best_seconds(read, target, threads_of(options), tasks, data.mutable_data());
  return static_cast<double>(data.bytes()) / seconds;
}

MachineLimits measure_limits(const CompileOptions& options, int64_t bytes) {
  return {measure_products(options, DType::f32), measure_reading(options, bytes)};
}

}  // namespace tenon

#include "driver/machine.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "backend/cpu/llvm/codegen.h"
#include "backend/cpu/llvm/loaded_code.h"
#include "backend/cpu/targets.h"
#include "driver/compilation.h"
#include "kernel/builder.h"
#include "support/error.h"
#include "support/parallel.h"

namespace tenon {
namespace {

using namespace kernel;

/// Enough independent chains to fill two multipliers whose results take up to six cycles.
constexpr int kChains = 12;
constexpr int64_t kMultiplyTurns = 2'000'000;
constexpr int64_t kBytesRead = 512 << 20;
constexpr int64_t kTaskBytes = 4 << 20;
constexpr int kStreams = 4;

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

MachineLimits measure_limits(const CompileOptions& options) {
  const Target target = target_of(options);
  if (!cpu::runs_here(target)) fail("this processor cannot run code for {}", target.name);
  const int threads = threads_of(options);
  const int lanes = target.lanes();
  Tensor data = Tensor::allocate(DType::u8, {kBytesRead});
  std::memset(data.mutable_data(), 1, kBytesRead);

  const Kernel multiply =
      probe(target, kChains, kMultiplyTurns, [](Builder& k, const Size&, const Size&, int, Reg value) {
        return k.apply(Function::fma, {value, k.constant(DType::f32, 0.5), k.constant(DType::f32, 1)});
      });
  const int64_t stream = kTaskBytes / 4 / kStreams;
  const Kernel read = probe(
      target, kStreams, stream / lanes, [&](Builder& k, const Size& task, const Size& turn, int chain, Reg value) {
        return k.apply(
            Function::add,
            {value, k.load(k.advance(k.buffer(0), (task * kStreams + chain) * stream + turn * lanes), lanes)});
      });
  const int64_t tasks = 4 * threads;
  return {2.0 * lanes * kChains * kMultiplyTurns * static_cast<double>(tasks) /
              best_seconds(multiply, target, threads, tasks, nullptr),
          kBytesRead / best_seconds(read, target, threads, kBytesRead / kTaskBytes, data.mutable_data())};
}

}  // namespace tenon

// One compilation, loaded into this process.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <atomic>
#include "backend/cpu/llvm/loaded_code.h"
#include "driver/hosted_run.h"
#include "driver/options.h"
#include "driver/trace.h"
#include "driver/weight_store.h"

namespace tenon {

class Specializer;

/// What compiling has cost a model so far.
struct Costs {
  std::atomic<int> compiled = 0;
  std::atomic<int> specialized = 0;
  std::atomic<double> seconds = 0;
  // Of the drafts that runs have reached.
  std::atomic<int> late_kernels = 0;
  std::atomic<int> late_fallback_nodes = 0;
};

/// What all the executables of one model have in common. It outlives them.
struct Commons {
  Costs costs;
  WeightStore weights;
};

/// A plan with its code, weights and threads.
class Executable {
 public:
  Executable(const Graph& graph, const CompileOptions& options, Commons& commons);
  ~Executable();

  const PlanSummary& summary() const { return *hosting_.summary; }

  /// The outputs for one tensor of the right element type for each of the graph's inputs.
  std::vector<Tensor> run(std::span<const Tensor* const> inputs, const RunOptions& options) const;

 private:
  Hosting hosting_;
  std::optional<Tracer> tracer_;
  std::vector<uint64_t> plan_;
  LoadedWeights weights_;
  std::optional<cpu::LoadedCode> code_;
  std::shared_ptr<runtime::Crew> crew_;
  std::unique_ptr<runtime::Executor, void (*)(runtime::Executor*)> executor_{nullptr, runtime::tenon_destroy_executor};
  std::unique_ptr<Specializer> specializer_;  ///< Null if no shape can get kernels of its own.
};

}  // namespace tenon

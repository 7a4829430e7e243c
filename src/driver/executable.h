// One compilation, loaded into this process.
#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "driver/run_options.h"
#include "driver/weight_store.h"

namespace tenon {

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
  virtual ~Executable() = default;

  virtual const PlanSummary& summary() const = 0;
  /// The outputs for one tensor of the right element type for each of the graph's inputs.
  virtual std::vector<Tensor> run(std::span<const Tensor* const> inputs, const RunOptions& options) const = 0;
};

}  // namespace tenon

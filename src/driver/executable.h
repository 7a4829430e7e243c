// One compilation, loaded into this process.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backend/cpu/llvm/loaded_code.h"
#include "driver/model.h"
#include "plan/unit.h"
#include "runtime/executor.h"
#include "runtime/memory.h"

namespace tenon {

/// A plan with its code, weights and threads.
class Executable {
 public:
  Executable(const Graph& graph, const CompileOptions& options);

  const PlanSummary& summary() const { return summary_; }
  int threads() const { return threads_; }

  /// The outputs for one tensor of the right element type for each of the graph's inputs.
  std::vector<Tensor> run(std::span<const Tensor* const> inputs, std::vector<StepTime>* profile) const;

 private:
  friend class HostedRun;

  struct Weights {
    runtime::Pages pages;
    ~Weights() { runtime::unmap_pages(pages); }
  };

  PlanSummary summary_;
  int threads_ = 1;
  bool guard_buffers_;
  std::vector<Type> outputs_;
  std::map<int32_t, Unit> interpreted_;  ///< By step.
  std::vector<uint64_t> plan_;
  Weights weights_;
  std::optional<cpu::LoadedCode> code_;
  std::unique_ptr<runtime::Executor> executor_;
};

}  // namespace tenon

// One compilation, loaded into this process.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backend/cpu/llvm/loaded_code.h"
#include "driver/hosted_run.h"
#include "driver/options.h"
#include "driver/trace.h"
#include "runtime/memory.h"

namespace tenon {

/// A plan with its code, weights and threads.
class Executable {
 public:
  Executable(const Graph& graph, const CompileOptions& options);

  const PlanSummary& summary() const { return *hosting_.summary; }

  /// The outputs for one tensor of the right element type for each of the graph's inputs.
  std::vector<Tensor> run(std::span<const Tensor* const> inputs, const RunOptions& options) const;

 private:
  struct Weights {
    runtime::Pages pages{};
    ~Weights() { runtime::tenon_unmap_pages(pages); }
  };

  Hosting hosting_;
  std::optional<Tracer> tracer_;
  std::vector<uint64_t> plan_;
  Weights weights_;
  std::optional<cpu::LoadedCode> code_;
  std::shared_ptr<runtime::Crew> crew_;
  std::unique_ptr<runtime::Executor, void (*)(runtime::Executor*)> executor_{nullptr, runtime::tenon_destroy_executor};
};

}  // namespace tenon

// What a run of compiled code left in memory, in terms of the graph that was compiled. Tracing changes no kernel.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "driver/run_options.h"
#include "plan/schedule.h"

namespace tenon {

/// One run of one plan. Complex values appear as pairs of real ones, and states among the inputs and the outputs.
struct Trace {
  std::shared_ptr<const Graph> graph;  ///< Before any pass.
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  /// The nodes outside branches and loops whose values a step stored, in whatever layout, and the outputs.
  std::map<NodeId, Tensor> values;
};

class Tracer {
 public:
  explicit Tracer(const Graph& graph);

  /// What to compile instead of the graph. It gives the same plan.
  const Graph& graph() const { return *source_; }
  /// Takes the schedule that it was compiled to.
  void set_schedule(Schedule schedule) { schedule_ = std::move(schedule); }

  /// The results of `run`, which carries out the plan on `inputs`. It appends to the traces of `options`.
  std::vector<Tensor> trace(std::span<const Tensor* const> inputs, RunOptions options,
                            const std::function<std::vector<Tensor>(const RunOptions&)>& run) const;

 private:
  std::shared_ptr<const Graph> source_;
  Schedule schedule_;
};

}  // namespace tenon

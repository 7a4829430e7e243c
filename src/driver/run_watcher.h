// Timing and stopping a run on behalf of the runtime's callbacks, through which no exception may pass.
#pragma once

#include <chrono>
#include <exception>
#include <memory>

#include "driver/run_options.h"

namespace tenon {

class RunWatcher {
 public:
  /// Starts the options' timeline, if they have one, for the steps of `plan`.
  RunWatcher(const RunOptions& options, const std::shared_ptr<const PlanSummary>& plan);

  /// Whether the caller wants the run to end, or threw when asked.
  bool is_stopped() noexcept;
  /// Records in the timeline that a step starts, or with -1 that it has ended.
  void observe(int32_t step) noexcept;
  /// Throws what the caller threw, if it did.
  void rethrow() const;

 private:
  const RunOptions& options_;
  std::chrono::steady_clock::time_point start_;
  StepTime* running_ = nullptr;
  std::exception_ptr failure_;
};

}  // namespace tenon

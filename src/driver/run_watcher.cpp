#include "driver/run_watcher.h"

namespace tenon {

using Clock = std::chrono::steady_clock;

RunWatcher::RunWatcher(const RunOptions& options, const std::shared_ptr<const PlanSummary>& plan) : options_(options) {
  if (options.timeline == nullptr) return;
  size_t steps = 0;
  for (const RegionSummary& region : plan->regions) steps += region.steps.size();
  *options.timeline = {plan, std::vector<StepTime>(steps)};
  start_ = Clock::now();
}

bool RunWatcher::is_stopped() noexcept {
  try {
    return options_.is_stopped && options_.is_stopped();
  } catch (...) {
    failure_ = std::current_exception();
    return true;
  }
}

void RunWatcher::observe(int32_t step) noexcept {
  Timeline& timeline = *options_.timeline;
  const double now = std::chrono::duration<double>(Clock::now() - start_).count();
  if (step >= 0) {
    running_ = &timeline.steps[step];
    if (running_->calls++ == 0) running_->start = now;
  } else {
    running_->seconds += now - timeline.seconds;
  }
  timeline.seconds = now;
}

void RunWatcher::rethrow() const {
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace tenon

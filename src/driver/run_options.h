// The choices that a caller makes for one run.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "driver/summary.h"

namespace tenon {

/// When one step of a run first began, in seconds from the run's start, and what it took in all.
struct StepTime {
  double start = 0;
  double seconds = 0;
  int64_t calls = 0;  ///< Other than 1 in a branch or a loop.
};

/// The time of each step of the plan that gave a run's outputs.
struct Timeline {
  std::shared_ptr<const PlanSummary> plan;
  std::vector<StepTime> steps;
  double seconds = 0;
};

struct Trace;

struct RunOptions {
  Timeline* timeline = nullptr;  ///< Is filled, if given.
  /// Is asked at each turn of a loop. If it says so, or throws, the run ends with an `Error` or with what it threw.
  std::function<bool()> is_stopped;
  std::vector<Trace>* traces = nullptr;  ///< Gets one for each plan that a traceable model runs, if given.
  /// Is shown the buffers and the sizes of each step that has ended.
  std::function<void(int32_t step, void* const* buffers, const int64_t* sizes)> inspect;
  char* state = nullptr;  ///< A model with state sets this.
  /// For a model on a GPU: the `data()` of each input that lies there, and whether the outputs stay there.
  std::vector<const void*> device_inputs;
  bool keeps_outputs_on_device = false;
};

}  // namespace tenon

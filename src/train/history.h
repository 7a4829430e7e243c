// What training has measured so far, and its curve.
#pragma once

#include <string>
#include <vector>

#include "train/trainer.h"

namespace tenon::train {

struct History {
  std::vector<StepResult> steps;
  /// On the rows that are held out, by the number of steps before each.
  std::map<int64_t, Evaluation> evaluations;
};

/// A row for each step.
std::string curve_csv(const History& history, int64_t steps_per_epoch);
/// A drawing of the losses.
std::string curve_svg(const History& history);

}  // namespace tenon::train

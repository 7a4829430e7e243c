// Showing a plan to people and to tools.
#pragma once

#include <span>
#include <string>

#include "driver/summary.h"

namespace tenon {

/// The plan as text to read, ending in a line break. Sizes that are not known at compile time appear as formulas.
/// Steps that repeat, as a model's layers do, are shown once.
std::string plan_text(const PlanSummary& plan);

/// The plan as one JSON object. A size is a number if it is known at compile time, else its formula as a string.
std::string plan_json(const PlanSummary& plan);

/// Where a plan runs, given its back end and its target, which the interpreter lacks.
std::string device_text(const std::string& backend, const std::string& target);

/// What a step computes, briefly: "contract, add, multiply x3".
std::string operations_text(const StepSummary& step);

/// A stretch of `period` steps that comes `times` times in a row.
struct Repetition {
  size_t period = 1;
  size_t times = 1;
};

/// The repetition at the start of `steps` that leaves the fewest to show.
Repetition repetition_at(std::span<const StepSummary> steps);

/// A model's text, which may hold any bytes, as one line of characters that XML allows.
std::string printable(const std::string& text);

}  // namespace tenon

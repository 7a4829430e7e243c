// The graphs of training. In a step, the parameters and the optimiser's moments are state.
#pragma once

#include "dist/collectives.h"
#include "ir/blueprint.h"
#include "lang/training.h"

namespace tenon::train {

/// The state that counts the steps so far.
constexpr const char* kStepCount = "train/step";
/// Starts the names of the states in which the parts of a batch add up. They hold nothing between steps.
constexpr std::string_view kSumPrefix = "sum/";
/// The i64 scalar inputs of a step whose batch is split: the rows before this part, and those of the whole batch.
constexpr const char* kFirstRow = "train/first_row";
constexpr const char* kBatchRows = "train/batch_rows";
/// On several ranks, also the rows up to the end of the parts that they take together. A rank whose part lies past the
/// batch's end is given any rows, which count for nothing.
constexpr const char* kRowsDone = "train/rows_done";

struct StepOptions {
  int64_t steps = 0;      ///< How many the schedule spreads over, or 0 if that is not known.
  bool is_split = false;  ///< A run takes one part of a batch, and only the last part's run changes the weights.
  dist::Team team;        ///< Each rank takes a part, and what they give is added in their order.
};

/// Forward, backward, clipping and the optimiser. It takes the program's arrays, and gives the batch's `loss` from
/// before the step and the step's `lr`.
Blueprint step_blueprint(lang::TrainingProgram& program, const StepOptions& options);

/// The graph as it is run after training, in which each weight that is not frozen is a state, as in the step.
Blueprint prediction_blueprint(lang::TrainingProgram& program);

/// The graph as it is run after training, and its `loss`. It takes the arrays, and each weight that is not frozen as
/// `weight_input` names it. A classifier also gives how many classes it got `right`, and how many it `guessed`.
Blueprint evaluation_blueprint(lang::TrainingProgram& program);
inline std::string weight_input(const std::string& name) { return "weight/" + name; }

}  // namespace tenon::train

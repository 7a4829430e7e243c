// The arguments that say how to train, which `plan` and `build` share with `train`.
#pragma once

#include "cli/model_arguments.h"
#include "dist/choice.h"
#include "train/course.h"

namespace tenon::cli {

struct TrainArguments {
  bool wants_step = false;
  bool wants_live_weights = false;
  std::string data;
  lang::TrainOverrides overrides;
  train::CourseOptions course;

  /// Declares `--data`, and the flags that override the `train` block.
  void declare(Parser& parser);
  /// Declares those and `--train`, for a command that takes either a model or its step of training.
  void declare_optional(Parser& parser);

  train::Subject subject(const ModelArguments& model) const;
  /// The model, or what `--train` or `--live-weights` makes of it.
  Blueprint load(const ModelArguments& model) const;
  /// The same for a command that only looks at it, so that any length of schedule will do.
  Blueprint load_to_inspect(const ModelArguments& model) const;
  /// What ranks would make of the same. `workload` gets the sizes: those of `--dim`, the batch and the data, else 1.
  dist::Divider divide(const ModelArguments& model, dist::Workload& workload) const;
};

}  // namespace tenon::cli

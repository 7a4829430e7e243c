// The arguments that say how to train, which `plan` and `build` share with `train`.
#pragma once

#include "cli/model_arguments.h"
#include "train/course.h"

namespace tenon::cli {

struct TrainArguments {
  std::string data;
  lang::TrainOverrides overrides;
  train::CourseOptions course;

  /// Declares `--data`, and the flags that override the `train` block.
  void declare(Parser& parser);
  /// Declares those and `--train`, for a command that takes either a model or its step of training.
  void declare_optional(Parser& parser);

  train::Subject subject(const ModelArguments& model) const;
  /// The model or, after `--train`, its step. `usual_steps` serves a schedule if nothing tells the number.
  Blueprint load(const ModelArguments& model, int64_t usual_steps = 0) const;

 private:
  bool wants_step_ = false;
};

}  // namespace tenon::cli

// The inputs of a run, from `-i` or at random.
#pragma once

#include <string>
#include <vector>

#include "cli/model_arguments.h"

namespace tenon::cli {

/// The arguments that decide a run's inputs.
struct InputArguments {
  std::vector<std::string> files;

  /// Declares `-i`.
  void declare(Parser& parser);

  /// Every input that the model needs, in its element type: from `files`, whose sizes must agree with `--dim`, or, if
  /// there are none, at random, with a note that says so.
  std::vector<NamedTensor> feeds(const Blueprint& blueprint, const ModelArguments& model) const;
  /// The arrays that `files` give for `ports`, in their element types.
  std::vector<NamedTensor> read(std::span<const Port> ports) const;
};

/// The help of `--dim` for a command that takes inputs.
constexpr const char* kInputDimHelp = "A size of the random inputs, or one that the given inputs must have";

}  // namespace tenon::cli

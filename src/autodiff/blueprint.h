// Differentiating a whole model.
#pragma once

#include <string>
#include <vector>

#include "ir/blueprint.h"

namespace tenon {

/// Which gradients a model is to give.
struct Derivatives {
  std::string of;  ///< An output, whose elements are summed. It may be empty if there is only one.
  /// Inputs, weights or named values. Without any, all the inputs of floats that have no default.
  std::vector<std::string> with_respect_to;
  bool is_weighted = false;  ///< Whether one more input, "OF.grad", weighs the elements of that sum.
};

/// The model with one more output, "NAME.grad", for each gradient.
Blueprint differentiate(Blueprint model, const Derivatives& wanted);

}  // namespace tenon

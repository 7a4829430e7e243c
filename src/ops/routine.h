// Calling outside code that has any number of results.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "ops/value.h"

namespace tenon {

/// A pure function of tensors and of sizes.
struct Routine {
  /// Fills `results`, which start as zeros. Several threads may call it at once, and it may throw an `Error`.
  using Work =
      std::function<void(std::span<const Tensor> inputs, std::span<const int64_t> sizes, std::span<Tensor> results)>;

  std::string name;
  Work compute;
  /// If there is one: from the inputs, the results and the results' gradients, a gradient for each input.
  Work gradient;
  // As in `External`.
  std::string backend;
  std::vector<std::string> operations;
};

/// Appends a call of the routine, whose results have `types`. No input or result may be complex.
std::vector<Value> call_routine(Graph& graph, Routine routine, const std::vector<Value>& inputs, const Shape& sizes,
                                const std::vector<Type>& types);

}  // namespace tenon

// Measures the math functions against the C library's long double ones, in units in the last place (ULP).
#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace tenon::test {

/// A math function on one type, and the error that docs/numerics.md promises for it.
struct Accuracy {
  Function function;
  DType dtype;
  double bound;
};

/// Every function that has a formula, on f32 and f64.
const std::vector<Accuracy>& promised_accuracies();
/// A name such as "exp_f32".
std::string to_string(const Accuracy& accuracy);

/// The function of vectors whose length is a symbol.
Graph graph_of(const Accuracy& accuracy);

/// Operands in the function's domain: all special values, then `count` seeded ones of every magnitude.
std::vector<Tensor> sample_operands(const Accuracy& accuracy, int64_t count, uint64_t seed);

/// The largest error in a result.
struct WorstError {
  double ulps = 0;  ///< Infinite for a wrong NaN, infinity, or sign of zero.
  std::string place;
};

/// The largest error of `result`, which should be the function of `operands`.
WorstError worst_error(const Accuracy& accuracy, const std::vector<Tensor>& operands, const Tensor& result);

}  // namespace tenon::test

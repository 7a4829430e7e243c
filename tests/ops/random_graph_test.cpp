// The random graphs are valid, and their tolerances are tight enough to mean something.
#include "common/random_graph.h"

#include <gtest/gtest.h>

#include <cmath>

#include "common/expectation.h"
#include "common/random.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "reference/interpreter.h"

namespace tenon::test {
namespace {

/// Moves the largest finite element of an f32 tensor by a thousandth, if there is one of ordinary size.
bool spoil(Tensor& tensor) {
  int64_t largest = -1;
  double magnitude = 1e-3;
  for (int64_t position = 0; tensor.dtype() == DType::f32 && position < tensor.count(); ++position) {
    const double value = std::fabs(tensor.at(position).to_double());
    if (std::isfinite(value) && value > magnitude) std::tie(largest, magnitude) = std::pair(position, value);
  }
  if (largest < 0) return false;
  tensor = tensor.clone();
  tensor.set(largest, Scalar::of(DType::f32, tensor.at(largest).to_double() * 1.001));
  return true;
}

TEST(RandomGraphs, AreValidAndShowASmallError) {
  int spoilt = 0;
  int noticed = 0;
  for (const int64_t seed : seeds(200)) {
    SCOPED_TRACE(seed);
    const auto [graph, trials] = random_graph(seed);
    verify(graph);
    std::vector<Tensor> outputs = interpret(graph, trials[0].inputs);
    const Expectation expectation(graph, trials[0].inputs, trials[0].symbols);
    ASSERT_EQ(expectation.fault_in(outputs), "") << print(graph);
    if (!spoil(outputs.back())) continue;
    ++spoilt;
    noticed += !expectation.fault_in(outputs).empty();
  }
  EXPECT_GT(noticed, 0.9 * spoilt);
}

}  // namespace
}  // namespace tenon::test

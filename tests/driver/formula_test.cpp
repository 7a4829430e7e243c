// How formulas fuse, and strict reductions among other nodes. tests/python/test_expr.py holds their values to NumPy's.
#include "driver/formula.h"

#include <gtest/gtest.h>

#include "common/compare.h"
#include "common/random.h"
#include "ops/elementwise.h"
#include "ops/expr.h"
#include "ops/movement.h"
#include "ops/reduction.h"

namespace tenon {
namespace {

constexpr const char* kSoftmax = "exp(x - rowmax(x)) / rowsum(exp(x - rowmax(x)))";

size_t steps_of(const std::string& text) { return plan_model(formula_graph(text, 2), {}).regions.at(0).steps.size(); }

/// Whole numbers if `whole`, whose sums are exact in any order.
Tensor random_tensor(const Extents& extents, bool whole) {
  test::Random random(extents.back());
  Tensor tensor = Tensor::allocate(DType::f32, extents);
  for (int64_t position = 0; position < tensor.count(); ++position)
    tensor.set(position, Scalar::of(DType::f32, whole ? static_cast<double>(random.between(-4, 4)) : random.within(4)));
  return tensor;
}

/// Runs the graph of `build` for fixed and for free sizes, with guard pages, against the interpreter.
void expect_same_bits(Value (*build)(Value), bool whole = false) {
  for (const Extents& extents : {Extents{1, 1, 40}, {3, 7, 1}, {2, 16, 32}, {3, 7, 1029}}) {
    for (const bool fixed : {true, false}) {
      Graph graph;
      const Shape free = {Size::symbol("batch"), Size::symbol("rows"), Size::symbol("width")};
      graph.add_output("y", build(input(graph, "x", {DType::f32, fixed ? shape_of(extents) : free})).id);
      const std::vector<NamedTensor> feeds = {{"x", random_tensor(extents, whole)}};
      const Model model(graph, {.threads = 2, .verify_passes = true, .guard_buffers = true});
      const Model reference(graph, {.backend = "reference"});
      EXPECT_EQ(test::bit_difference(model.run(feeds)[0], reference.run(feeds)[0]), "")
          << describe(DType::f32, extents) << (fixed ? " fixed" : " free");
    }
  }
}

TEST(Formula, IsOneKernel) {
  EXPECT_EQ(steps_of("2"), 1);
  EXPECT_EQ(steps_of("x * sigmoid(1.702 * a) / sqrt(rowmean(x^2) + 1e-6)"), 1);
  EXPECT_EQ(steps_of(kSoftmax), 1);
  EXPECT_EQ(steps_of("(x - rowmean(x)) / sqrt(rowmean((x - rowmean(x))^2) + 1e-5) * rowsum(rowmax(a)) + rowsum(1)"), 1);
  std::string flat = "x";
  for (int term = 0; term < 1000; ++term) flat += " + a * " + std::to_string(term);
  EXPECT_EQ(steps_of(flat), 1);
  std::string nested = "x";
  for (int depth = 0; depth < 32; ++depth) nested = "a + rowsum(x * (" + nested + "))";
  EXPECT_EQ(steps_of(nested), 1);
}

TEST(Formula, IsSplitWhereOneKernelWouldCompileSlowly) {
  std::string costly = "x";
  for (int term = 0; term < 400; ++term) costly += " + exp(a * " + std::to_string(term) + ")";
  EXPECT_GT(steps_of(costly), 3);
  EXPECT_LT(steps_of(costly), 20);
}

TEST(Formula, StaysInsideItsBuffers) {
  expect_same_bits([](Value x) { return expr(kSoftmax, {x}); });
}

TEST(Formula, ReadsThroughViews) {
  expect_same_bits([](Value x) { return expr("x - rowmean(x * a)", {transpose(x), transpose(flip(x, 1))}); });
}

TEST(Formula, SharesAKernelWithOtherReductions) {
  const auto build = [](Value x) {
    const Value shifted = expr("x - rowmax(x) + rowsum(a)", {x + sum(x, {.keep = true}), x});
    return sum(shifted * x, {.keep = true});
  };
  expect_same_bits(build, /*whole=*/true);
}

}  // namespace
}  // namespace tenon

// Products of matrices, at the sizes and values where their tiles change.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "driver/compiled.h"
#include "ops/elementwise.h"
#include "ops/linear.h"
#include "ops/neural.h"
#include "reference/interpreter.h"

namespace tenon::test {
namespace {

/// Whole numbers so small that every order of adding their products gives the same sum.
Tensor whole_numbers(std::mt19937& random, const Extents& extents) {
  Tensor tensor = Tensor::allocate(DType::f32, extents);
  for (int64_t position = 0; position < tensor.count(); ++position)
    tensor.set(position, Scalar::of(DType::f32, static_cast<double>(random() % 9) - 4));
  return tensor;
}

bool have_same_bits(const Tensor& first, const Tensor& second) {
  return first.extents() == second.extents() && std::equal(first.data(), first.data() + first.bytes(), second.data());
}

TEST(Product, ShallowAndNarrowOnesAreExactThroughTheirEpilogue) {
  std::mt19937 random;
  const std::pair<int64_t, int64_t> depths_and_columns[] = {{1, 3},     {24, 8},    {32, 21}, {16, 96},
                                                            {128, 300}, {129, 300}, {576, 3}};
  for (const auto& [depth, columns] : depths_and_columns) {
    Graph graph;
    const Value x = input(graph, "x", {DType::f32, {Size::symbol("n"), depth}});
    const Value residual = input(graph, "residual", {DType::f32, {Size::symbol("n"), columns}});
    const Value product = matmul(x, constant(graph, whole_numbers(random, {depth, columns})));
    graph.add_output("y", (product + constant(graph, whole_numbers(random, {columns})) + residual).id);
    for (const std::string& target : runnable_targets()) {
      const Model model(graph, checked_options(target));
      for (const int64_t rows : {0, 1, 5, 6, 7, 49, 211}) {
        const std::vector<Tensor> inputs = {whole_numbers(random, {rows, depth}),
                                            whole_numbers(random, {rows, columns})};
        EXPECT_TRUE(have_same_bits(run_in_order(model, inputs)[0], interpret(graph, inputs)[0]))
            << rows << " x " << depth << " x " << columns << " on " << target;
      }
    }
  }
}

/// A matrix of ones, but for `pair` from `step` on along `axis`, in one line across it.
Tensor with_pair(DType dtype, const Extents& extents, int axis, int64_t line, int64_t step, std::pair<int, int> pair) {
  Tensor tensor = Tensor::allocate(dtype, extents);
  for (int64_t position = 0; position < tensor.count(); ++position) tensor.set(position, Scalar::of(dtype, 1));
  const int64_t first = axis == 1 ? line * extents[1] + step : step * extents[1] + line;
  tensor.set(first, Scalar::of(dtype, pair.first));
  tensor.set(first + (axis == 1 ? 1 : extents[1]), Scalar::of(dtype, pair.second));
  return tensor;
}

TEST(Product, BytesAreExactOnBothSidesOfWhatCouldSaturate) {
  std::mt19937 random;
  const std::pair<int, int> unsigned_pairs[] = {{128, 127}, {129, 128}, {255, 0}, {255, 255}};
  const std::pair<int, int> signed_pairs[] = {{64, 63},    {65, 64},   {-64, -64},  {-65, -64},
                                              {127, -128}, {127, 127}, {-128, -128}};
  constexpr int64_t kColumns = 70;
  for (const int64_t depth : {38, 3100}) {
    Graph graph;
    const Value left = input(graph, "left", {DType::u8, {Size::symbol("n"), depth}});
    graph.add_output("y", widening_contract(left, input(graph, "right", {DType::i8, {depth, kColumns}})).id);
    for (const std::string& target : runnable_targets()) {
      const Model model(graph, checked_options(target));
      for (const std::pair<int, int>& bytes : unsigned_pairs) {
        for (const std::pair<int, int>& weights : signed_pairs) {
          const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
          const int64_t rows = 1 + below(11);
          const int64_t step = depth - 2 - 2 * below(19);
          const std::vector<Tensor> inputs = {
              with_pair(DType::u8, {rows, depth}, 1, below(rows), step, bytes),
              with_pair(DType::i8, {depth, kColumns}, 0, below(kColumns), step, weights)};
          EXPECT_TRUE(have_same_bits(run_in_order(model, inputs)[0], interpret(graph, inputs)[0]))
              << bytes.first << " by " << weights.first << " at step " << step << " of " << depth << " on " << target;
        }
      }
    }
  }
}

TEST(Product, FusingANormChangesNoBit) {
  std::mt19937 random;
  for (const auto& [depth, columns] : {std::pair<int64_t, int64_t>{512, 20}, {96, 96}, {800, 128}}) {
    Graph graph;
    const Value normed = rms_norm(input(graph, "x", {DType::f32, {Size::symbol("n"), depth}}), 1e-5);
    graph.add_output("y", matmul(normed, constant(graph, whole_numbers(random, {depth, columns}))).id);
    const Model apart(graph, {.disabled_passes = {"fuse-norms"}});
    for (const std::string& target : runnable_targets()) {
      const Model fused(graph, checked_options(target));
      EXPECT_EQ(fused.plan().regions.at(0).steps.size(), 1);
      for (const int64_t rows : {1, 2, 13}) {
        const std::vector<Tensor> x = {whole_numbers(random, {rows, depth})};
        EXPECT_TRUE(have_same_bits(run_in_order(fused, x)[0], run_in_order(apart, x)[0]))
            << rows << " x " << depth << " x " << columns << " on " << target;
      }
    }
  }
}

}  // namespace
}  // namespace tenon::test

#include "ops/known.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "reference/interpreter.h"
#include "support/error.h"

namespace tenon {
namespace {

class KnownTest : public testing::Test {
 protected:
  Value integers(const Extents& values) { return sizes_value(graph, shape_of(values)); }

  Graph graph;
  Known known{graph};
  const Size n = Size::symbol("n");
  const Size m = Size::symbol("m");
};

TEST_F(KnownTest, FollowsAShapeThroughGathersComparisonsAndProducts) {
  const Value shape = sizes_value(graph, {n, -1, m});
  EXPECT_EQ(known.sizes(where(is_equal(shape, -1), 1, shape)), (Shape{n, 1, m}));
  EXPECT_EQ(known.sizes(take(shape, integers({-1, 0}), 0)), (Shape{m, n}));
  EXPECT_EQ(known.sizes(reduce(Function::multiply, shape, {})), (Shape{-n * m}));
  EXPECT_EQ(known.sizes(scan(Function::add, flip(shape, 0), 0)), (Shape{m, m - 1, m + n - 1}));
  EXPECT_EQ(known.sizes(pad(shape, {1}, {-2}, Scalar::of(DType::i64, 7))), (Shape{7, n}));
  EXPECT_TRUE(graph.requirements().empty());
}

TEST_F(KnownTest, KnowsPartOfATensorThatItDoesNotKnowWhole) {
  const Value mixed = concat({input(graph, "x", {DType::i64, {2}}), sizes_value(graph, {n})}, 0);
  EXPECT_EQ(known.sizes(mixed), std::nullopt);
  EXPECT_EQ(known.sizes(slice(mixed, 0, {2, 1})), (Shape{n}));
  EXPECT_EQ(known.sizes(slice(iota(graph, {n}, 0) + size_value(graph, m), 0, {n - 1, 1})), (Shape{n + m - 1}));
}

TEST_F(KnownTest, LeavesErrorsToTheRun) {
  EXPECT_EQ(known.sizes(take(integers({1, 2}), integers({2}), 0)), std::nullopt);
  EXPECT_EQ(known.sizes(integers({1}) / integers({0})), std::nullopt);
}

TEST_F(KnownTest, FollowsFloatsOnlyWhereTheyAreExact) {
  const Value real = cast(size_value(graph, n), DType::f32);
  EXPECT_EQ(known.sizes(real * 0.5), std::nullopt);
  EXPECT_EQ(known.sizes(floor(real * 0.1)), std::nullopt);
  EXPECT_EQ(known.sizes(floor(real / 3 * 3)), std::nullopt);
  const Value third = cast(ceil(real / 3), DType::i64);
  EXPECT_EQ(known.settle(third), third);
  EXPECT_TRUE(graph.requirements().empty());
  EXPECT_EQ(known.sizes(third), (Shape{ceil_div(n, 3)}));
  EXPECT_FALSE(graph.requirements().empty());
}

TEST_F(KnownTest, SettlesIntoLeaves) {
  EXPECT_EQ(known.settle(integers({1, 2}) + 1).node().op, Op::constant);
  EXPECT_EQ(known.settle(sqrt(cast(integers({16}), DType::f32))).node().scalar, Scalar::of(DType::f32, 4));
  EXPECT_EQ(known.settle(size_value(graph, n) * 2).node().sizes, (Shape{2 * n}));
}

TEST_F(KnownTest, PinsOnlyTheDefaultsThatItReads) {
  const Tensor three = Tensor::filled(Scalar::of(DType::i64, 3));
  const Value read{&graph, graph.add_input("read", {DType::i64, {}}, three)};
  graph.add_input("unread", {DType::i64, {}}, three);
  EXPECT_EQ(known.sizes(read), std::nullopt);
  EXPECT_FALSE(graph.inputs()[0].pinned);
  EXPECT_EQ(Known(graph, Known::Defaults::pin).sizes(read + 1), (Shape{4}));
  EXPECT_TRUE(graph.inputs()[0].pinned);
  EXPECT_FALSE(graph.inputs()[1].pinned);
}

TEST_F(KnownTest, EvaluatesALongChainOfSharedValuesOnce) {
  Value x = size_value(graph, n);
  for (int step = 0; step < 50'000; ++step) x = x + x - x;
  EXPECT_EQ(known.sizes(x), (Shape{n}));
}

Value random_formula(Graph& graph, std::mt19937& random) {
  std::vector<Value> values = {size_value(graph, Size::symbol("n")), size_value(graph, Size::symbol("m"))};
  const auto any = [&] { return values[values.size() - 1 - random() % std::min<size_t>(values.size(), 3)]; };
  for (int step = 0; step < 4; ++step) {
    const Value a = any();
    const Value b = random() % 2 == 0 ? any() : size_value(graph, static_cast<int>(random() % 11) - 4);
    const Value ratio = cast(a, DType::f32) * 1.5 / cast(b, DType::f32);
    const Value choices[] = {a + b,
                             a - b,
                             a * b,
                             a / b,
                             remainder(a, b),
                             minimum(abs(a), b),
                             where((a < b) ^ is_equal(a, 3), a, -b),
                             where((a >= b) | ~cast(b, DType::boolean), b, 2),
                             cast(ratio, DType::i64),
                             cast(ceil(ratio), DType::i64)};
    values.push_back(choices[random() % std::size(choices)]);
  }
  return values.back();
}

Tensor value_of(Value x, const SymbolValues& symbols) {
  std::vector<Tensor> operands;
  for (size_t position = 0; position < x.node().operands.size(); ++position) {
    operands.push_back(value_of(x.operand(position), symbols));
  }
  return interpret_node(x.node(), operands, symbols);
}

TEST(Known, FormulasAgreeWithTheInterpreterWhereTheirRequirementsHold) {
  std::mt19937 random(1);
  int compared = 0;
  for (int trial = 0; trial < 300; ++trial) {
    Graph graph;
    const Value x = random_formula(graph, random);
    const std::optional<Shape> formula = Known(graph).sizes(x);
    for (int sample = 0; formula && sample < 6; ++sample) {
      const SymbolValues symbols = {{"n", random() % 12}, {"m", random() % 40}};
      const auto satisfied = [&](const Requirement& requirement) {
        return holds({substitute(requirement.left, symbols), requirement.relation,
                      substitute(requirement.right, symbols)}) == Truth::yes;
      };
      if (!std::ranges::all_of(graph.requirements(), satisfied)) continue;
      int64_t expected = 0;
      try {
        expected = value_of(x, symbols).at(0).to_integer();
      } catch (const Error&) {
        continue;  // A division by zero, in an operand that the formula does not select.
      }
      EXPECT_EQ(evaluate(*formula, symbols)[0], expected) << to_string(*formula);
      ++compared;
    }
  }
  EXPECT_GT(compared, 800);
}

}  // namespace
}  // namespace tenon

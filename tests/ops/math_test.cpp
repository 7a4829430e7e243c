// The math functions' formulas, through the interpreter.
#include "ops/math.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "common/accuracy.h"
#include "ir/verify.h"
#include "ops/arithmetic.h"
#include "reference/interpreter.h"

namespace tenon::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double value_of(Function function, DType dtype, double x, double y = 0) {
  const Scalar operands[] = {Scalar::of(dtype, x), Scalar::of(dtype, y)};
  return compute(function, dtype, std::span(operands).first(traits(function).arity)).to_double();
}

class Formula : public testing::TestWithParam<Accuracy> {};

TEST_P(Formula, HoldsOnlyBasicScalarMapsAndIsPricedByThem) {
  const Graph& formula = formula_of(GetParam().function, GetParam().dtype);
  verify(formula);
  int cost = 0;
  for (int32_t index = 0; index < formula.size(); ++index) {
    const Node& node = formula[{index}];
    EXPECT_EQ(node.type.rank(), 0);
    if (node.op == Op::input || node.op == Op::fill) continue;
    ASSERT_TRUE(node.op == Op::map && !has_formula(node.function)) << name_of(node);
    cost += traits(node.function).cost * (node.type.dtype == DType::f64 ? 2 : 1);
  }
  if (GetParam().dtype == DType::f32) EXPECT_NEAR(traits(GetParam().function).cost, cost, 0.3 * cost);
}

TEST_P(Formula, KeepsItsBound) {
  const std::vector<Tensor> operands = sample_operands(GetParam(), 200000, 1);
  const WorstError worst = worst_error(GetParam(), operands, interpret(graph_of(GetParam()), operands)[0]);
  EXPECT_LE(worst.ulps, GetParam().bound) << worst.place;
}

INSTANTIATE_TEST_SUITE_P(, Formula, testing::ValuesIn(promised_accuracies()),
                         [](const auto& info) { return to_string(info.param); });

class ExactValues : public testing::TestWithParam<DType> {
 protected:
  static double at(Function function, double x, double y = 0) { return value_of(function, GetParam(), x, y); }
  static bool is_single() { return GetParam() == DType::f32; }
};

TEST_P(ExactValues, AtZero) {
  for (const Function function : {Function::exp, Function::softmax_exp, Function::cos}) EXPECT_EQ(at(function, 0), 1);
  EXPECT_EQ(at(Function::sigmoid, 0), 0.5);
}

TEST_P(ExactValues, WhenSaturated) {
  for (const double x : {40.0, 1e4, 1e30, kInfinity}) {
    for (const Function function : {Function::tanh, Function::erf}) {
      EXPECT_EQ(at(function, x), 1);
      EXPECT_EQ(at(function, -x), -1);
    }
    EXPECT_EQ(at(Function::sigmoid, x), 1);
    EXPECT_EQ(at(Function::softmax_exp, -20 * x), 0);
  }
}

TEST_P(ExactValues, LogOfEveryPowerOfTwoIsTheNearest) {
  for (int n = is_single() ? -149 : -1074; n < (is_single() ? 128 : 1024); ++n) {
    const long double wanted = std::log(std::ldexp(1.0L, n));
    EXPECT_EQ(at(Function::log, std::ldexp(1.0, n)),
              is_single() ? static_cast<float>(wanted) : static_cast<double>(wanted))
        << n;
  }
}

TEST_P(ExactValues, PowersThatTheTypeHolds) {
  for (int base = -30; base <= 30; ++base) {
    double power = 1;
    for (int n = 0; n < 60; ++n) {
      if (std::fabs(power) >= (is_single() ? 0x1p24 : 0x1p53)) break;
      EXPECT_EQ(at(Function::pow, base, n), power) << base << "^" << n;
      power *= base;
    }
    EXPECT_EQ(at(Function::pow, base * base, 0.5), std::abs(base));
    EXPECT_EQ(at(Function::pow, 2, 4 * base), std::ldexp(1, 4 * base));
  }
}

INSTANTIATE_TEST_SUITE_P(, ExactValues, testing::Values(DType::f32, DType::f64),
                         [](const auto& info) { return std::string(name_of(info.param)); });

TEST(SoftmaxExp, MakesNoSubnormalOnTheWay) {
  Graph graph = formula_of(Function::softmax_exp, DType::f32);
  for (int32_t index = 0; index < graph.size(); ++index) {
    if (graph[{index}].type.dtype == DType::f32) graph.add_output("", {index});
  }
  for (int step = 0; step < 2000; ++step) {
    const Tensor x = Tensor::filled(Scalar::of(DType::f32, -86 - step * 0.01));
    for (const Tensor& value : interpret(graph, {&x, 1})) {
      ASSERT_NE(std::fpclassify(static_cast<float>(value.at(0).to_double())), FP_SUBNORMAL) << step;
    }
  }
}

TEST(Waves, OfAnF64PastTheirRangeAreNaN) {
  EXPECT_TRUE(std::isnan(value_of(Function::sin, DType::f64, 0x1p49)));
  EXPECT_TRUE(std::isnan(value_of(Function::cos, DType::f64, -1e300)));
}

}  // namespace
}  // namespace tenon::test

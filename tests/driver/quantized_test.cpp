// Products with quantised matrices, and lookups in them.
#include "ops/quantized.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "driver/compiled.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/movement.h"
#include "ops/neural.h"
#include "reference/interpreter.h"
#include "support/error.h"

namespace tenon::test {
namespace {

struct Format {
  int bits;
  int zero;
  std::vector<std::pair<DType, int64_t>> scale;  ///< A type and a block for each factor.
  std::vector<std::pair<DType, int64_t>> least;
};

const Format kFormats[] = {
    {8, 128, {{DType::f16, 32}}},
    {4, 8, {{DType::f16, 32}}},
    {5, 16, {{DType::bf16, 64}}},
    {4, 0, {{DType::f16, 64}, {DType::u8, 32}}, {{DType::f16, 64}, {DType::u8, 32}}},
    {6, 32, {{DType::f16, 192}, {DType::i8, 16}}},
    {2, 1, {{DType::f32, 192}}},
    {7, 3, {{DType::f32, 32}}, {{DType::f32, 16}}},
};
constexpr int64_t kDepth = 192;

class Products : public testing::TestWithParam<Format> {
 protected:
  /// A third of the values are at each end of their range, where sums in 16 bits would overflow.
  Tensor random_tensor(DType dtype, const Extents& extents, double low, double high) {
    Tensor tensor = Tensor::allocate(dtype, extents);
    for (int64_t position = 0; position < tensor.count(); ++position) {
      const double share =
          position < kDepth ? 1 : std::clamp(static_cast<double>(random_() % 3000) / 1000 - 1, 0.0, 1.0);
      tensor.set(position, Scalar::of(dtype, low + (high - low) * share));
    }
    return tensor;
  }

  Value matrix(int64_t rows, const Format& format = GetParam()) {
    const auto factors = [&](const std::vector<std::pair<DType, int64_t>>& kinds) {
      std::vector<Value> values;
      for (const auto& [dtype, block] : kinds)
        values.push_back(constant(graph_, random_tensor(dtype, {rows, kDepth / block}, is_float(dtype) ? 0.001 : -3,
                                                        is_float(dtype) ? 0.01 : 5)));
      return values;
    };
    const Value codes = constant(graph_, random_tensor(DType::u8, {rows, kDepth}, 0, (1 << format.bits) - 1));
    return dequantize({codes, format.bits, format.zero, factors(format.scale), factors(format.least)});
  }

  Value rows() { return input(graph_, "x", {DType::f32, {Size::symbol("n"), kDepth}}); }

  static double error_of(const Tensor& got, const Tensor& wanted) {
    double error = got.extents() == wanted.extents() ? 0 : INFINITY;
    double largest = 0;
    for (int64_t position = 0; position < wanted.count() && std::isfinite(error); ++position) {
      largest = std::max(largest, std::abs(wanted.at(position).to_double()));
      error = std::max(std::abs(got.at(position).to_double() - wanted.at(position).to_double()), error);
    }
    return error / largest;
  }

  static std::vector<std::byte> bytes_in(const Tensor& tensor, int64_t count) {
    return {tensor.data(), tensor.data() + count};
  }

  static std::vector<std::string> generators_of(const Model& model) {
    std::vector<std::string> names;
    for (const StepSummary& step : model.plan().regions.at(0).steps) names.push_back(step.generator);
    return names;
  }

  Graph graph_;
  std::mt19937 random_;
};

TEST_P(Products, HaveTheSameBitsEverywhereAndAreNearTheExactProduct) {
  const Value x = rows();
  graph_.add_output("y", (matmul(x, transpose(matrix(67))) + 1).id);
  const std::vector<Tensor> many = {random_tensor(DType::f32, {139, kDepth}, -2, 2)};
  const Tensor rounded = run_in_order(Model(graph_, {.backend = "reference"}), many)[0];
  EXPECT_LT(error_of(rounded, interpret(graph_, many)[0]), 1e-2);
  const Tensor first = run_in_order(Model(graph_, checked_options("native", 1)), many)[0];
  EXPECT_LT(error_of(first, rounded), 1e-5);
  for (const std::string& target : runnable_targets()) {
    const Model model(graph_, checked_options(target, 3));
    for (const int64_t count : {139, 7, 2, 1, 0}) {
      const Tensor got = run_in_order(model, {many[0].part(0, DType::f32, {count, kDepth})})[0];
      EXPECT_EQ(bytes_in(got, got.bytes()), bytes_in(first, count * 67 * 4)) << count << " rows on " << target;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, Products, testing::ValuesIn(kFormats));

TEST_F(Products, ANormAndBothHalvesOfAGateAreOneKernel) {
  const Value normed = rms_norm(rows(), 1e-5) * constant(graph_, random_tensor(DType::f32, {kDepth}, 0.5, 2));
  const Value gate = matmul(normed, transpose(matrix(96, kFormats[1])));
  graph_.add_output("y", (gate * sigmoid(gate) * matmul(normed, transpose(matrix(96, kFormats[4])))).id);
  const Model model(graph_, checked_options());
  EXPECT_EQ(generators_of(model), std::vector<std::string>{"quantized"});
  for (const int64_t count : {1, 9}) {
    const std::vector<Tensor> x = {random_tensor(DType::f32, {count, kDepth}, -2, 2)};
    EXPECT_LT(error_of(run_in_order(model, x)[0], interpret(graph_, x)[0]), 2e-2);
  }
}

TEST_F(Products, SiblingsOfOneFormatRunAsOne) {
  const Value x = rows();
  std::vector<Value> parts;
  for (const int64_t width : {35, 64, 19}) parts.push_back(matmul(x, transpose(matrix(width, kFormats[3]))));
  graph_.add_output("y", concat(parts, -1).id);
  const Model model(graph_, checked_options());
  EXPECT_EQ(generators_of(model), (std::vector<std::string>{"quantized", "loops"}));
  const std::vector<Tensor> given = {random_tensor(DType::f32, {5, kDepth}, -2, 2)};
  EXPECT_LT(error_of(run_in_order(model, given)[0], interpret(graph_, given)[0]), 1e-2);
}

TEST_F(Products, ATiedTableIsHeldOnceInItsOwnBits) {
  const Value ids = input(graph_, "ids", {DType::i64, {Size::symbol("n")}});
  const Value table = matrix(1000, kFormats[4]);
  const Value looked_up = take(table, ids, 0);
  graph_.add_output("rows", looked_up.id);
  graph_.add_output("y", matmul(looked_up, transpose(table)).id);
  const Model model(graph_, checked_options());
  EXPECT_NEAR(model.plan().weight_bytes, 1024 * (kDepth * 6.0 / 8 + 2 + kDepth / 16.0), 256);
  EXPECT_LT(estimate(model.plan().arena_bytes, 1), 4096);
  const std::vector<Tensor> given = {Tensor::of<int64_t>(DType::i64, {4}, {0, 999, -3, 33})};
  EXPECT_EQ(error_of(run_in_order(model, given)[0], interpret(graph_, given)[0]), 0);
  EXPECT_THROW(run_in_order(model, {Tensor::of<int64_t>(DType::i64, {1}, {1000})}), Error);
}

}  // namespace
}  // namespace tenon::test

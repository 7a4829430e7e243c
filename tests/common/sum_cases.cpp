// Reductions, scans, matrix products, and the layers that are made of them.
#include <cmath>
#include <limits>

#include "common/compare.h"
#include "common/operator_cases.h"
#include "ops/elementwise.h"
#include "ops/linear.h"
#include "ops/movement.h"
#include "ops/neural.h"
#include "ops/reduction.h"
#include "ops/sorting.h"

namespace tenon::test {
namespace {

using enum DType;
using Numbers = std::vector<long double>;

constexpr long double kInf = std::numeric_limits<long double>::infinity();
constexpr long double kNaN = std::numeric_limits<long double>::quiet_NaN();

std::string named(std::string_view stem, DType dtype) { return std::string(stem) + "_" + std::string(name_of(dtype)); }

auto reducing(Function function, const Along& along = {}) {
  return [=](Values x) { return reduce(function, x[0], along); };
}

auto scanning(Function function, int64_t axis) {
  return [=](Values x) { return scan(function, x[0], axis); };
}

Value product_of(Values x) { return matmul(x[0], x[1]); }

void add_for_type(OperatorCases& cases, DType dtype) {
  const Tensor x = tensor(dtype, {2, 3}, {3, 1, 4, 2, 5, 2});
  cases.push_back({named("sum", dtype), reducing(Function::add), {x}, list(dtype, {8, 9})});
  cases.push_back({named("product", dtype), reducing(Function::multiply, {{0}}), {x}, list(dtype, {6, 5, 8})});
  cases.push_back({named("greatest", dtype), reducing(Function::max, {{0, 1}}), {x}, tensor(dtype, {}, {5})});
  cases.push_back({named("least", dtype), reducing(Function::min, {{1}, true}), {x}, tensor(dtype, {2, 1}, {1, 2})});
  cases.push_back(
      {named("scan_add", dtype), scanning(Function::add, 1), {x}, tensor(dtype, {2, 3}, {3, 4, 8, 2, 7, 9})});
  cases.push_back({named("matmul", dtype),
                   product_of,
                   {x, tensor(dtype, {3, 2}, {1, 2, 0, 3, 4, 1})},
                   tensor(dtype, {2, 2}, {19, 13, 10, 21})});
}

void add_sorts(OperatorCases& cases) {
  const auto sorting = [](const Ordering& ordering) { return [=](Values x) { return argsort(x[0], ordering); }; };
  for (const DType dtype : all_dtypes()) {
    if (dtype == boolean) continue;
    const Tensor x = tensor(dtype, {2, 3}, {3, 1, 4, 2, 5, 2});
    cases.push_back({named("argsort", dtype), sorting({}), {x}, tensor(i64, {2, 3}, {1, 0, 2, 0, 2, 1})});
    cases.push_back({named("top_two", dtype), sorting({1, true, 2}), {x}, tensor(i64, {2, 2}, {2, 0, 1, 0})});
  }
  const Tensor odd = list(f32, {kNaN, 0, kInf, -0.0, -kNaN, -kInf, -1, -2});
  cases.push_back({"argsort_odd_floats", sorting({}), {odd}, list(i64, {5, 7, 6, 1, 3, 2, 0, 4})});
  cases.push_back({"argsort_odd_floats_down", sorting({0, true}), {odd}, list(i64, {0, 4, 2, 1, 3, 6, 7, 5})});
  cases.push_back({"argsort_bool", sorting({0, true}), {list(boolean, {0, 1, 0, 1})}, list(i64, {1, 3, 0, 2})});
  cases.push_back({"argsort_unsigned", sorting({}), {list(u8, {255, 1, 128})}, list(i64, {1, 2, 0})});
  cases.push_back({"argsort_signed", sorting({}), {list(i8, {127, -128, 0})}, list(i64, {1, 2, 0})});
  cases.push_back({"argsort_nothing", sorting({}), {counting({2, 0})}, tensor(i64, {2, 0}, {})});
  const auto first_plus = [](Values x) { return argsort(x[0], {.count = min(x[0].size(0), 1)}) + reshape(x[1], {1}); };
  cases.push_back({"at_most_one_broadcast_with_one", first_plus, {list(f32, {}), list(i64, {5})}, list(i64, {})});
  cases.push_back({"top_of_columns", sorting({0, true, 1}), {counting({3, 2})}, tensor(i64, {1, 2}, {2, 2})});
  cases.push_back({"top_of_rising", sorting({0, true, 3}), {counting({1000})}, list(i64, {999, 998, 997})});
}

void add_reductions(OperatorCases& cases) {
  const Tensor empty = counting({2, 0});
  cases.push_back({"sum_of_nothing", reducing(Function::add), {empty}, list(f32, {0, 0})});
  cases.push_back({"product_of_nothing", reducing(Function::multiply), {empty}, list(f32, {1, 1})});
  cases.push_back({"greatest_of_nothing", reducing(Function::max), {empty}, list(f32, {-kInf, -kInf})});
  cases.push_back({"least_of_nothing", reducing(Function::min), {list(i8, {})}, tensor(i8, {}, {127})});
  cases.push_back({"sum_that_wraps", reducing(Function::add), {list(i8, {100, 100})}, tensor(i8, {}, {-56})});
  cases.push_back({"sum_of_halves", reducing(Function::add), {list(f16, {2048, 1, 1})}, tensor(f16, {}, {2050})});
  cases.push_back({"sum_long", reducing(Function::add), {counting({5000})}, tensor(f32, {}, {12497500})});
  cases.push_back({"greatest_negative", reducing(Function::max), {list(i32, {-5, -2, -9})}, tensor(i32, {}, {-2})});
  cases.push_back({"greatest_unsigned", reducing(Function::max), {list(u8, {5, 200})}, tensor(u8, {}, {200})});
  const Tensor with_nan = tensor(f32, {2, 3}, {kNaN, 1, 2, 3, 4, kNaN});
  cases.push_back({"greatest_nan", reducing(Function::max), {with_nan}, list(f32, {kNaN, kNaN})});
  cases.push_back({"least_nan", reducing(Function::min, {{0}}), {with_nan}, list(f32, {kNaN, 1, kNaN})});
  const Tensor truths = tensor(boolean, {3, 2}, {0, 0, 0, 1, 1, 1});
  cases.push_back({"any", reducing(Function::max), {truths}, list(boolean, {0, 1, 1})});
  cases.push_back({"all", reducing(Function::min), {truths}, list(boolean, {0, 0, 1})});
  cases.push_back(
      {"mean", [](Values x) { return mean(x[0], {{0, 2}}); }, {counting({2, 2, 2})}, list(f32, {2.5, 4.5})});
  const auto in_order = [](Values x) {
    x[0].graph->current_strict = true;
    return sum(x[0], {});
  };
  Numbers absorbed(40, 1);
  absorbed[0] = 0x1p24;
  cases.push_back({"sum_strict", in_order, {list(f32, absorbed)}, tensor(f32, {}, {0x1p24})});
}

void add_orders(OperatorCases& cases) {
  const auto finding = [](Extreme extreme) { return [=](Values x) { return arg_extreme(x[0], extreme); }; };
  const Tensor ties = tensor(f32, {2, 4}, {1, 7, 7, 1, 0, 9, kNaN, 2});
  cases.push_back({"arg_max", finding({}), {ties}, list(i64, {1, 2})});
  cases.push_back({"arg_min_last", finding({.function = Function::min, .last = true}), {ties}, list(i64, {3, 2})});
  cases.push_back({"scan_multiply", scanning(Function::multiply, 0), {list(i32, {2, -3, 4})}, list(i32, {2, -6, -24})});
  cases.push_back(
      {"scan_max", scanning(Function::max, 1), {ties}, tensor(f32, {2, 4}, {1, 7, 7, 7, 0, 9, kNaN, kNaN})});
  cases.push_back({"scan_min", scanning(Function::min, 0), {ties}, tensor(f32, {2, 4}, {1, 7, 7, 1, 0, 7, kNaN, 1})});
  cases.push_back({"scan_of_nothing", scanning(Function::add, 1), {counting({2, 0})}, counting({2, 0})});
}

void add_products(OperatorCases& cases) {
  cases.push_back({"matmul_vectors", product_of, {counting({3}), counting({3})}, tensor(f32, {}, {5})});
  cases.push_back({"matmul_row", product_of, {counting({2}), counting({2, 3})}, list(f32, {3, 4, 5})});
  cases.push_back({"matmul_column", product_of, {counting({2, 3}), counting({3})}, list(f32, {5, 14})});
  cases.push_back({"matmul_batches_broadcast",
                   product_of,
                   {counting({2, 1, 1, 2}), counting({2, 2, 1})},
                   tensor(f32, {2, 2, 1, 1}, {1, 3, 3, 13})});
  cases.push_back({"matmul_no_depth", product_of, {counting({1, 0}), counting({0, 2})}, tensor(f32, {1, 2}, {0, 0})});
  cases.push_back({"matmul_no_rows", product_of, {counting({0, 2}), counting({2, 3})}, counting({0, 3})});
  cases.push_back({"matmul_infinity",
                   product_of,
                   {tensor(f32, {2, 2}, {kInf, 1, 2, 3}), tensor(f32, {2, 2}, {0, 1, 1, 1})},
                   tensor(f32, {2, 2}, {kNaN, kInf, 3, 5})});
  // Only constants are packed by a call.
  cases.push_back({.name = "packed_contract",
                   .operation = [](Values x) { return packed_contract(x[0], pack(x[1]), x[1].size(1)); },
                   .operands = {tensor(f32, {1, 2}, {1, 0}), counting({2, 19})},
                   .result = counting({1, 19}),
                   .first_form = Form::weights});
}

void add_convolutions(OperatorCases& cases) {
  const auto convolving = [](const Convolution& how) { return [=](Values x) { return conv(x[0], x[1], how); }; };
  cases.push_back({"conv_strided_dilated_padded",
                   convolving({{2}, {2}, {1}, {1}}),
                   {counting({1, 1, 5}), tensor(f32, {1, 1, 2}, {10, 1})},
                   tensor(f32, {1, 1, 3}, {1, 13, 30})});
  cases.push_back({"conv_image",
                   convolving({{1, 1}, {1, 1}, {0, 0}, {0, 0}}),
                   {counting({1, 1, 3, 3}), tensor(f32, {2, 1, 2, 2}, {1, 1, 1, 1, 0, 1, 0, 0})},
                   tensor(f32, {1, 2, 2, 2}, {8, 12, 20, 24, 1, 2, 4, 5})});
  cases.push_back({"conv_groups",
                   convolving({{1}, {1}, {0}, {0}, 2}),
                   {counting({1, 4, 2}), tensor(f32, {2, 2, 1}, {1, 10, 100, 1})},
                   tensor(f32, {1, 2, 2}, {20, 31, 406, 507})});
}

void add_layers(OperatorCases& cases, DType dtype, double tolerance) {
  const auto add = [&](std::string_view name, Value (*layer)(Value), const Tensor& x, const Numbers& result) {
    cases.push_back({named(name, dtype),
                     [=](Values in) { return layer(in[0]); },
                     {x},
                     tensor(dtype, x.extents(), result),
                     tolerance});
  };
  const Tensor signs = list(dtype, {-1, 0, 2, kNaN});
  add("relu", relu, signs, {0, 0, 2, kNaN});
  add("gelu", gelu, signs, {-0.158655253931457051, 0, 1.954499736103641586, kNaN});
  add("gelu_tanh", gelu_tanh, signs, {-0.158808009391723295, 0, 1.954597694087775019, kNaN});
  add("silu", silu, signs, {-0.268941421369995121, 0, 1.761594155955764888, kNaN});
  const Tensor scores = tensor(dtype, {4, 2}, {1000, 1000, 0, 1, 5, -kInf, -kInf, -kInf});
  add("softmax", [](Value x) { return softmax(x, -1); }, scores,
      {0.5, 0.5, 0.268941421369995121, 0.731058578630004879, 1, 0, kNaN, kNaN});
  add("softmax_of_columns", [](Value x) { return softmax(x, 0); }, scores, {1, 1, 0, 0, 0, 0, 0, 0});
  add("log_softmax", [](Value x) { return log_softmax(x, 0); }, list(dtype, {0, 1, -kInf}),
      {-1.313261687518222834, -0.313261687518222834, -kInf});
  add("layer_norm", [](Value x) { return layer_norm(x, 7); }, tensor(dtype, {2, 2}, {1001, 1007, 5, 5}),
      {-0.75, 0.75, 0, 0});
  add("rms_norm", [](Value x) { return rms_norm(x, 3.5); }, tensor(dtype, {2, 2}, {3, -4, 0, 0}), {0.75, -1, 0, 0});
  cases.push_back({named("standardize", dtype),
                   [](Values in) { return standardize(in[0], in[1], {0}, 7); },
                   {tensor(dtype, {2, 2}, {1001, 5, 1007, 5}), tensor(dtype, {1, 2}, {2, 3})},
                   tensor(dtype, {2, 2}, {-1.5, 0, 1.5, 0}),
                   tolerance});
}

void add_attention(OperatorCases& cases, DType dtype, double tolerance) {
  // With weights of 2 to the product, the first query weighs the keys 1 : 2 : 4 and the second 1 : 1 : 2.
  auto score = std::make_shared<Graph>();
  const Value product = input(*score, "product", {dtype, {}});
  const Value visible = input(*score, "visible", {boolean, {}});
  score->add_output("score", where(visible, product * std::log(2.0), -static_cast<double>(kInf)).id);
  const auto add = [&](std::string_view name, bool nan_as_zero, const Tensor& mask, const Numbers& result) {
    cases.push_back({named(name, dtype),
                     [=](Values x) { return attention(x[0], x[1], x[2], {score, {x[3]}, nan_as_zero}); },
                     {tensor(dtype, {2, 2}, {1, 0, 0, 1}), tensor(dtype, {3, 2}, {0, 0, 1, 0, 2, 1}),
                      tensor(dtype, {3, 1}, {1, -2, 2.5}), mask},
                     tensor(dtype, {2, 1}, result),
                     tolerance});
  };
  const Tensor blind = tensor(boolean, {2, 3}, {0, 0, 0, 1, 1, 0});
  add("attention", false, tensor(boolean, {}, {1}), {1, 1});
  add("attention_with_keys_masked", false, list(boolean, {1, 1, 0}), {-1, -0.5});
  add("attention_to_nothing", false, blind, {kNaN, -0.5});
  add("attention_to_nothing_as_zero", true, blind, {0, -0.5});
}

}  // namespace

void add_sum_cases(OperatorCases& cases) {
  for (const DType dtype : all_dtypes()) {
    if (dtype != boolean) add_for_type(cases, dtype);
  }
  add_reductions(cases);
  add_sorts(cases);
  add_orders(cases);
  add_products(cases);
  add_convolutions(cases);
  add_layers(cases, f16, 1e-3);
  for (const auto& [dtype, tolerance] : {std::pair(f32, 1e-6), std::pair(f64, 2e-15)}) {
    add_layers(cases, dtype, tolerance);
    add_attention(cases, dtype, tolerance);
  }
}

}  // namespace tenon::test

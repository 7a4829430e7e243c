// Operations that make, move, gather and scatter elements.
#include <limits>

#include "common/compare.h"
#include "common/operator_cases.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"

namespace tenon::test {
namespace {

using enum DType;

void add_leaves(OperatorCases& cases) {
  const Tensor matrix = counting({2, 3});
  cases.push_back({"identity", [](Values x) { return x[0]; }, {matrix}, matrix});
  cases.push_back({"fill", [](Values x) { return fill_like(x[0], 7); }, {counting({2})}, list(f32, {7, 7})});
  cases.push_back({"size",
                   [](Values x) { return size_value(*x[0].graph, floor_div(x[0].size(0) - 3 * x[0].size(1), 2)); },
                   {matrix},
                   tensor(i64, {}, {-4})});
  cases.push_back({"iota",
                   [](Values x) { return iota(*x[0].graph, x[0].shape(), 0); },
                   {matrix},
                   tensor(i64, {2, 3}, {0, 0, 0, 1, 1, 1})});
}

void add_slices(OperatorCases& cases) {
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
  const auto add = [&](std::string name, int64_t start, int64_t end, int64_t step, const Tensor& result) {
    cases.push_back({"slice_" + std::move(name),
                     [=](Values x) { return slice(x[0], 0, slice_positions(x[0].size(0), start, end, step)); },
                     {counting({7})},
                     result});
  };
  add("steps", 1, 6, 2, list(f32, {1, 3, 5}));
  add("from_the_end", -3, kMost, 1, list(f32, {4, 5, 6}));
  add("clamped", -100, 100, 3, list(f32, {0, 3, 6}));
  add("backwards", -1, -kMost - 1, -3, list(f32, {6, 3, 0}));
  add("backwards_clamped", 100, 3, -1, list(f32, {6, 5, 4}));
  add("empty", 5, 2, 1, list(f32, {}));
  add("huge_step", 2, kMost, kMost, list(f32, {2}));
}

void add_views(OperatorCases& cases) {
  const Tensor matrix = counting({2, 3});
  cases.push_back(
      {"reshape", [](Values x) { return reshape(x[0], {x[0].size(1), x[0].size(0)}); }, {matrix}, counting({3, 2})});
  cases.push_back({"reshape_of_transpose",
                   [](Values x) { return reshape(transpose(x[0]), x[0].shape()); },
                   {matrix},
                   tensor(f32, {2, 3}, {0, 3, 1, 4, 2, 5})});
  cases.push_back(
      {"reshape_empty", [](Values x) { return reshape(x[0], {3, 0}); }, {counting({0, 2})}, counting({3, 0})});
  cases.push_back(
      {"squeeze", [](Values x) { return unsqueeze(squeeze(x[0], 0), -1); }, {counting({1, 2})}, counting({2, 1})});
  cases.push_back({"permute",
                   [](Values x) { return permute(x[0], {2, 0, 1}); },
                   {counting({2, 2, 3})},
                   tensor(f32, {3, 2, 2}, {0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11})});
  cases.push_back({"flip", [](Values x) { return flip(x[0], 1); }, {matrix}, tensor(f32, {2, 3}, {2, 1, 0, 5, 4, 3})});
  cases.push_back({"broadcast",
                   [](Values x) { return broadcast_to(x[0], {2, 2, 2}); },
                   {counting({2, 1})},
                   tensor(f32, {2, 2, 2}, {0, 0, 1, 1, 0, 0, 1, 1})});
  cases.push_back({"broadcast_both_ways",
                   [](Values x) { return x[0] - x[1]; },
                   {counting({2, 1}), counting({1, 3})},
                   tensor(f32, {2, 3}, {0, -1, -2, 1, 0, -1})});
  cases.push_back(
      {"broadcast_to_nothing", [](Values x) { return x[0] + x[1]; }, {counting({1}), counting({0})}, counting({0})});
  cases.push_back({"window",
                   [](Values x) { return window(x[0], 0, {2, 2, 3}); },
                   {counting({9})},
                   tensor(f32, {3, 2}, {0, 3, 2, 5, 4, 7})});
}

void add_joins(OperatorCases& cases) {
  cases.push_back({"pad",
                   [](Values x) { return pad(x[0], {1, 0}, {0, 1}, Scalar::of(f32, 9)); },
                   {counting({2, 2})},
                   tensor(f32, {3, 3}, {9, 9, 9, 0, 1, 9, 2, 3, 9})});
  cases.push_back({"pad_that_cuts",
                   [](Values x) { return pad(x[0], {-2}, {1}, Scalar::of(f32, 9)); },
                   {counting({4})},
                   list(f32, {2, 3, 9})});
  cases.push_back({"pad_empty",
                   [](Values x) { return pad(x[0], {1}, {1}, Scalar::of(f32, 9)); },
                   {counting({0})},
                   list(f32, {9, 9})});
  cases.push_back({"pad_of_a_quotient",
                   [](Values x) { return pad(x[0] / x[1], {1}, {1}, Scalar::of(i32, 9)); },
                   {list(i32, {6, 8}), list(i32, {3, 2})},
                   list(i32, {9, 2, 4, 9})});
  cases.push_back({"concat",
                   [](Values x) { return concat(x, -1); },
                   {counting({2, 1}), counting({2, 0}), counting({2, 2})},
                   tensor(f32, {2, 3}, {0, 0, 1, 1, 2, 3})});
  for (const DType dtype : all_dtypes()) {
    cases.push_back({"moves_" + std::string(name_of(dtype)),
                     [dtype](Values x) {
                       const Value padded = pad(transpose(x[0]), {0, 1}, {0, 0}, Scalar::of(dtype, 1));
                       return take(concat({padded, flip(padded, 1)}, 0), x[1], 0);
                     },
                     {tensor(dtype, {2, 2}, {0, 1, 0, 0}), list(i64, {3, 0})},
                     tensor(dtype, {2, 3}, {0, 1, 1, 1, 0, 0})});
  }
}

void add_gathers(OperatorCases& cases) {
  const Tensor matrix = counting({2, 3});
  const auto columns = [](Values x) { return take(x[0], x[1], 1); };
  cases.push_back({"take", columns, {matrix, tensor(i32, {2, 1}, {-1, 0})}, tensor(f32, {2, 2, 1}, {2, 0, 5, 3})});
  cases.push_back({"take_one", columns, {matrix, tensor(i64, {}, {-3})}, list(f32, {0, 3})});
  cases.push_back({"take_none", columns, {matrix, list(i64, {})}, counting({2, 0})});
  cases.push_back({"take_past_the_end", columns, {matrix, list(i64, {0, 3})}, {}, 0, "out of range"});
  cases.push_back({"take_before_the_start", columns, {matrix, list(i64, {-4})}, {}, 0, "out of range"});
  cases.push_back({"take_far_away", columns, {matrix, list(i64, {0x1p32 + 1})}, {}, 0, "out of range"});
  cases.push_back({"take_huge_unsigned", columns, {matrix, list(u64, {0x1p64L - 1})}, {}, 0, "out of range"});
  cases.push_back({"take_from_nothing", columns, {counting({2, 0}), list(i64, {0})}, {}, 0, "out of range"});
  cases.push_back({"take_along",
                   [](Values x) { return take_along(x[0], x[1], 0); },
                   {matrix, tensor(i64, {2, 2}, {1, 0, -2, -1})},
                   tensor(f32, {2, 2}, {3, 1, 0, 4})});
  cases.push_back({.name = "take_coordinates",
                   .operation = [](Values x) { return take_coordinates(x[0], x[1]); },
                   .operands = {counting({2, 2, 2}), tensor(i64, {2, 2}, {1, 0, 0, -1})},
                   .result = tensor(f32, {2, 2}, {4, 5, 2, 3}),
                   .first_form = Form::fixed});
  cases.push_back({.name = "take_coordinates_in_batches",
                   .operation = [](Values x) { return take_coordinates(x[0], x[1], 1); },
                   .operands = {matrix, tensor(i64, {2, 1}, {2, 1})},
                   .result = list(f32, {2, 4}),
                   .first_form = Form::fixed});
}

void add_scatters(OperatorCases& cases) {
  const auto put = [](Function combine) { return [=](Values x) { return put_along(x[0], x[1], x[2], 0, combine); }; };
  for (const DType dtype : {f32, f16, i8, u64}) {
    const auto add = [&](Function combine, const std::vector<long double>& result) {
      cases.push_back({"put_" + std::string(traits(combine).name) + "_" + std::string(name_of(dtype)),
                       put(combine),
                       {list(dtype, {2, 3, 4}), list(i64, {2, 0, -1}), list(dtype, {6, 1, 5})},
                       list(dtype, result)});
    };
    add(Function::select, {1, 3, 5});
    add(Function::add, {3, 3, 15});
    add(Function::multiply, {2, 3, 120});
    add(Function::max, {2, 3, 6});
    add(Function::min, {1, 3, 4});
  }
  cases.push_back(
      {"put_past_the_end", put(Function::add), {counting({3}), list(i64, {3}), counting({1})}, {}, 0, "out of range"});
  cases.push_back({"put_nothing", put(Function::select), {counting({3}), list(i64, {}), counting({0})}, counting({3})});
  cases.push_back({.name = "put_coordinates",
                   .operation = [](Values x) { return put_coordinates(x[0], x[1], x[2]) + x[0]; },
                   .operands = {counting({3, 2}), tensor(i64, {1, 1}, {1}), tensor(f32, {1, 2}, {10, 20})},
                   .result = tensor(f32, {3, 2}, {0, 2, 12, 23, 8, 10}),
                   .first_form = Form::fixed});
}

void add_checks(OperatorCases& cases) {
  const auto guard = [](Values x) { return checked(x[0], x[1], "the guard failed"); };
  cases.push_back({"check_that_holds", guard, {counting({2}), list(boolean, {1, 1})}, counting({2})});
  cases.push_back({"check_that_fails", guard, {counting({2}), list(boolean, {1, 0})}, {}, 0, "the guard failed"});
}

}  // namespace

void add_movement_cases(OperatorCases& cases) {
  add_leaves(cases);
  add_slices(cases);
  add_views(cases);
  add_joins(cases);
  add_gathers(cases);
  add_scatters(cases);
  add_checks(cases);
}

}  // namespace tenon::test

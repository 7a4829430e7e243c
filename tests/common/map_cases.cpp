// Every scalar function on every element type that it takes.
#include <cmath>
#include <limits>

#include "common/compare.h"
#include "common/operator_cases.h"
#include "ops/elementwise.h"
#include "support/error.h"

namespace tenon::test {
namespace {

using F = Function;
using enum DType;
/// Each row holds the operands, then the result.
using Rows = std::vector<std::vector<long double>>;

constexpr long double kInf = std::numeric_limits<long double>::infinity();
constexpr long double kNaN = std::numeric_limits<long double>::quiet_NaN();

Tensor column(DType dtype, const Rows& rows, size_t which) {
  std::vector<long double> elements;
  for (const auto& row : rows) elements.push_back(row[which]);
  return list(dtype, elements);
}

/// Adds the cases of functions on one element type.
struct Maps {
  void operator()(Function function, const Rows& rows, double tolerance = 0) const {
    OperatorCase example{fmt::format("{}_{}", traits(function).name, name_of(dtype)),
                         [function](Values x) { return map(function, x); }};
    const int arity = traits(function).arity;
    for (int which = 0; which < arity; ++which) {
      example.operands.push_back(column(function == F::select && which == 0 ? boolean : dtype, rows, which));
    }
    example.result = column(is_comparison(function) ? boolean : dtype, rows, arity);
    example.tolerance = tolerance;
    cases.push_back(std::move(example));
  }

  OperatorCases& cases;
  DType dtype;
};

/// Cases that hold for any two values of which the first is less.
void add_order(const Maps& add, long double low, long double high) {
  add(F::select, {{1, low, high, low}, {0, low, high, high}});
  Rows equal = {{low, high, 0}, {high, high, 1}};
  Rows unequal = {{low, high, 1}, {low, low, 0}};
  Rows less = {{low, high, 1}, {high, low, 0}, {low, low, 0}};
  Rows less_equal = {{low, high, 1}, {high, low, 0}, {low, low, 1}};
  Rows greatest = {{low, high, high}, {high, low, high}};
  Rows least = {{low, high, low}, {high, low, low}};
  if (is_float(add.dtype)) {
    equal.insert(equal.end(), {{kNaN, kNaN, 0}, {0, -0.0, 1}});
    unequal.insert(unequal.end(), {{kNaN, kNaN, 1}, {0, -0.0, 0}});
    less.insert(less.end(), {{kNaN, 1, 0}, {1, kNaN, 0}, {-0.0, 0, 0}});
    less_equal.insert(less_equal.end(), {{kNaN, 1, 0}, {1, kNaN, 0}, {0, -0.0, 1}});
    for (Rows* rows : {&greatest, &least}) {
      rows->insert(rows->end(), {{kNaN, 1, kNaN}, {1, kNaN, kNaN}, {0, -0.0, -0.0}, {-0.0, 0, 0}});
    }
  }
  add(F::equal, equal);
  add(F::not_equal, unequal);
  add(F::less, less);
  add(F::less_equal, less_equal);
  add(F::max, greatest);
  add(F::min, least);
}

void add_bits(const Maps& add, long double ones) {
  add(F::bit_and, {{0, 0, 0}, {0, 1, 0}, {ones, 1, 1}, {ones, ones, ones}});
  add(F::bit_or, {{0, 0, 0}, {0, 1, 1}, {ones, 1, ones}});
  add(F::bit_xor, {{0, 1, 1}, {ones, 0, ones}, {ones, 1, ones - 1}, {ones, ones, 0}});
  add(F::bit_not, {{0, ones}, {ones, 0}, {1, ones - 1}});
}

void add_integers(const Maps& add) {
  const int width = 8 * size_of(add.dtype);
  const long double top = std::ldexp(1.0L, width - 1);
  const long double low = is_signed(add.dtype) ? -top : 0;
  const long double high = low + (top - 1) + top;
  add_order(add, low, high);
  add_bits(add, is_signed(add.dtype) ? -1 : high);
  add(F::add, {{2, 3, 5}, {high, 1, low}});
  add(F::subtract, {{5, 3, 2}, {low, 1, high}});
  add(F::multiply, {{7, 9, 63}, {high, high, 1}, {low, 2, 0}});
  add(F::shift_left, {{3, 2, 12}, {1, width - 1.0L, top}, {1, width + 0.0L, 0}, {1, high, 0}, {1, -1, 0}});
  if (is_signed(add.dtype)) {
    add(F::divide, {{7, 2, 3}, {-7, 2, -3}, {7, -2, -3}, {low, -1, low}, {high, -1, -high}});
    add(F::remainder, {{7, 4, 3}, {-7, 4, -3}, {7, -4, 3}, {low, -1, 0}});
    add(F::negate, {{5, -5}, {low, low}});
    add(F::abs, {{-5, 5}, {high, high}, {low, low}});
    add(F::shift_right, {{13, 2, 3}, {-13, 2, -4}, {low, width + 0.0L, -1}, {high, width + 0.0L, 0}, {-2, -1, -1}});
  } else {
    add(F::divide, {{7, 2, 3}, {high, 2, top - 1}, {top, high, 0}});
    add(F::remainder, {{7, 4, 3}, {high, 2, 1}, {top, high, top}});
    add(F::negate, {{0, 0}, {1, high}});
    add(F::abs, {{5, 5}, {high, high}});
    add(F::shift_right, {{13, 2, 3}, {high, width - 1.0L, 1}, {high, width + 0.0L, 0}});
  }
  for (const Function function : {F::divide, F::remainder}) {
    add(function, {{4, 2, 0}, {1, 0, 0}});
    add.cases.back().name += "_by_zero";
    add.cases.back().error = "division by zero";
  }
}

/// The bits of precision, and the power of two that is the least subnormal.
std::pair<int, int> format_of(DType dtype) {
  if (is_half(dtype)) return dtype == f16 ? std::pair(11, -24) : std::pair(8, -133);
  return dtype == f32 ? std::pair(24, -149) : std::pair(53, -1074);
}

void add_floats(const Maps& add) {
  const auto [digits, least_power] = format_of(add.dtype);
  const long double step = std::ldexp(1.0L, 1 - digits);
  const long double tiny = std::ldexp(1.0L, least_power);
  add_order(add, -kInf, -tiny);
  add(F::add, {{1.5, 2, 3.5}, {1, step / 2, 1}, {1 + step, step / 2, 1 + 2 * step}, {-0.0, 0, 0}, {kInf, -kInf, kNaN}});
  add(F::subtract, {{1.5, 2, -0.5}, {3 * tiny, tiny, 2 * tiny}, {-0.0, 0, -0.0}, {kInf, kInf, kNaN}});
  add(F::multiply, {{1.5, -2, -3}, {3 * tiny, 0.5, 2 * tiny}, {-1, 0, -0.0}, {kInf, 0, kNaN}});
  add(F::divide, {{3, 4, 0.75}, {1, -0.0, -kInf}, {0, 0, kNaN}, {tiny, tiny, 1}});
  add(F::remainder, {{5.5, 2, 1.5}, {-5.5, 2, -1.5}, {-4, 2, -0.0}, {3, kInf, 3}, {1, 0, kNaN}, {0x1p15, 3, 2}});
  add(F::negate, {{0, -0.0}, {-kInf, kInf}, {tiny, -tiny}});
  add(F::abs, {{-0.0, 0}, {-kInf, kInf}, {-2, 2}, {kNaN, kNaN}});
  add(F::fma, {{2, 3, 4, 10}, {1 + step, 1 - step, -1, -step * step}});
  add(F::sqrt, {{6.25, 2.5}, {-0.0, -0.0}, {-1, kNaN}, {kInf, kInf}});
  add(F::floor, {{1.5, 1}, {-0.5, -1}, {-0.0, -0.0}, {kInf, kInf}, {kNaN, kNaN}});
  add(F::ceil, {{1.5, 2}, {-0.5, -0.0}, {tiny, 1}});
  add(F::round, {{0.5, 0}, {1.5, 2}, {2.5, 2}, {-0.5, -0.0}, {-2.75, -3}, {1 / step + 1, 1 / step + 1}});
  add(F::trunc, {{1.75, 1}, {-1.75, -1}, {-0.5, -0.0}});

  const auto near = static_cast<double>(4 * step);
  add(F::exp, {{0, 1}, {1, 2.718281828459045235}, {-kInf, 0}, {1000, kInf}, {kNaN, kNaN}}, near);
  add(F::softmax_exp, {{0, 1}, {-1, 0.367879441171442322}, {-kInf, 0}, {kNaN, kNaN}}, near);
  add(F::log, {{1, 0}, {10, 2.302585092994045684}, {0, -kInf}, {-1, kNaN}, {kInf, kInf}}, near);
  add(F::tanh, {{0.5, 0.462117157260009759}, {-kInf, -1}, {kNaN, kNaN}}, near);
  add(F::sigmoid, {{1, 0.731058578630004879}, {-kInf, 0}, {kInf, 1}, {kNaN, kNaN}}, near);
  add(F::erf, {{0.5, 0.520499877813046538}, {-2, -0.995322265018952734}, {kInf, 1}, {kNaN, kNaN}}, near);
  add(F::sin, {{1, 0.841470984807896507}, {-100, 0.506365641109758794}, {kInf, kNaN}}, near);
  add(F::cos, {{1, 0.540302305868139717}, {100, 0.862318872287683934}, {kInf, kNaN}}, near);
  add(F::pow, {{3, 2, 9},
               {-2, 3, -8},
               {4, -0.5, 0.5},
               {-2, 0.5, kNaN},
               {kNaN, 0, 1},
               {1, kNaN, 1},
               {-1, kInf, 1},
               {-0.0, -1, -kInf},
               {-kInf, 0.5, kInf}});
}

void add_cast(OperatorCases& cases, DType from, DType to, const Rows& rows) {
  cases.push_back({fmt::format("cast_{}_{}", name_of(from), name_of(to)),
                   [to](Values x) { return cast(x[0], to); },
                   {column(from, rows, 0)},
                   column(to, rows, 1)});
}

void add_casts(OperatorCases& cases) {
  for (const DType dtype : all_dtypes()) {
    if (!is_integer(dtype)) continue;
    const long double top = std::ldexp(1.0L, 8 * size_of(dtype) - 1);
    const long double low = is_signed(dtype) ? -top : 0;
    const long double high = low + (top - 1) + top;
    for (const DType from : {f32, f64, bf16}) {
      add_cast(cases, from, dtype, {{2.75, 2}, {-1.5, low < 0 ? -1.0 : 0.0}, {kNaN, 0}, {2 * top, high}, {-kInf, low}});
    }
    add_cast(cases, dtype, boolean, {{0, 0}, {2, 1}, {top, 1}});
    add_cast(cases, boolean, dtype, {{0, 0}, {1, 1}});
  }
  add_cast(cases, i32, i8, {{127, 127}, {128, -128}, {-129, 127}, {256, 0}});
  add_cast(cases, i8, u32, {{-1, 4294967295}});
  add_cast(cases, u8, i64, {{255, 255}});
  add_cast(cases, i32, f32, {{16777217, 16777216}, {16777219, 16777220}, {-3, -3}});
  add_cast(cases, u32, f32, {{4294967295, 0x1p32}});
  add_cast(cases, u64, f32, {{0x1p63L + 0x1p39L + 1, 0x1p63 + 0x1p40}});
  add_cast(cases, u64, f64, {{0x1p64L - 1, 0x1p64}});
  add_cast(cases, i64, f32, {{0x1p60L + 0x1p36L + 1, 0x1p60 + 0x1p37}});
  add_cast(cases, f32, boolean, {{-0.0, 0}, {0.25, 1}, {kNaN, 1}});
  add_cast(cases, boolean, f32, {{0, 0}, {1, 1}});
  add_cast(cases, f64, f32, {{1 + 0x1p-24, 1}, {1e300, kInf}, {-1e-300, -0.0}, {kNaN, kNaN}});
  add_cast(cases, f32, f16, {{2049, 2048}, {2051, 2052}, {65519, 65504}, {65520, kInf}, {0x3p-25, 0x1p-23}});
  add_cast(cases, f32, bf16, {{257, 256}, {259, 260}, {0x1.ffp127, kInf}, {kNaN, kNaN}});
  add_cast(cases, f16, f64, {{0x1p-24, 0x1p-24}, {-kInf, -kInf}, {65504, 65504}});
  add_cast(cases, bf16, f16, {{1.5, 1.5}, {0x1p20, kInf}});
}

void add_bitcast(OperatorCases& cases, DType from, DType to, const Rows& rows) {
  cases.push_back({fmt::format("bitcast_{}_{}", name_of(from), name_of(to)),
                   [to](Values x) { return bitcast(x[0], to); },
                   {column(from, rows, 0)},
                   column(to, rows, 1)});
}

}  // namespace

void add_map_cases(OperatorCases& cases) {
  add_order({cases, boolean}, 0, 1);
  add_bits({cases, boolean}, 1);
  for (const DType dtype : all_dtypes()) {
    if (is_integer(dtype)) add_integers({cases, dtype});
    if (is_float(dtype)) add_floats({cases, dtype});
  }
  add_casts(cases);
  add_bitcast(cases, f32, u32, {{1, 0x3f800000}, {-0.0, 0x80000000}});
  add_bitcast(cases, i64, f64, {{0x4000000000000000, 2}, {1, 0x1p-1074}});
  add_bitcast(cases, f16, bf16, {{2, 2}, {1, 0x1p-7}});
  add_bitcast(cases, i8, u8, {{-1, 255}});
}

}  // namespace tenon::test

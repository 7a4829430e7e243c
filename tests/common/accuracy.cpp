#include "common/accuracy.h"

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "common/random.h"
#include "ops/elementwise.h"
#include "support/error.h"

namespace tenon::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The function in a type `Wide` that has at least 11 bits more than `Narrow`.
template <typename Narrow, typename Wide>
Wide truth(Function function, Wide x, Wide y) {
  switch (function) {
    case Function::exp: return std::exp(x);
    case Function::softmax_exp: return std::exp(x) < std::numeric_limits<Narrow>::min() ? 0 : std::exp(x);
    case Function::log: return std::log(x);
    case Function::tanh: return std::tanh(x);
    case Function::sigmoid: return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x));
    case Function::erf: return std::erf(x);
    case Function::sin: return std::sin(x);
    case Function::cos: return std::cos(x);
    case Function::pow: return std::pow(x, y);
    default: unreachable("the function has a formula");
  }
}

template <typename Narrow, typename Wide>
double ulps_between(Narrow got, Wide wanted) {
  using Limits = std::numeric_limits<Narrow>;
  if (std::isnan(got) || std::isnan(wanted)) return std::isnan(got) == std::isnan(wanted) ? 0 : kInfinity;
  if (std::signbit(got) != std::signbit(wanted)) return kInfinity;
  if (std::isinf(got) || std::isinf(static_cast<Narrow>(wanted))) {
    return got == static_cast<Narrow>(wanted) ? 0 : kInfinity;
  }
  if (wanted == 0) return got == 0 ? 0 : kInfinity;
  const int exponent = std::max(std::ilogb(wanted), Limits::min_exponent - 1);
  return static_cast<double>(std::ldexp(std::fabs(got - wanted), Limits::digits - 1 - exponent));
}

template <typename Narrow, typename Wide>
WorstError worst_of(Function function, const std::vector<Tensor>& operands, const Tensor& result) {
  const auto* x = reinterpret_cast<const Narrow*>(operands.front().data());
  const auto* y = reinterpret_cast<const Narrow*>(operands.back().data());
  const auto* got = reinterpret_cast<const Narrow*>(result.data());
  WorstError worst;
  for (int64_t i = 0, count = result.count(); i < count; ++i) {
    const Wide wanted = truth<Narrow, Wide>(function, x[i], y[i]);
    const double ulps = ulps_between(got[i], wanted);
    if (ulps <= worst.ulps) continue;
    const std::string second = operands.size() > 1 ? fmt::format(", {}", y[i]) : "";
    worst = {ulps, fmt::format("{}({}{}) is {}, not {}", traits(function).name, x[i], second, wanted, got[i])};
  }
  return worst;
}

std::vector<double> special_values(DType dtype) {
  const bool single = dtype == DType::f32;
  const double greatest = Scalar{dtype, Scalar::highest(dtype).bits - 1}.to_double();
  const double least = Scalar{dtype, 1}.to_double();
  const double least_normal = single ? 0x1p-126 : 0x1p-1022;
  const double last_odd = single ? 0x1p24 - 1 : 0x1p53 - 1;
  std::vector<double> values = {std::nan("")};
  for (const double value : {0.0, least, least_normal, 1e-20, 0.5, 1.0, 2.0, 2.5, 3.0, last_odd, last_odd + 1, 1e30,
                             std::log(least), std::log(least_normal), std::log(greatest), greatest, kInfinity}) {
    const uint64_t bits = Scalar::of(dtype, value).bits;
    for (const uint64_t near : {bits - (value != 0), bits, bits + (value != kInfinity)}) {
      values.push_back(Scalar{dtype, near}.to_double());
      values.push_back(-values.back());
    }
  }
  return values;
}

class Sampler {
 public:
  Sampler(DType dtype, uint64_t seed) : dtype_(dtype), random_(seed) {}

  double number() {
    switch (random_.below(6)) {
      case 0: return Scalar{dtype_, dtype_ == DType::f32 ? random_.bits() >> 32 : random_.bits()}.to_double();
      case 1: return within(1) * std::exp2(within(50));
      case 2: return within(logarithm_range());
      case 3: return std::round(within(1) * std::exp2(20 + within(20))) * std::numbers::pi / 2;
      case 4: return 1 + within(0.5);
      default: return within(6);
    }
  }

  /// Mostly an exponent for which the power is neither 0 nor infinite.
  double exponent_for(double base) {
    const double exponent = within(logarithm_range()) / std::log(std::fabs(base));
    return random_.one_in(4) ? number() : base < 0 ? std::round(exponent) : exponent;
  }

 private:
  double within(double limit) { return random_.within(limit); }
  double logarithm_range() const { return dtype_ == DType::f32 ? 110 : 760; }

  DType dtype_;
  Random random_;
};

double into_domain(const Accuracy& accuracy, double x) {
  if (accuracy.function == Function::softmax_exp) return x > 0 ? -x : x;
  const bool is_wave = accuracy.function == Function::sin || accuracy.function == Function::cos;
  return is_wave && accuracy.dtype == DType::f64 && std::isfinite(x) && std::fabs(x) > 0x1p48 ? 0x1p48 : x;
}

}  // namespace

const std::vector<Accuracy>& promised_accuracies() {
  using enum Function;
  using enum DType;
  static const std::vector<Accuracy> accuracies = {
      {exp, f32, 1.1},         {softmax_exp, f32, 2.5}, {log, f32, 1},    {tanh, f32, 3},      {sigmoid, f32, 2.5},
      {erf, f32, 8},           {sin, f32, 0.51},        {cos, f32, 0.51}, {pow, f32, 0.51},    {exp, f64, 1.1},
      {softmax_exp, f64, 1.1}, {log, f64, 1},           {tanh, f64, 3.5}, {sigmoid, f64, 2.5}, {erf, f64, 1.5},
      {sin, f64, 2},           {cos, f64, 2},           {pow, f64, 1},
  };
  return accuracies;
}

std::string to_string(const Accuracy& accuracy) {
  return fmt::format("{}_{}", traits(accuracy.function).name, name_of(accuracy.dtype));
}

Graph graph_of(const Accuracy& accuracy) {
  Graph graph;
  const Type type{accuracy.dtype, {Size::symbol("N")}};
  std::vector<Value> operands = {input(graph, "x", type)};
  if (traits(accuracy.function).arity == 2) operands.push_back(input(graph, "y", type));
  graph.add_output("result", map(accuracy.function, operands).id);
  return graph;
}

std::vector<Tensor> sample_operands(const Accuracy& accuracy, int64_t count, uint64_t seed) {
  const std::vector<double> specials = special_values(accuracy.dtype);
  const int arity = traits(accuracy.function).arity;
  const int64_t kinds = std::ssize(specials);
  const int64_t first = arity == 2 ? kinds * kinds : kinds;
  std::vector<Tensor> operands;
  for (int position = 0; position < arity; ++position) {
    operands.push_back(Tensor::allocate(accuracy.dtype, {first + count}));
  }
  Sampler sampler(accuracy.dtype, seed);
  for (int64_t i = 0; i < first + count; ++i) {
    const double x = into_domain(accuracy, i < first ? specials[i % kinds] : sampler.number());
    operands[0].set(i, Scalar::of(accuracy.dtype, x));
    if (arity == 1) continue;
    operands[1].set(i, Scalar::of(accuracy.dtype, i < first ? specials[i / kinds] : sampler.exponent_for(x)));
  }
  return operands;
}

WorstError worst_error(const Accuracy& accuracy, const std::vector<Tensor>& operands, const Tensor& result) {
  return accuracy.dtype == DType::f32 ? worst_of<float, double>(accuracy.function, operands, result)
                                      : worst_of<double, long double>(accuracy.function, operands, result);
}

}  // namespace tenon::test

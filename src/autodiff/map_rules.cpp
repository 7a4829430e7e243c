// The slope of each scalar function.
#include <cmath>
#include <numbers>

#include "autodiff/rules.h"
#include "ops/elementwise.h"

namespace tenon::autodiff {

std::optional<Value> map_gradient(Backward& backward, Value y, Value g, size_t position) {
  const auto x = [&](size_t which = 0) { return backward.saved(y.operand(which)); };
  const auto result = [&] { return backward.saved(y); };
  const bool is_first = position == 0;
  switch (y.node().function) {
    case Function::add: return g;
    case Function::subtract: return is_first ? g : -g;
    case Function::multiply: return g * x(1 - position);
    case Function::divide: return is_first ? g / x(1) : -(g / x(1)) * result();
    case Function::remainder: return is_first ? g : -g * trunc(x(0) / x(1));
    case Function::negate: return -g;
    case Function::abs: return where(x() > 0, g, where(x() < 0, -g, 0));
    // The result tells which operand was chosen, so ReLU does not keep its input.
    case Function::max: return is_first ? where(result() <= x(1), 0, g) : where(result() <= x(1), g, 0);
    case Function::min: return is_first ? where(result() >= x(1), 0, g) : where(result() >= x(1), g, 0);
    case Function::fma: return position == 2 ? g : g * x(1 - position);
    case Function::sqrt: return g * 0.5 / result();
    case Function::select: return position == 1 ? where(x(), g, 0) : where(x(), 0, g);
    case Function::cast: return cast(g, y.operand().dtype());
    case Function::exp:
    case Function::softmax_exp: return g * result();
    case Function::log: return g / x();
    case Function::tanh: return g * fma(-result(), result(), 1);
    case Function::sigmoid: return g * (result() * (1 - result()));
    case Function::erf: return g * (map(Function::softmax_exp, {-x() * x()}) * (2 * std::numbers::inv_sqrtpi));
    case Function::sin: return g * cos(x());
    case Function::cos: return -g * sin(x());
    case Function::pow:
      if (is_first) return g * where(is_equal(x(1), 0), 0, x(1) * pow(x(0), x(1) - 1));
      return g * where(is_equal(x(0), 0), 0, result() * log(x(0)));

    default: return std::nullopt;  // Roundings and bits are flat.
  }
}

}  // namespace tenon::autodiff

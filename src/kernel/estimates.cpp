// The functions that have formulas, from a GPU's estimates of powers of two and reciprocals.
#include <numbers>

#include "kernel/builder.h"
#include "ops/math.h"

namespace tenon::kernel {

Reg Builder::apply_roughly(Function function, const Regs& operands) {
  const auto estimate = [&](Function which, Reg x) { return pure({Opcode::estimate, type(x), {x}, which}); };
  const auto exp = [&](double sign) {
    return estimate(Function::exp,
                    apply(Function::multiply, {operands[0], constant(DType::f32, sign * std::numbers::log2e)}));
  };
  if (function == Function::softmax_exp) return exp(1);
  if (function == Function::sigmoid)
    return estimate(Function::divide, apply(Function::add, {exp(-1), constant(DType::f32, 1)}));
  const Graph& formula = formula_of(function, DType::f32);
  if (function != Function::erf && function != Function::tanh) return apply(formula, operands);
  // The divisors in these two are neither small nor huge.
  return apply(formula, operands, [&](Reg dividend, Reg divisor) {
    return apply(Function::multiply, {dividend, estimate(Function::divide, divisor)});
  });
}

}  // namespace tenon::kernel

#include "ops/math.h"

#include <map>
#include <utility>

#include "ops/math_parts.h"
#include "support/error.h"

namespace tenon {
namespace {

Value write_formula(Function function, Graph& graph, const Type& type) {
  const Value x = input(graph, "x", type);
  switch (function) {
    case Function::exp: return math::exp_formula(x);
    case Function::softmax_exp: return math::softmax_exp_formula(x);
    case Function::log: return math::log_formula(x);
    case Function::tanh: return math::tanh_formula(x);
    case Function::sigmoid: return math::sigmoid_formula(x);
    case Function::erf: return math::erf_formula(x);
    case Function::sin: return math::sin_formula(x);
    case Function::cos: return math::cos_formula(x);
    case Function::pow: return math::pow_formula(x, input(graph, "y", type));
    default: unreachable("the function has a formula");
  }
}

using Formulas = std::map<std::pair<Function, DType>, Graph>;

Formulas write_formulas() {
  Formulas formulas;
  for (auto index = static_cast<int>(Function::exp); index <= static_cast<int>(Function::pow); ++index) {
    for (const DType dtype : {DType::f32, DType::f64}) {
      const auto function = static_cast<Function>(index);
      Graph& graph = formulas[{function, dtype}];
      graph.add_output("result", write_formula(function, graph, {dtype, {}}).id);
    }
  }
  return formulas;
}

}  // namespace

const Graph& formula_of(Function function, DType dtype) {
  static const Formulas formulas = write_formulas();
  const auto found = formulas.find({function, dtype});
  expect(found != formulas.end(), "the function has a formula for this type");
  return found->second;
}

}  // namespace tenon

#include "backend/mlir/scalars.h"

#include <algorithm>

#include "backend/mlir/spelling.h"
#include "ops/math.h"
#include "support/error.h"

namespace tenon::mlir {
namespace {

/// The operation, or the predicate of a comparison, that a function is for each kind of element.
struct Spelling {
  Function function;
  std::string_view of_floats;
  std::string_view of_signed;
  std::string_view of_unsigned = of_signed;
};

constexpr Spelling kSpellings[] = {
    {Function::add, "arith.addf", "arith.addi"},
    {Function::subtract, "arith.subf", "arith.subi"},
    {Function::multiply, "arith.mulf", "arith.muli"},
    {Function::divide, "arith.divf", "arith.divsi", "arith.divui"},
    {Function::remainder, "arith.remf", "arith.remsi", "arith.remui"},
    {Function::negate, "arith.negf"},
    {Function::abs, "math.absf", "math.absi"},
    {Function::max, "arith.maximumf", "arith.maxsi", "arith.maxui"},
    {Function::min, "arith.minimumf", "arith.minsi", "arith.minui"},
    {Function::fma, "math.fma"},
    {Function::sqrt, "math.sqrt"},
    {Function::floor, "math.floor"},
    {Function::ceil, "math.ceil"},
    {Function::round, "math.roundeven"},
    {Function::trunc, "math.trunc"},
    {Function::equal, "oeq", "eq"},
    {Function::not_equal, "une", "ne"},
    {Function::less, "olt", "slt", "ult"},
    {Function::less_equal, "ole", "sle", "ule"},
    {Function::bit_and, "", "arith.andi"},
    {Function::bit_or, "", "arith.ori"},
    {Function::bit_xor, "", "arith.xori"},
    {Function::shift_left, "", "arith.shli"},
    {Function::shift_right, "", "arith.shrsi", "arith.shrui"},
    {Function::exp, "math.exp"},
    {Function::softmax_exp, "math.exp"},
    {Function::log, "math.log"},
    {Function::tanh, "math.tanh"},
    {Function::erf, "math.erf"},
    {Function::sin, "math.sin"},
    {Function::cos, "math.cos"},
    {Function::pow, "math.powf"},
};

/// Empty if MLIR has no such operation.
std::string_view spelling_of(Function function, DType dtype) {
  const auto* row = std::ranges::find(kSpellings, function, &Spelling::function);
  if (row == std::end(kSpellings)) return "";
  return is_float(dtype) ? row->of_floats : is_signed(dtype) ? row->of_signed : row->of_unsigned;
}

Ssa apply_formula(Writer& w, const Graph& formula, const Ssas& arguments) {
  Ssas values;
  for (int32_t index = 0; index < formula.size(); ++index) {
    const Node& node = formula[{index}];
    if (node.op != Op::map) {
      values.push_back(node.op == Op::input ? arguments[node.integers[0]] : w.constant(node.scalar));
      continue;
    }
    Ssas operands;
    for (const NodeId operand : node.operands) operands.push_back(values[operand.index]);
    const DType from = formula[node.operands.back()].type.dtype;
    values.push_back(apply_function(w, node.function, operands, from, node.type.dtype, Fidelity::exact));
  }
  return values[formula.outputs()[0].node.index];
}

Ssa apply_to_floats(Writer& w, Function function, const Ssas& x, DType dtype, Fidelity fidelity) {
  if (function == Function::sigmoid && fidelity == Fidelity::idiomatic) {
    const Ssa one = w.constant(Scalar::of(dtype, 1));
    return w.apply("arith.divf", {one, w.apply("arith.addf", {one, w.apply("math.exp", {w.apply("arith.negf", x)})})});
  }
  const std::string_view name = spelling_of(function, dtype);
  if (has_formula(function) && (fidelity == Fidelity::exact || name.empty()))
    return apply_formula(w, formula_of(function, dtype), x);
  if ((function == Function::max || function == Function::min) && fidelity == Fidelity::exact) {
    const Ssa wins = w.compare(function == Function::max ? "ogt" : "olt", x[0], x[1]);
    return w.select(w.apply("arith.ori", {wins, w.compare("uno", x[0], x[0])}), x[0], x[1]);
  }
  return w.apply(name, x);
}

/// What MLIR leaves undefined, at the least integer or beyond a type's width, is settled here.
Ssa apply_to_integers(Writer& w, Function function, const Ssas& x, DType dtype) {
  const auto number = [&](int64_t value) { return w.constant(Scalar::of_integer(dtype, value)); };
  const std::string_view name = spelling_of(function, dtype);
  if (function == Function::negate) return w.apply("arith.subi", {number(0), x[0]});
  if (function == Function::bit_not) return w.apply("arith.xori", {x[0], number(-1)});
  if (function == Function::abs && !is_signed(dtype)) return x[0];
  if ((function == Function::divide || function == Function::remainder) && is_signed(dtype)) {
    const Ssa negates = w.compare("eq", x[1], number(-1));
    const Ssa result = w.apply(name, {x[0], w.select(negates, number(1), x[1])});
    return w.select(negates, w.apply("arith.subi", {number(0), result}), result);
  }
  if (function == Function::shift_left || function == Function::shift_right) {
    const Ssa most = number(8 * size_of(dtype) - 1);
    Ssa shifted = w.apply(name, {x[0], w.apply("arith.minui", {x[1], most})});
    if (function == Function::shift_right && is_signed(dtype)) return shifted;
    return w.select(w.compare("ule", x[1], most), shifted, number(0));
  }
  return w.apply(name, x);
}

Ssa saturate(Writer& w, const Ssa& x, DType from, DType to) {
  const auto is = [&](std::string_view predicate, Scalar bound) {
    return w.compare(predicate, x, w.constant(Scalar::of(from, bound.to_double())));
  };
  Ssa result = w.convert(is_signed(to) ? "arith.fptosi" : "arith.fptoui", x, element_type(to));
  result = w.select(is("ole", Scalar::lowest(to)), w.constant(Scalar::lowest(to)), result);
  result = w.select(is("oge", Scalar::highest(to)), w.constant(Scalar::highest(to)), result);
  return w.select(w.compare("uno", x, x), w.constant(Scalar::of(to, 0)), result);
}

}  // namespace

Ssa cast(Writer& w, const Ssa& x, DType from, DType to) {
  if (from == to) return x;
  expect(!is_small(from) && !is_small(to), "the operations convert small types by their bits");
  if (is_half(from)) return cast(w, w.convert("arith.extf", x, "f32"), DType::f32, to);
  if (is_half(to)) return w.convert("arith.truncf", cast(w, x, from, DType::f32), element_type(to));
  if (to == DType::boolean) return w.compare(is_float(from) ? "une" : "ne", x, w.constant(Scalar::of(from, 0)));
  const bool widens = from == DType::boolean || size_of(to) > size_of(from);
  const std::string type = element_type(to);
  if (is_float(from))
    return is_float(to) ? w.convert(widens ? "arith.extf" : "arith.truncf", x, type) : saturate(w, x, from, to);
  if (is_float(to)) return w.convert(is_signed(from) ? "arith.sitofp" : "arith.uitofp", x, type);
  return w.convert(!widens ? "arith.trunci" : is_signed(from) ? "arith.extsi" : "arith.extui", x, type);
}

Ssa apply_function(Writer& w, Function function, const Ssas& operands, DType from, DType to, Fidelity fidelity) {
  if (function == Function::select) return w.select(operands[0], operands[1], operands[2]);
  if (function == Function::cast) return cast(w, operands[0], from, to);
  if (function == Function::bitcast) return w.convert("arith.bitcast", operands[0], element_type(to));
  if (is_comparison(function)) return w.compare(spelling_of(function, from), operands[0], operands[1]);
  return is_float(from) ? apply_to_floats(w, function, operands, from, fidelity)
                        : apply_to_integers(w, function, operands, from);
}

Ssa is_before(Writer& w, const Ssa& left, const Ssa& right, DType dtype) {
  if (!is_float(dtype)) return w.compare(spelling_of(Function::less, dtype), left, right);
  return w.apply("arith.andi", {w.compare("ord", left, left), w.compare("ult", left, right)});
}

}  // namespace tenon::mlir

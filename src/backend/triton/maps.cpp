#include "backend/triton/maps.h"

#include <fmt/core.h>

#include <cmath>

#include "ops/math.h"
#include "support/text.h"

namespace tenon::triton {
namespace {

std::string cast(KernelText& kernel, const std::string& x, DType from, DType to) {
  if (from == to) return x;
  if (is_half(from))
    return cast(kernel, kernel.let(from == DType::bf16 ? "from_bf16(" + x + ")" : x + ".to(tl.float32)"), DType::f32,
                to);
  if (is_half(to)) {
    const std::string single = cast(kernel, x, from, DType::f32);
    return kernel.let(to == DType::bf16 ? "to_bf16(" + single + ")" : single + ".to(tl.float16)");
  }
  if (to == DType::boolean) return kernel.let(fmt::format("{} != {}", x, filled({from, 0})));
  if (!is_float(from) || is_float(to)) return kernel.let(fmt::format("{}.to({})", x, triton_type(to)));
  const std::string low = filled(Scalar::of(from, Scalar::lowest(to).to_double()));
  const std::string end = filled(Scalar::of(from, std::ldexp(1, 8 * size_of(to) - (is_signed(to) ? 1 : 0))));
  const std::string raised = kernel.let(fmt::format("tl.where({0} < {1}, {1}, {0})", x, low));
  const std::string held = kernel.let(fmt::format("tl.where({0} < {1}, {0}, 0.0)", raised, end));
  return kernel.let(
      fmt::format("tl.where({} >= {}, {}, {}.to({}))", x, end, filled(Scalar::highest(to)), held, triton_type(to)));
}

std::string divide_integers(KernelText& kernel, Function function, DType dtype, const std::string& a,
                            const std::string& b) {
  // Dividing the least integer by -1 would overflow.
  const std::string skipped = is_signed(dtype) ? fmt::format("({0} == 0) | ({0} == -1)", b) : b + " == 0";
  const std::string divisor = kernel.let(fmt::format("tl.where({}, 1, {})", skipped, b));
  if (function == Function::remainder) return a + " % " + divisor;
  if (!is_signed(dtype)) return a + " // " + divisor;
  return fmt::format("tl.where({1} == -1, 0 - {0}, {0} // {2})", a, b, divisor);
}

std::string shift(KernelText& kernel, Function function, DType dtype, const std::string& x, const Element& amount) {
  const std::string& count = amount.code;
  const uint64_t last = 8 * size_of(dtype) - 1;
  const std::string_view sign = function == Function::shift_left ? "<<" : ">>";
  if (amount.constant && amount.constant->bits <= last) return fmt::format("{} {} {}", x, sign, amount.constant->bits);
  const std::string inside = kernel.let(fmt::format("{} & {}", count, last));
  if (function == Function::shift_right && is_signed(dtype))
    return fmt::format("{0} >> tl.where({1} == {2}, {1}, {3})", x, inside, count, last);
  return fmt::format("tl.where({0} == {1}, {2} {3} {0}, 0)", inside, count, x, sign);
}

/// The function's code, in which {0}, {1} and {2} stand for the operands, or nothing if it takes Tenon's formula.
/// Triton's own division, square root and exp are approximate, and its interpreter has no tanh or pow.
std::string pattern_of(const Node& node, DType dtype) {
  using enum Function;
  const bool is_single = dtype == DType::f32;
  const bool floats = is_float(dtype);
  switch (node.function) {
    case add: return "{0} + {1}";
    case subtract: return "{0} - {1}";
    case multiply: return "{0} * {1}";
    case divide: return is_single ? "tl.div_rn({0}, {1})" : "{0} / {1}";
    case negate: return floats ? "{0} * -1.0" : "0 - {0}";
    case abs: return "tl.abs({0})";
    case max: return floats ? "tl.where(({0} > {1}) | ({0} != {0}), {0}, {1})" : "tl.where({0} > {1}, {0}, {1})";
    case min: return floats ? "tl.where(({0} < {1}) | ({0} != {0}), {0}, {1})" : "tl.where({0} < {1}, {0}, {1})";
    case fma: return "tl.fma({0}, {1}, {2})";
    case sqrt: return is_single ? "tl.sqrt_rn({0})" : "tl.sqrt({0})";
    case floor: return "tl.floor({0})";
    case ceil: return "tl.ceil({0})";
    case round: return is_single ? "round_even({0}, 2.0**23)" : "round_even({0}, 2.0**52)";
    case trunc: return "tl.where({0} < 0, tl.ceil({0}), tl.floor({0}))";
    case equal: return "{0} == {1}";
    case not_equal: return "{0} != {1}";
    case less: return "{0} < {1}";
    case less_equal: return "{0} <= {1}";
    case bit_and: return "{0} & {1}";
    case bit_or: return "{0} | {1}";
    case bit_xor: return "{0} ^ {1}";
    case bit_not: return "{0} ^ " + filled(Scalar::of_integer(dtype, -1));
    case select: return "tl.where({0}, {1}, {2})";
    case bitcast: return fmt::format("{{0}}.to({}, bitcast=True)", triton_type(node.type.dtype));
    case log:
    case erf:
    case sin:
    case cos: return node.strict ? "" : fmt::format("tl.{}({{0}})", traits(node.function).name);
    default: return "";
  }
}

/// Whether a plain number beside a tensor of its type means the same as a tile of it.
bool takes_number(Function function, Scalar value) {
  using enum Function;
  const bool is_operator = function == add || function == subtract || function == multiply || is_comparison(function);
  const double size = std::abs(value.to_double());
  const bool is_plain = value.bits == 0 || (size > 1e-30 && size < 1e9);
  return is_operator && is_plain && (value.dtype == DType::f32 || is_signed(value.dtype));
}

std::string formula_function(torch::Module& module, Function function, DType dtype) {
  const std::string wish = fmt::format("{}_{}", traits(function).name, name_of(dtype));
  return module.function("triton " + wish, wish, [&](const std::string& name) {
    KernelText text(/*is_wide=*/false);
    std::vector<Element> arguments = {{"x"}, {"y"}};
    arguments.resize(traits(function).arity);
    text.line("return " + Maps{module, text}.apply(formula_of(function, dtype), arguments).code);
    return fmt::format("@triton.jit\ndef {}({}):\n{}", name, arguments.size() == 1 ? "x" : "x, y",
                       torch::indented(text.text(), 1));
  });
}

}  // namespace

bool has_code(const Node& node) { return !(node.is(Function::remainder) && is_float(node.type.dtype)); }

Element Maps::apply(const Node& node, DType dtype, const std::vector<Element>& operands) const {
  const Function function = node.function;
  Element result;
  torch::Texts codes;
  bool has_number = false;
  for (const Element& operand : operands) {
    result.reach |= operand.reach;
    const bool is_number = !has_number && operand.constant && takes_number(function, *operand.constant);
    codes.push_back(is_number ? torch::literal(*operand.constant) : operand.code);
    has_number |= is_number;
  }
  if (function == Function::cast) return {cast(kernel, codes[0], dtype, node.type.dtype), result.reach};
  if (function == Function::shift_left || function == Function::shift_right) {
    result.code = shift(kernel, function, dtype, codes[0], operands[1]);
  } else if (is_integer(dtype) && (function == Function::divide || function == Function::remainder)) {
    result.code = divide_integers(kernel, function, dtype, codes[0], codes[1]);
  } else if (const std::string pattern = pattern_of(node, dtype); pattern.empty()) {
    result.code = fmt::format("{}({})", formula_function(module, function, dtype), join(codes, ", "));
  } else {
    codes.resize(3);
    result.code = fmt::format(fmt::runtime(pattern), codes[0], codes[1], codes[2]);
  }
  result.code = kernel.let(result.code);
  return result;
}

Element Maps::combine(Function function, DType dtype, const Element& left, const Element& right) const {
  return apply({.op = Op::map, .type = {dtype}, .function = function}, dtype, {left, right});
}

Element Maps::apply(const Graph& formula, const std::vector<Element>& arguments) const {
  std::vector<Element> values;
  for (int32_t index = 0; index < formula.size(); ++index) {
    const Node& node = formula[{index}];
    std::vector<Element> operands;
    for (const NodeId operand : node.operands) operands.push_back(values[operand.index]);
    if (node.op == Op::map) {
      values.push_back(apply(node, formula[node.operands.back()].type.dtype, operands));
    } else {
      values.push_back(node.op == Op::input ? arguments[node.integers[0]] : constant_element(node.scalar));
    }
  }
  return values[formula.outputs()[0].node.index];
}

}  // namespace tenon::triton

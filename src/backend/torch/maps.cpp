// The scalar functions in PyTorch.
#include <fmt/core.h>

#include <algorithm>

#include "backend/torch/expressions.h"
#include "ops/math.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::torch {
namespace {

std::string cast(const std::string& x, DType from, DType to) {
  const std::string type = torch_type(carrier_of(to));
  if (is_float(from) && is_integer(to))
    return fmt::format("saturate({}, {}{})", x, type, is_signed(to) ? "" : ", signed=False");
  // Tenon rounds to a half by way of f32.
  if (is_half(to) && from != DType::f32) return fmt::format("{}.to({})", cast(x, from, DType::f32), type);
  if (from == DType::u64 && is_float(to)) return fmt::format("u64_to_float({}, {})", x, type);
  const bool extends = is_carried_signed(from) && from != DType::u64;
  return fmt::format("{}.to({})", extends ? "zero_extend(" + x + ")" : x, type);
}

/// The function's code, in which {0}, {1} and {2} stand for the operands, and {3} for what opens an error's message.
std::string pattern_of(Function function, DType dtype) {
  using enum Function;
  const bool floats = is_float(dtype);
  const bool flipped = is_carried_signed(dtype);
  const std::string divider = flipped ? "divide_unsigned" : "divide";
  switch (function) {
    case add: return "{0} + {1}";
    case subtract: return "{0} - {1}";
    case multiply: return "{0} * {1}";
    case divide: return floats ? "{0} / {1}" : divider + "({0}, {1}, {3})";
    case remainder:
      return floats ? "float_remainder({0}, {1})" : fmt::format("remainder({}, {{0}}, {{1}}, {{3}})", divider);
    case negate: return "-{0}";
    case abs: return floats || is_signed(dtype) ? "{0}.abs()" : "{0}";
    case max:
    case min: return combiner_of(function, dtype) + "({0}, {1})";
    case fma: return "fma({0}, {1}, {2})";
    case equal: return "{0} == {1}";
    case not_equal: return "{0} != {1}";
    case less: return flipped ? "flip_sign({0}) < flip_sign({1})" : "{0} < {1}";
    case less_equal: return flipped ? "flip_sign({0}) <= flip_sign({1})" : "{0} <= {1}";
    case bit_and: return "{0} & {1}";
    case bit_or: return "{0} | {1}";
    case bit_xor: return "{0} ^ {1}";
    case bit_not: return "~{0}";
    case shift_left: return "shift_left({0}, {1})";
    case shift_right: return is_signed(dtype) ? "shift_right({0}, {1})" : "shift_right_unsigned({0}, {1})";
    case select: return "torch.where({0}, {1}, {2})";
    case softmax_exp: return "softmax_exp({0})";
    case pow: return "torch.pow({0}, {1})";
    default: return fmt::format("torch.{}({{0}})", traits(function).name);
  }
}

/// Whether a plain number in that place means to PyTorch what a tensor does.
bool takes_number(const Node& node, size_t position, Scalar value) {
  using enum Function;
  if (value.dtype == DType::boolean || is_half(value.dtype) || is_carried_signed(value.dtype)) return false;
  // PyTorch may divide by way of a reciprocal where one side is a number.
  if (node.is(divide)) return is_float(value.dtype) && (position == 0 ? value.to_double() == 1 : !node.strict);
  constexpr Function kOperators[] = {add, subtract, multiply, bit_and, bit_or, bit_xor};
  return is_comparison(node.function) || std::ranges::count(kOperators, node.function) > 0 ||
         (node.is(select) && position > 0);
}

/// The operands, with broadcasting left to PyTorch wherever the result still gets the node's shape.
Texts operands_of(Body& body, const Node& node) {
  std::vector<Unexpanded> parts;
  for (const NodeId id : node.operands) parts.push_back(unexpanded(body, id));
  bool covers = std::ranges::any_of(parts, [&](const Unexpanded& part) {
    return !fill_value(body, part.id) && body.node(part.id).type.rank() == node.type.rank();
  });
  for (size_t axis = 0; axis < node.shape().size(); ++axis)
    covers &=
        std::ranges::any_of(parts, [&](const Unexpanded& part) { return part.shape[axis] == node.shape()[axis]; });

  Texts texts;
  bool has_number = false;
  for (size_t position = 0; position < parts.size(); ++position) {
    const std::optional<Scalar> value = fill_value(body, parts[position].id);
    if (position == 0 && !covers) {
      texts.push_back(body.tensor(node.operands[0]));
    } else if (!value) {
      texts.push_back(body.tensor(parts[position].id));
    } else if (!has_number && takes_number(node, position, *value)) {
      texts.push_back(literal(*value));
      has_number = true;
    } else {
      texts.push_back(full(body, {value->dtype, {}}, literal(*value)));
    }
  }
  return texts;
}

}  // namespace

std::string combiner_of(Function function, DType dtype) {
  if (function == Function::add) return "torch.add";
  if (function == Function::multiply) return "torch.mul";
  const std::string name = function == Function::max ? "maximum" : "minimum";
  return is_float(dtype) ? name : is_carried_signed(dtype) ? name + "_unsigned" : "torch." + name;
}

std::string map_expression(Body& body, const Node& node) {
  const DType dtype = body.node(node.operands.back()).type.dtype;
  if (node.is(Function::cast)) return cast(body.tensor(node.operands[0]), dtype, node.type.dtype);
  if (node.is(Function::bitcast))
    return fmt::format("{}.view({})", body.tensor(node.operands[0]), torch_type(carrier_of(node.type.dtype)));
  if (node.is(Function::max) && is_float(dtype) && fill_value(body, node.operands[1]) == Scalar{dtype, 0})
    return fmt::format("relu({})", body.tensor(node.operands[0]));

  // PyTorch's square root on a CPU may be off by one in the last place.
  if (node.is(Function::sqrt) && node.strict && dtype == DType::f32)
    return fmt::format("{}.double().sqrt().float()", body.tensor(node.operands[0]));

  Texts operands = operands_of(body, node);
  if (node.strict && has_formula(node.function)) {
    const std::string name = fmt::format("exact_{}_{}", traits(node.function).name, name_of(dtype));
    return fmt::format("{}({})", formula_function(body.module(), formula_of(node.function, dtype), name),
                       join(operands, ", "));
  }
  operands.resize(3);
  return fmt::format(fmt::runtime(pattern_of(node.function, dtype)), operands[0], operands[1], operands[2],
                     string_literal(place_of(node.origin)));
}

}  // namespace tenon::torch

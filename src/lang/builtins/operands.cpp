#include "lang/builtins/operands.h"

#include <algorithm>

#include "ops/arithmetic.h"
#include "ops/elementwise.h"
#include "support/error.h"

namespace tenon::lang {
namespace {

bool is_constant(const Argument& argument) { return argument.value.number() || argument.value.is<bool>(); }
bool is_tensor(const Argument& argument) { return argument.value.is<Value>(); }

/// The value of `result`, whose graph has only scalar fills and maps.
Object fold(Value result) {
  std::vector<Scalar> values;
  for (int32_t index = 0; index <= result.id.index; ++index) {
    const Node& node = (*result.graph)[{index}];
    std::vector<Scalar> operands;
    for (const NodeId operand : node.operands) operands.push_back(values[operand.index]);
    values.push_back(node.op == Op::fill ? node.scalar : compute(node.function, node.type.dtype, operands));
  }
  const Scalar value = values.back();
  if (value.dtype == DType::boolean) return value.bits != 0;
  return is_float(value.dtype) ? Object(value.to_double()) : Size(value.to_integer());
}

}  // namespace

DType common_dtype(const Call& call, std::span<const Argument> operands, Promotion promotion) {
  std::optional<DType> tensors;
  DType numbers = promotion == Promotion::to_float ? DType::f32 : DType::boolean;
  for (const Argument& operand : operands) {
    const std::optional<DType> dtype = operand.value.is<List>() ? std::nullopt : natural_dtype(operand.value);
    if (!dtype) {
      throw call.mismatch(operand, "a tensor or a number")
          .detail(operand.value.is<List>() ? "tensor(list) makes a tensor of a list" : "");
    }
    if (!is_tensor(operand)) {
      numbers = std::max(numbers, *dtype);
    } else if (tensors && tensors != dtype) {
      throw error_at(call.builder.place(), "{} needs one element type, but {} is not {}", call.name(),
                     name_of(*tensors), name_of(*dtype))
          .detail(fmt::format("cast(x, {}) converts a tensor", name_of(std::max(*tensors, *dtype))));
    } else {
      tensors = dtype;
    }
  }
  if (!tensors) return is_float(numbers) ? DType::f64 : numbers;
  const bool holds_numbers = is_float(part_type(*tensors)) || (!is_float(numbers) && *tensors != DType::boolean);
  return holds_numbers ? *tensors : numbers;
}

Size plainer(const Size& left, const Size& right) {
  const auto obscurity = [](const Size& size) {
    if (size.constant()) return 0;
    return any_atom(size, [](const Atom& atom) { return atom.kind != Atom::Kind::symbol; }) ? 2 : 1;
  };
  return left == right || obscurity(left) <= obscurity(right) ? left : right;
}

void align_shapes(const Call& call, std::span<Value> values, int skipped) {
  int rank = 0;
  for (const Value& value : values) rank = std::max(rank, value.rank());
  for (int axis = -skipped - 1; axis >= -rank; --axis) {
    const auto has_axis = [&](Value value) { return value.rank() >= -axis && value.size(axis) != 1; };
    const auto message = [&] { return call.name() + " needs sizes that are equal or 1, but {0} is not {1}"; };
    std::optional<Size> size;
    for (const Value& value : values) {
      if (!has_axis(value) || size == value.size(axis)) continue;
      if (size) call.builder.agree(*size, value.size(axis), message());
      size = size ? plainer(*size, value.size(axis)) : value.size(axis);
    }
    for (Value& value : values) {
      if (has_axis(value) && value.size(axis) != size) value = call.builder.fit(value, axis, *size, message());
    }
  }
}

Value align_to(const Call& call, Value x, const Shape& shape, std::string_view role) {
  const std::string refusal = fmt::format("{} needs {} to fit {}", call.name(), role, to_string(shape));
  if (x.rank() > shape.size()) fail("{}, but it has more axes", refusal);
  for (int axis = -x.rank(); axis < 0; ++axis) {
    if (x.size(axis) != 1) x = call.builder.fit(x, axis, shape.end()[axis], refusal + ", but {0} is not {1}");
  }
  return x;
}

Value tensor_like(const Call& call, std::string_view slot, Value like) {
  const Value* tensor = call[slot].get<Value>();
  if (tensor != nullptr && tensor->dtype() == like.dtype()) return *tensor;
  throw call.mismatch(slot, fmt::format("a tensor of {}", name_of(like.dtype())));
}

Object elementwise(const Call& call, std::span<const Argument> operands, Promotion promotion, const Formula& formula) {
  const DType dtype = common_dtype(call, operands, promotion);
  std::vector<Value> values;
  if (std::ranges::all_of(operands, is_constant)) {
    Graph scratch;
    for (const Argument& operand : operands) values.push_back(to_tensor(scratch, operand.value, dtype));
    return fold(formula(values));
  }
  for (const Argument& operand : operands) values.push_back(to_tensor(call.graph(), operand.value, dtype));
  align_shapes(call, values);
  const Value result = formula(values);
  return result.dtype() == DType::f64 && std::ranges::none_of(operands, is_tensor) ? Object(Real{result}) : result;
}

Object extreme_of_two(const Call& call, Function function) {
  const Size* left = call.arguments()[0].value.get<Size>();
  const Size* right = call.arguments()[1].value.get<Size>();
  if (left != nullptr && right != nullptr) return function == Function::max ? max(*left, *right) : min(*left, *right);
  return elementwise(call, call.arguments(), Promotion::none, [&](auto x) { return map(function, {x[0], x[1]}); });
}

}  // namespace tenon::lang

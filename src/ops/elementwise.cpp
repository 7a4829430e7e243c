#include "ops/elementwise.h"

#include <algorithm>

#include "ir/complex.h"
#include "ops/movement.h"
#include "ops/small_types.h"
#include "support/error.h"

namespace tenon {

Value map(Function function, std::vector<Value> operands) {
  const std::string_view name = traits(function).name;
  expect(operands.size() == traits(function).arity, "a function gets all its operands");
  const DType dtype = operands.back().dtype();
  const size_t first = function == Function::select ? 1 : 0;
  if (first == 1 && operands[0].dtype() != DType::boolean) {
    fail("a condition must be bool, but this one is {}", to_string(operands[0].type()));
  }
  for (size_t position = first; position < operands.size(); ++position) {
    if (operands[position].dtype() == dtype) continue;
    fail("{} needs one element type, but got {} and {}", name, to_string(operands[position].type()),
         to_string(operands.back().type()));
  }
  const DType result = result_type(function, dtype);
  if (!accepts(function, dtype)) {
    if (!is_half(dtype) || !accepts(function, DType::f32)) fail("{} is not defined for {}", name, name_of(dtype));
    std::ranges::transform(operands, operands.begin(), widen);
    return cast(map(function, std::move(operands)), result);
  }
  Shape shape = operands[0].shape();
  for (const Value& operand : operands) {
    if (operand.shape() != shape) shape = broadcast_shapes(*operand.graph, shape, operand.shape());
  }
  for (Value& operand : operands) operand = broadcast_to(operand, shape);
  return emit({.op = Op::map, .type = {result, std::move(shape)}, .function = function}, operands);
}

Value cast(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (is_small(dtype)) return encode(x, dtype);
  if (is_small(x.dtype())) return cast(decode(x), dtype);
  return emit({.op = Op::map, .type = {dtype, x.shape()}, .function = Function::cast}, {x});
}

Value bitcast(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  const auto is_plain = [](DType type) { return type != DType::boolean && !is_complex(type); };
  if (size_of(dtype) != size_of(x.dtype()) || !is_plain(dtype) || !is_plain(x.dtype())) {
    fail("the bits of {} cannot be read as {}", name_of(x.dtype()), name_of(dtype));
  }
  return emit({.op = Op::map, .type = {dtype, x.shape()}, .function = Function::bitcast}, {x});
}

Value widen(Value x) { return is_half(x.dtype()) ? cast(x, DType::f32) : x; }

std::vector<Value> Operand::resolve(std::initializer_list<Operand> operands) {
  const Operand* like = std::ranges::find_if(operands, [](const Operand& operand) { return operand.value_.graph; });
  expect(like != operands.end(), "one operand is a value");
  std::vector<Value> values;
  for (const Operand& operand : operands) {
    values.push_back(operand.value_.graph != nullptr ? operand.value_ : fill_like(like->value_, operand.number_));
  }
  return values;
}

Value where(Value condition, Operand a, Operand b) {
  std::vector<Value> operands = Operand::resolve({a, b});
  operands.insert(operands.begin(), condition);
  return map(Function::select, std::move(operands));
}

}  // namespace tenon

#include "ops/arithmetic.h"

#include <cmath>
#include <type_traits>

#include "ops/math.h"
#include "support/error.h"

namespace tenon {
namespace {

/// Applies a function of up to three elements of type `T` at each position.
template <typename T>
class Elements {
 public:
  Elements(std::span<const Tensor> operands, Tensor& result) : operands_(operands), result_(result) {}

  template <typename Apply>
  void each(Apply apply) const {
    std::byte* out = result_.mutable_data();
    for (int64_t position = 0, count = result_.count(); position < count; ++position) {
      const auto value = invoke(apply, position);
      std::memcpy(out + position * sizeof value, &value, sizeof value);
    }
  }

 private:
  T at(int operand, int64_t position) const {
    T value;
    std::memcpy(&value, operands_[operand].data() + position * sizeof value, sizeof value);
    return value;
  }

  template <typename Apply>
  auto invoke(Apply apply, int64_t position) const {
    if constexpr (std::is_invocable_v<Apply, T>) {
      return apply(at(0, position));
    } else if constexpr (std::is_invocable_v<Apply, T, T>) {
      return apply(at(0, position), at(1, position));
    } else {
      return apply(at(0, position), at(1, position), at(2, position));
    }
  }

  std::span<const Tensor> operands_;
  Tensor& result_;
};

template <typename T>
void compute_order(Function function, const Elements<T>& elements) {
  switch (function) {
    case Function::max: return elements.each([](T a, T b) { return a > b || std::isnan(a) ? a : b; });
    case Function::min: return elements.each([](T a, T b) { return a < b || std::isnan(a) ? a : b; });
    case Function::equal: return elements.each([](T a, T b) { return a == b; });
    case Function::not_equal: return elements.each([](T a, T b) { return a != b; });
    case Function::less: return elements.each([](T a, T b) { return a < b; });
    case Function::less_equal: return elements.each([](T a, T b) { return a <= b; });
    default: unreachable("the function takes this element type");
  }
}

template <typename T>
void compute_floats(Function function, const Elements<T>& elements) {
  switch (function) {
    case Function::add: return elements.each([](T a, T b) { return a + b; });
    case Function::subtract: return elements.each([](T a, T b) { return a - b; });
    case Function::multiply: return elements.each([](T a, T b) { return a * b; });
    case Function::divide: return elements.each([](T a, T b) { return a / b; });
    case Function::remainder: return elements.each([](T a, T b) { return std::fmod(a, b); });
    case Function::negate: return elements.each([](T a) { return -a; });
    case Function::abs: return elements.each([](T a) { return std::fabs(a); });
    case Function::fma: return elements.each([](T a, T b, T c) { return std::fma(a, b, c); });
    case Function::sqrt: return elements.each([](T a) { return std::sqrt(a); });
    case Function::floor: return elements.each([](T a) { return std::floor(a); });
    case Function::ceil: return elements.each([](T a) { return std::ceil(a); });
    case Function::round: return elements.each([](T a) { return std::nearbyint(a); });
    case Function::trunc: return elements.each([](T a) { return std::trunc(a); });
    default: return compute_order(function, elements);
  }
}

/// Whether dividing by `divisor` negates, which overflows for the least integer and so is done apart.
template <typename T>
bool negates(T divisor) {
  if (divisor == 0) fail("integer division by zero");
  return std::is_signed_v<T> && divisor == static_cast<T>(-1);
}

template <typename T>
void compute_integers(Function function, const Elements<T>& elements) {
  using Wide = uint64_t;
  constexpr Wide kWidth = 8 * sizeof(T);
  switch (function) {
    case Function::add: return elements.each([](T a, T b) -> T { return Wide(a) + Wide(b); });
    case Function::subtract: return elements.each([](T a, T b) -> T { return Wide(a) - Wide(b); });
    case Function::multiply: return elements.each([](T a, T b) -> T { return Wide(a) * Wide(b); });
    case Function::divide: return elements.each([](T a, T b) -> T { return negates(b) ? T(-Wide(a)) : a / b; });
    case Function::remainder: return elements.each([](T a, T b) -> T { return negates(b) ? 0 : a % b; });
    case Function::negate: return elements.each([](T a) -> T { return -Wide(a); });
    case Function::abs: return elements.each([](T a) -> T { return a > 0 ? Wide(a) : -Wide(a); });
    case Function::bit_and: return elements.each([](T a, T b) -> T { return a & b; });
    case Function::bit_or: return elements.each([](T a, T b) -> T { return a | b; });
    case Function::bit_xor: return elements.each([](T a, T b) -> T { return a ^ b; });
    case Function::bit_not: return elements.each([](T a) -> T { return ~a; });
    case Function::shift_left: return elements.each([](T a, T b) -> T { return Wide(b) < kWidth ? Wide(a) << b : 0; });
    case Function::shift_right:
      return elements.each([](T a, T b) -> T { return Wide(b) < kWidth ? a >> b : a >> (kWidth - 1) >> 1; });
    default: return compute_order(function, elements);
  }
}

Scalar convert(Scalar value, DType dtype) {
  if (is_float(value.dtype)) return Scalar::of(dtype, value.to_double());
  if (value.dtype != DType::u64 || !is_float(dtype)) return Scalar::of_integer(dtype, value.to_integer());
  return Scalar::of(dtype, dtype == DType::f64 ? static_cast<double>(value.bits) : static_cast<float>(value.bits));
}

/// The functions that treat every element type alike.
Scalar compute_untyped(Function function, DType result, std::span<const Tensor> operands, int64_t position) {
  const Scalar first = operands[0].at(position);
  if (function == Function::select) return operands[first.bits != 0 ? 1 : 2].at(position);
  if (function == Function::cast) return convert(first, result);
  return {result, function == Function::bit_not ? first.bits ^ 1 : first.bits};
}

}  // namespace

Tensor compute(Function function, DType result, std::span<const Tensor> operands) {
  const DType dtype = operands[0].dtype();
  Tensor out = Tensor::allocate(result, operands[0].extents());
  if (traits(function).domain == Domain::any || (function == Function::bit_not && dtype == DType::boolean)) {
    for (int64_t position = 0, count = out.count(); position < count; ++position) {
      out.set(position, compute_untyped(function, result, operands, position));
    }
    return out;
  }
  if (function == Function::abs && is_integer(dtype) && !is_signed(dtype)) return operands[0];
  switch (dtype) {
    case DType::f32: compute_floats<float>(function, {operands, out}); break;
    case DType::f64: compute_floats<double>(function, {operands, out}); break;
    case DType::i8: compute_integers<int8_t>(function, {operands, out}); break;
    case DType::i16: compute_integers<int16_t>(function, {operands, out}); break;
    case DType::i32: compute_integers<int32_t>(function, {operands, out}); break;
    case DType::i64: compute_integers<int64_t>(function, {operands, out}); break;
    case DType::boolean:
    case DType::u8: compute_integers<uint8_t>(function, {operands, out}); break;
    case DType::u16: compute_integers<uint16_t>(function, {operands, out}); break;
    case DType::u32: compute_integers<uint32_t>(function, {operands, out}); break;
    case DType::u64: compute_integers<uint64_t>(function, {operands, out}); break;
    default: unreachable("f16 and bf16 are only converted and selected");
  }
  return out;
}

Scalar compute(Function function, DType result, std::span<const Scalar> operands) {
  if (!has_formula(function)) {
    std::vector<Tensor> tensors;
    for (const Scalar& operand : operands) tensors.push_back(Tensor::borrow(operand.dtype, {}, &operand.bits));
    return compute(function, result, tensors).at(0);
  }
  const Graph& formula = formula_of(function, result);
  std::vector<Scalar> values;
  for (int32_t index = 0; index < formula.size(); ++index) {
    const Node& node = formula[{index}];
    std::vector<Scalar> arguments;
    for (const NodeId operand : node.operands) arguments.push_back(values[operand.index]);
    if (node.op == Op::map) {
      values.push_back(compute(node.function, node.type.dtype, arguments));
    } else {
      values.push_back(node.op == Op::input ? operands[node.integers[0]] : node.scalar);
    }
  }
  return values[formula.outputs()[0].node.index];
}

}  // namespace tenon

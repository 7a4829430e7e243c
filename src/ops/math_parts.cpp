#include "ops/math_parts.h"

#include <iterator>

namespace tenon::math {

bool is_single(Value x) { return x.dtype() == DType::f32; }

Format format_of(Value x) {
  return is_single(x) ? Format{DType::i32, 23, 127, 0x1.8p23} : Format{DType::i64, 52, 1023, 0x1.8p52};
}

Value bits_of(Value x) { return bitcast(x, format_of(x).integer); }

Value flip_sign(Value x, Value sign) {
  const Value top_bit = fill(*x.graph, Scalar::lowest(sign.dtype()));
  return bitcast(bits_of(x) ^ (sign & top_bit), x.dtype());
}

Value at_least(Value x, double bound) {
  const Value least = fill_like(x, bound);
  return where(x < least, least, x);
}

Value at_most(Value x, double bound) {
  const Value most = fill_like(x, bound);
  return where(most < x, most, x);
}

Value polynomial(Value x, std::initializer_list<double> coefficients) {
  auto coefficient = std::rbegin(coefficients);
  Value sum = fill_like(x, *coefficient);
  while (++coefficient != std::rend(coefficients)) sum = fma(sum, x, *coefficient);
  return sum;
}

Pair exact_product(Value a, Value b) {
  const Value high = a * b;
  return {high, fma(a, b, -high)};
}

Pair exact_sum(Value larger, Value smaller) {
  const Value high = larger + smaller;
  return {high, (larger - high) + smaller};
}

Pair ln2_like(Value x) {
  if (is_single(x)) return {fill_like(x, 0x1.62e43p-1), fill_like(x, -0x1.05c61p-29)};
  return {fill_like(x, 0x1.62e42fefa39efp-1), fill_like(x, 0x1.abc9e3b39803fp-56)};
}

}  // namespace tenon::math

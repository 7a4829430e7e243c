// The patterns for softmax, the norms and GELU.
#include <cmath>
#include <numbers>
#include <vector>

#include "ops/neural.h"
#include "opt/patterns.h"

namespace tenon {
namespace {

using Match = std::optional<Value>;

bool is(Value value, Function function) { return value.node().is(function) && !value.node().strict; }

std::optional<double> number_in(Value value) {
  return value.node().op == Op::fill ? std::optional(value.node().scalar.to_double()) : std::nullopt;
}

/// Whether a constant is `wanted`, as nearly as its type can say.
bool is_about(double number, double wanted, DType dtype) {
  return std::abs(number - wanted) <= std::abs(wanted) * (dtype == DType::f64 ? 1e-15 : 2e-7);
}

/// A value as a constant times other values.
struct Product {
  double coefficient = 1;
  std::vector<Value> factors;
};

void collect_factors(Value value, int depth, Product& product) {
  if (const std::optional<double> number = number_in(value)) {
    product.coefficient *= *number;
  } else if (depth > 0 && is(value, Function::multiply)) {
    collect_factors(value.operand(0), depth - 1, product);
    collect_factors(value.operand(1), depth - 1, product);
  } else if (depth > 0 && is(value, Function::divide) && number_in(value.operand(1))) {
    collect_factors(value.operand(0), depth - 1, product);
    product.coefficient /= *number_in(value.operand(1));
  } else {
    product.factors.push_back(value);
  }
}

Product factors_of(Value value, int depth) {
  Product product;
  collect_factors(value, depth, product);
  return product;
}

/// A value as another plus a constant.
std::optional<std::pair<Value, double>> as_offset(Value value) {
  for (size_t side = 0; side < 2 && is(value, Function::add); ++side) {
    if (const std::optional<double> number = number_in(value.operand(side)))
      return std::pair(value.operand(1 - side), *number);
  }
  return std::nullopt;
}

/// A value as one thing over the broadcast of another, whether by division or by a reciprocal.
std::optional<std::pair<Value, Value>> as_ratio(Value value) {
  const auto is_broadcast = [](Value side) { return side.node().op == Op::broadcast; };
  if (is(value, Function::divide) && is_broadcast(value.operand(1)))
    return std::pair(value.operand(0), value.operand(1).operand());
  for (size_t side = 0; side < 2 && is(value, Function::multiply); ++side) {
    if (!is_broadcast(value.operand(side))) continue;
    const Value scale = value.operand(side).operand();
    if (is(scale, Function::divide) && number_in(scale.operand(0)) == 1)
      return std::pair(value.operand(1 - side), scale.operand(1));
  }
  return std::nullopt;
}

/// What `value` is the reduction of, by `function` along `axis`.
Match reduced(Value value, Function function, int axis) {
  const Node& node = value.node();
  return node.op == Op::reduce && node.function == function && node.axis() == axis && !node.strict
             ? Match(value.operand())
             : std::nullopt;
}

/// What `value` holds the row means of.
Match averaged(Value value) {
  const Product product = factors_of(value, 1);
  const Match rows =
      product.factors.size() == 1 ? reduced(product.factors[0], Function::add, value.rank() - 1) : std::nullopt;
  const std::optional<int64_t> length = rows ? rows->size(-1).constant() : std::nullopt;
  return length && is_about(product.coefficient * static_cast<double>(*length), 1, value.dtype()) ? rows : std::nullopt;
}

/// If `value` is x less a broadcast of something, gives that.
Match subtracted(Value value) {
  return is(value, Function::subtract) && value.operand(1).node().op == Op::broadcast
             ? Match(value.operand(1).operand())
             : std::nullopt;
}

}  // namespace

Match match_softmax(Value value) {
  const auto ratio = as_ratio(value);
  if (!ratio || !is(ratio->first, Function::exp) || ratio->second.node().op != Op::reduce) return std::nullopt;
  const int axis = ratio->second.node().axis();
  const Value shifted = ratio->first.operand();
  const Match shift = subtracted(shifted);
  if (reduced(ratio->second, Function::add, axis) != ratio->first || !shift) return std::nullopt;
  return reduced(*shift, Function::max, axis) == shifted.operand(0) ? Match(softmax(shifted.operand(0), axis))
                                                                    : std::nullopt;
}

Match match_norm(Value value) {
  const auto ratio = as_ratio(value);
  if (!ratio || !is(ratio->second, Function::sqrt)) return std::nullopt;
  const Value x = ratio->first;
  const auto guarded = as_offset(ratio->second.operand());
  const Match squares = guarded ? averaged(guarded->first) : std::nullopt;
  if (!squares || !is(*squares, Function::multiply) || squares->operand(0) != x || squares->operand(1) != x)
    return std::nullopt;
  const Match shift = subtracted(x);
  return shift && averaged(*shift) == x.operand(0) ? layer_norm(x.operand(0), guarded->second)
                                                   : rms_norm(x, guarded->second);
}

Match match_gelu(Value value) {
  const Product product = factors_of(value, 2);
  for (size_t side = 0; side < 2 && product.coefficient == 0.5 && product.factors.size() == 2; ++side) {
    const Value x = product.factors[side];
    const auto gate = as_offset(product.factors[1 - side]);
    if (!gate || gate->second != 1 || !is(gate->first, Function::erf)) continue;
    const Product argument = factors_of(gate->first.operand(), 1);
    if (argument.factors == std::vector{x} && is_about(argument.coefficient, 1 / std::numbers::sqrt2, x.dtype()))
      return gelu(x);
  }
  return std::nullopt;
}

}  // namespace tenon

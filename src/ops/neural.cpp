#include "ops/neural.h"

#include <cmath>
#include <numbers>

#include "ops/composite.h"
#include "ops/elementwise.h"
#include "ops/hints.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "support/error.h"

namespace tenon {
namespace {

/// Calls a composite of one float operand, at no less than f32.
Value call_on_floats(Node node, Value x) {
  if (!is_float(x.dtype())) fail("{} needs floats, but got {}", name_of(node.composite), to_string(x.type()));
  return cast(call(std::move(node), {widen(x)}), x.dtype());
}

Value norm(Composite kind, Value x, double epsilon) {
  const DType computed = x.dtype() == DType::f64 ? DType::f64 : DType::f32;
  return call_on_floats({.composite = kind, .scalar = Scalar::of(computed, epsilon)}, x);
}

}  // namespace

Value relu(Value x) { return maximum(x, 0); }

Value gelu(Value x) {
  const Value wide = widen(x);
  const Value half = wide * 0.5;
  return cast(fma(half, erf(wide * (1 / std::numbers::sqrt2)), half), x.dtype());
}

Value gelu_tanh(Value x) {
  const double slope = std::sqrt(2 / std::numbers::pi);
  const Value wide = widen(x);
  const Value half = wide * 0.5;
  return cast(fma(half, tanh(wide * fma(wide * wide, slope * 0.044715, slope)), half), x.dtype());
}

Value silu(Value x) {
  const Value wide = widen(x);
  return cast(wide * sigmoid(wide), x.dtype());
}

Value softmax(Value x, int64_t axis) {
  return call_on_floats({.composite = Composite::softmax, .integers = {resolve_axis(axis, x.rank())}}, x);
}

Value log_softmax(Value x, int64_t axis) {
  const Along along{{axis}, true};
  const Value wide = widen(x);
  const Value shifted = wide - detach(reduce(Function::max, wide, along));
  return cast(shifted - log(sum(map(Function::softmax_exp, {shifted}), along)), x.dtype());
}

Value layer_norm(Value x, double epsilon) { return norm(Composite::layer_norm, x, epsilon); }
Value rms_norm(Value x, double epsilon) { return norm(Composite::rms_norm, x, epsilon); }

Value standardize(Value x, Value gain, std::vector<int64_t> axes, double epsilon) {
  if (!is_float(x.dtype())) fail("standardize needs floats, but got {}", to_string(x.type()));
  const Value wide = widen(x);
  Shape kept = x.shape();
  for (int64_t& axis : axes) kept[axis = resolve_axis(axis, x.rank())] = 1;
  Node node{
      .composite = Composite::standardize, .integers = std::move(axes), .scalar = Scalar::of(wide.dtype(), epsilon)};
  return cast(call(std::move(node), {wide, broadcast_to(cast(gain, wide.dtype()), kept)}), x.dtype());
}

Value attention(Value q, Value k, Value v, const Scoring& scoring) {
  std::vector<Value> operands = {q, k, v};
  Shape batch;
  for (const Value& operand : operands) {
    if (operand.rank() < 2 || operand.dtype() != q.dtype() || !is_float(q.dtype())) {
      fail("attention needs matrices of one float type, but got {}, {} and {}", to_string(q.type()),
           to_string(k.type()), to_string(v.type()));
    }
    batch = broadcast_shapes(*q.graph, batch, {operand.shape().begin(), operand.shape().end() - 2});
  }
  operands[1] = with_size(k, -1, q.size(-1), "keys have {0} features, but queries have {1}");
  operands[2] = with_size(v, -2, k.size(-2), "there are {0} values, but {1} keys");
  const auto batched = [&](const Size& rows, const Size& columns) {
    Shape shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  for (Value& operand : operands) operand = broadcast_to(widen(operand), batched(operand.size(-2), operand.size(-1)));
  for (const Value& extra : scoring.extras) operands.push_back(broadcast_to(extra, batched(q.size(-2), k.size(-2))));
  Node node{.composite = Composite::attention, .integers = {scoring.nan_as_zero ? 1 : 0}, .body = scoring.score};
  return cast(call(std::move(node), operands), q.dtype());
}

}  // namespace tenon

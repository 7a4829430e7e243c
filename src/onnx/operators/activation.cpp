// Activations, and the operators that turn scores into weights.
#include "onnx/operators.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/neural.h"
#include "ops/reduction.h"
#include "ops/special.h"

namespace tenon::onnx {
namespace {

/// Applies `kFormula` at no less than f32, so that a narrow float is rounded once.
template <Value (*kFormula)(Value, Call&)>
Value widened(Call& call) {
  const Value x = call.floats();
  return cast(kFormula(widen(x), call), x.dtype());
}

Value hard_sigmoid(Value x, double alpha, double beta) { return minimum(maximum(x * alpha + beta, 0), 1); }

Value hard_sigmoid(Value x, Call& call) { return hard_sigmoid(x, call.real("alpha", 0.2), call.real("beta", 0.5)); }
Value hard_swish(Value x, Call& /*call*/) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }
Value leaky_relu(Value x, Call& call) { return where(x < 0, x * call.real("alpha", 0.01), x); }
Value softsign(Value x, Call& /*call*/) { return x / (1 + abs(x)); }
Value thresholded_relu(Value x, Call& call) { return where(x > call.real("alpha", 1), x, 0); }

Value mish(Value x, Call& /*call*/) { return x * tanh(softplus(x)); }
Value elu(Value x, Call& call) { return where(x < 0, call.real("alpha", 1) * expm1(x), x); }

Value celu(Value x, Call& call) {
  const double alpha = call.real("alpha", 1);
  return maximum(x, 0) + minimum(alpha * expm1(x / alpha), 0);
}

Value selu(Value x, Call& call) {
  return call.real("gamma", 1.05070102214813232) * where(x > 0, x, call.real("alpha", 1.67326319217681885) * expm1(x));
}

Value swish(Value x, Call& call) {
  const double alpha = call.real("alpha", 1);
  return alpha == 1 ? silu(x) : x * sigmoid(x * alpha);
}

Value gaussian_unit(Call& call) {
  return call.choice("approximate", {"none", "tanh"}) == "tanh" ? gelu_tanh(call.floats()) : gelu(call.floats());
}

Value parametric_relu(Call& call) {
  const Value x = call.input();
  return where(x < 0, x * broadcast_to(call.input(1), x.shape()), x);
}

Value shrink(Call& call) {
  const Value given = call.input();
  const Value x = is_float(given.dtype()) ? widen(given) : cast(given, DType::f64);
  const double threshold = call.real("lambd", 0.5);
  const double bias = call.real("bias", 0);
  return cast(where(x < -threshold, x + bias, where(x > threshold, x - bias, 0)), given.dtype());
}

Value hardmax(Value x, int64_t axis) {
  return cast(is_equal(iota(*x.graph, x.shape(), axis), arg_extreme(x, {.axis = axis, .keep = true})), x.dtype());
}

/// Before opset 13, a row is everything from the axis on.
template <Value (*kNormalise)(Value, int64_t)>
Value over_rows(Call& call) {
  const Value x = call.floats();
  if (call.opset() >= 13) return kNormalise(x, call.integer("axis", -1));
  const int axis = resolve_axis(call.integer("axis", 1), x.rank());
  return reshape(kNormalise(merge_axes(x, axis, x.rank()), axis), x.shape());
}

constexpr Operator kOperators[] = {
    {"Celu", widened<celu>},
    {"Elu", widened<elu>},
    {"Gelu", gaussian_unit},
    {"HardSigmoid", widened<hard_sigmoid>},
    {"HardSwish", widened<hard_swish>},
    {"Hardmax", over_rows<hardmax>},
    {"LeakyRelu", widened<leaky_relu>},
    {"LogSoftmax", over_rows<log_softmax>},
    {"Mish", widened<mish>},
    {"PRelu", parametric_relu},
    {"Relu", [](Call& call) { return relu(call.input()); }},
    {"Selu", widened<selu>},
    {"Shrink", shrink},
    {"Sigmoid", [](Call& call) { return sigmoid(call.input()); }},
    {"Softmax", over_rows<softmax>},
    {"Softplus", [](Call& call) { return softplus(call.floats()); }},
    {"Softsign", widened<softsign>},
    {"Swish", widened<swish>},
    {"Tanh", [](Call& call) { return tanh(call.input()); }},
    {"ThresholdedRelu", widened<thresholded_relu>},
};

}  // namespace

std::span<const Operator> activation_operators() { return kOperators; }

}  // namespace tenon::onnx

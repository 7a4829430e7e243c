// ONNX Runtime's activations, its products with an activation fused in, and its copies of standard operators.
#include "onnx/operators.h"
#include "onnx/operators/microsoft.h"
#include "ops/elementwise.h"
#include "ops/linear.h"
#include "ops/neural.h"
#include "ops/special.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

template <Value (*kActivation)(Value)>
Value biased(Call& call) {
  return cast(kActivation(plus_input(call, widen(call.floats()), 1)), call.input().dtype());
}

Value gated_gelu(Value x) {
  const Size half = floor_div(x.size(-1), 2);
  x = with_size(x, -1, 2 * half, "its {0} features do not split in two");
  return slice(x, -1, {0, half}) * gelu(slice(x, -1, {half, half}));
}

Value quick_gelu(Call& call) {
  return standard(call, "Swish", {call.input()}, {real_attribute("alpha", call.real("alpha", 1.702))});
}

/// The activation that the node names, with the first two of its parameters.
Value activate(Call& call, Value x, const std::vector<float>& parameters) {
  const std::string_view name = call.choice(
      "activation", {"", "Clip", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "ParametricSoftplus", "Relu",
                     "ScaledTanh", "Selu", "Sigmoid", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"});
  const auto parameter = [&](size_t position) {
    if (position >= parameters.size()) fail("its activation {} needs {} parameters", name, position + 1);
    return parameters[position];
  };
  if (name.empty()) return x;
  if (name == "Clip") return minimum(maximum(x, parameter(0)), parameter(1));
  if (name == "ScaledTanh") return parameter(0) * tanh(x * parameter(1));
  if (name == "ParametricSoftplus") return parameter(0) * softplus(x * parameter(1));
  std::vector<AttributeProto> attributes;
  if (!parameters.empty()) attributes.push_back(real_attribute("alpha", parameters[0]));
  if (parameters.size() > 1) attributes.push_back(real_attribute(name == "Selu" ? "gamma" : "beta", parameters[1]));
  return standard(call, name, {x}, attributes);
}

Value fused_gemm(Call& call) {
  std::vector<float> parameters;
  for (const std::string_view name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (call.has(name)) parameters.push_back(call.real(name));
  }
  const Results operands = {call.input(0), call.input(1), call.datum(2)};
  return activate(call, standard(call, "Gemm", operands, {}, {"alpha", "beta", "transA", "transB"}), parameters);
}

Value fused_conv(Call& call) {
  const Value y = standard(call, "Conv", {call.input(0), call.input(1), call.datum(2)}, {},
                           {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"});
  return activate(call, plus_input(call, y, 3),
                  call.has("activation_params") ? call.reals("activation_params") : std::vector<float>());
}

Value fused_matmul(Call& call) {
  const auto operand = [&](size_t position, std::string_view batch_inside, std::string_view transposed) {
    Value x = widen(call.floats(position));
    if (call.flag(batch_inside)) x = move_axis(x, 0, -2);
    return call.flag(transposed) && x.rank() > 1 ? transpose(x) : x;
  };
  const Value y = matmul(operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB"));
  const double alpha = call.real("alpha", 1);
  return cast(alpha == 1 ? y : y * alpha, call.input().dtype());
}

Value gemm_gelu(Call& call) {
  const Value y = matmul(widen(call.floats(0)), widen(call.floats(1)));
  return cast(gelu_tanh(plus_input(call, y, 2)), call.input().dtype());
}

Value max_pool_channels_last(Call& call) {
  return with_channels_second(call.input(), true, [&](Value x) {
    return standard(call, "MaxPool", {x}, {},
                    {"auto_pad", "ceil_mode", "dilations", "kernel_shape", "pads", "strides"});
  });
}

Value grid_sample(Call& call) {
  const std::string_view old_name = call.choice("mode", {"bilinear", "bicubic", "nearest"});
  const AttributeProto mode{.name = "mode",
                            .kind = AttributeProto::Kind::text,
                            .text = old_name.starts_with("bi") ? old_name.substr(2) : old_name};
  return standard(call, "GridSample", {call.input(0), call.input(1)}, {mode}, {"align_corners", "padding_mode"});
}

Value range(Call& call) {
  const Value step = call.has(2) ? call.single(2) : fill_like(call.single(0), 1);
  return standard(call, "Range", {call.single(0), call.single(1), step});
}

Value expand_dims(Call& call) { return unsqueeze(call.input(), call.constants(call.single(1), "axis")[0]); }
Value gather_nd(Call& call) { return standard(call, "GatherND", {call.input(0), call.input(1)}); }
Value triangle(Call& call) { return standard(call, "Trilu", {call.input(), call.datum(1)}, {}, {"upper"}); }

constexpr Operator kOperators[] = {
    {"com.microsoft.BiasAdd", [](Call& call) { return plus_input(call, plus_input(call, call.floats(), 1), 2); }},
    {"com.microsoft.BiasGelu", biased<gelu>},
    {"com.microsoft.BiasSplitGelu", biased<gated_gelu>},
    {"com.microsoft.ExpandDims", expand_dims},
    {"com.microsoft.FastGelu", biased<gelu_tanh>},
    {"com.microsoft.FusedConv", fused_conv},
    {"com.microsoft.FusedGemm", fused_gemm},
    {"com.microsoft.FusedMatMul", fused_matmul},
    {"com.microsoft.GatherND", gather_nd},
    {"com.microsoft.Gelu", [](Call& call) { return gelu(call.floats()); }},
    {"com.microsoft.GemmFastGelu", gemm_gelu},
    {"com.microsoft.GridSample", grid_sample},
    {"com.microsoft.NhwcMaxPool", max_pool_channels_last},
    {"com.microsoft.QuickGelu", quick_gelu},
    {"com.microsoft.Range", range},
    {"com.microsoft.TransposeMatMul", fused_matmul},
    {"com.microsoft.Trilu", triangle},
};

}  // namespace

std::span<const Operator> microsoft_fused_operators() { return kOperators; }

}  // namespace tenon::onnx

// What ONNX Runtime's quantiser writes: operators on 8-bit integers, each with its scales and zero points.
#include "onnx/operators.h"
#include "onnx/operators/microsoft.h"
#include "ops/elementwise.h"

namespace tenon::onnx {
namespace {

/// The input at `position` as floats. Its scale and zero point follow it.
Value real_input(Call& call, size_t position) {
  return standard(call, "DequantizeLinear",
                  {call.input(position), call.single(position + 1), call.datum(position + 2)});
}

/// `y` as integers like those of `like`, by the scale at `position` and the zero point that follows it.
Value quantized(Call& call, Value y, size_t position, Value like) {
  const Value zero =
      call.has(position + 1) ? call.single(position + 1) : fill(call.graph(), Scalar::of(like.dtype(), 0));
  return standard(call, "QuantizeLinear", {y, call.single(position), zero});
}

Value unary(Call& call, std::string_view name, std::initializer_list<std::string_view> attributes = {}) {
  return with_channels_second(real_input(call, 0), call.flag("channels_last"), [&](Value x) {
    return quantized(call, standard(call, name, {x}, {}, attributes), 3, call.input());
  });
}

Value binary(Call& call, std::string_view name) {
  return quantized(call, standard(call, name, {real_input(call, 0), real_input(call, 3)}), 6, call.input());
}

Value average_pool(Call& call) {
  return unary(call, "AveragePool", {"auto_pad", "ceil_mode", "count_include_pad", "kernel_shape", "pads", "strides"});
}

Value softmax(Call& call) {
  const Value x = real_input(call, 0);
  const int axis = resolve_axis(call.integer("axis", -1), x.rank());
  const Value rows = call.integer("opset") < 13 ? merge_axes(x, axis, x.rank()) : x;
  const Value y = standard(call, "Softmax", {rows}, {integer_attribute("axis", axis)});
  return quantized(call, reshape(y, x.shape()), 3, call.input());
}

Value concatenate(Call& call) {
  std::vector<Value> parts = {real_input(call, 2)};
  for (size_t position = 5; position < call.input_count(); position += 3) parts.push_back(real_input(call, position));
  return quantized(call, concat(std::move(parts), call.integer("axis")), 0, call.input(2));
}

Value choose(Call& call) {
  return quantized(call, where(call.input(0), real_input(call, 1), real_input(call, 4)), 7, call.input(1));
}

Value convolution(Call& call) {
  return with_channels_second(call.input(), call.flag("channels_last"), [&](Value x) {
    Results operands = {x};
    while (operands.size() < 9) operands.push_back(call.datum(operands.size()));
    return standard(call, "QLinearConv", operands, {},
                    {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"});
  });
}

Value scaled_sums(Value sums, Value scale) { return cast(sums, scale.dtype()) * broadcast_to(scale, sums.shape()); }

Value integer_matmul_to_float(Call& call) {
  const Value sums = standard(call, "MatMulInteger", {call.input(0), call.input(1), call.datum(4), call.datum(5)});
  return plus_input(call, scaled_sums(sums, call.floats(2) * call.floats(3)), 6);
}

Value quantize_and_matmul(Call& call) {
  const Results a = call.apply_standard("DynamicQuantizeLinear", {call.input(0)});
  const Value sums = standard(call, "MatMulInteger", {a[0], call.input(1), a[2], call.datum(3)});
  return plus_input(call, scaled_sums(sums, std::get<Value>(a[1]) * call.floats(2)), 4);
}

Value gemm(Call& call) {
  const auto matrix = [&](size_t position, std::string_view transposed) {
    const Value x = input_of_rank(call, position, 2);
    return call.flag(transposed) ? transpose(x) : x;
  };
  const Value sums =
      standard(call, "MatMulInteger", {matrix(0, "transA"), matrix(3, "transB"), call.datum(2), call.datum(5)});
  const Value y = scaled_sums(plus_input(call, sums, 6), call.single(1) * call.floats(4) * call.real("alpha", 1));
  return call.has(7) ? quantized(call, y, 7, call.input()) : y;
}

/// The weights are dequantised, and the inputs stay floats, which is more exact than ONNX Runtime.
Results lstm(Call& call) {
  const auto weights = [&](size_t position, size_t scale) {
    const Value x = transpose(input_of_rank(call, position, 3));
    const auto spread = [&](Value parameter) {
      while (parameter.rank() < 3) parameter = unsqueeze(parameter, -1);
      return broadcast_to(cast(parameter, DType::f32), x.shape());
    };
    return (cast(x, DType::f32) - spread(call.input(scale + 1))) * spread(call.input(scale));
  };
  Results operands = {call.input(0), weights(1, 8), weights(2, 10)};
  while (operands.size() < 8) operands.push_back(call.datum(operands.size()));
  return call.apply_standard(
      "LSTM", operands, {},
      {"activation_alpha", "activation_beta", "activations", "clip", "direction", "hidden_size", "input_forget"});
}

Value convert(Call& call, std::string_view name) {
  return standard(call, name, {call.input(0), call.input(1), call.datum(2)}, {}, {"axis"});
}

constexpr Operator kOperators[] = {
    {"com.microsoft.DequantizeLinear", [](Call& call) { return convert(call, "DequantizeLinear"); }},
    {"com.microsoft.DynamicQuantizeLSTM", lstm},
    {"com.microsoft.DynamicQuantizeMatMul", quantize_and_matmul},
    {"com.microsoft.MatMulIntegerToFloat", integer_matmul_to_float},
    {"com.microsoft.QGemm", gemm},
    {"com.microsoft.QLinearAdd", [](Call& call) { return binary(call, "Add"); }},
    {"com.microsoft.QLinearAveragePool", average_pool},
    {"com.microsoft.QLinearConcat", concatenate},
    {"com.microsoft.QLinearConv", convolution},
    {"com.microsoft.QLinearGlobalAveragePool", [](Call& call) { return unary(call, "GlobalAveragePool"); }},
    {"com.microsoft.QLinearLeakyRelu", [](Call& call) { return unary(call, "LeakyRelu", {"alpha"}); }},
    {"com.microsoft.QLinearMul", [](Call& call) { return binary(call, "Mul"); }},
    {"com.microsoft.QLinearSigmoid", [](Call& call) { return unary(call, "Sigmoid"); }},
    {"com.microsoft.QLinearSoftmax", softmax},
    {"com.microsoft.QLinearWhere", choose},
    {"com.microsoft.QuantizeLinear", [](Call& call) { return convert(call, "QuantizeLinear"); }},
};

}  // namespace

std::span<const Operator> microsoft_quantized_operators() { return kOperators; }

}  // namespace tenon::onnx

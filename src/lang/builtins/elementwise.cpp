// Functions of each element, and conversions.
#include "ops/elementwise.h"

#include <cmath>

#include "lang/builtins/operands.h"
#include "ops/complex.h"
#include "ops/expr.h"
#include "ops/neural.h"
#include "support/error.h"

namespace tenon::lang {
namespace {

Object unary(const Call& call, Promotion promotion, Value (*formula)(Value)) {
  return elementwise(call, call.given({"x"}), promotion, [&](auto x) { return formula(x[0]); });
}

template <Value (*kFormula)(Value)>
Object of_floats(const Call& call) {
  return unary(call, Promotion::to_float, kFormula);
}

/// A rounding function, which leaves integers as they are.
template <Value (*kFormula)(Value)>
Object rounded(const Call& call) {
  const std::optional<DType> dtype = natural_dtype(call["x"]);
  return dtype && is_integer(*dtype) && !call["x"].is<List>() ? call["x"] : of_floats<kFormula>(call);
}

template <Value (*kFormula)(Value)>
Object of_any_type(const Call& call) {
  return unary(call, Promotion::none, kFormula);
}

Value reciprocal_root(Value x) { return 1 / sqrt(x); }

Object magnitude(const Call& call) {
  return call["x"].is<Size>() ? max(call.size("x"), -call.size("x")) : unary(call, Promotion::none, tenon::abs);
}

Object gaussian_unit(const Call& call) {
  return unary(call, Promotion::to_float, call.choice("approximate", {"none", "tanh"}) == "tanh" ? gelu_tanh : gelu);
}

Object leaky_relu(const Call& call) {
  const double slope = call.number("negative_slope", 0.01);
  return elementwise(call, call.given({"x"}), Promotion::to_float,
                     [&](auto x) { return where(x[0] < 0, x[0] * slope, x[0]); });
}

Object clamp(const Call& call) {
  if (!call.has("min") && !call.has("max")) fail("clamp needs 'min' or 'max'");
  return elementwise(call, call.given({"x", "min", "max"}), Promotion::none, [&](auto x) {
    const Value raised = call.has("min") ? maximum(x[0], x[1]) : x[0];
    return call.has("max") ? minimum(raised, x.back()) : raised;
  });
}

Object choose(const Call& call) {
  const std::vector<Argument> choices = call.given({"a", "b"});
  DType dtype = common_dtype(call, choices, Promotion::none);
  if (dtype == DType::f64 && !call["a"].is<Value>() && !call["b"].is<Value>()) dtype = DType::f32;
  std::vector<Value> values = {call.tensor("condition")};
  if (values[0].dtype() != DType::boolean) throw call.mismatch("condition", "bools");
  for (const Argument& choice : choices) values.push_back(to_tensor(call.graph(), choice.value, dtype));
  align_shapes(call, values);
  return where(values[0], values[1], values[2]);
}

/// There are no complex numbers at compile time, so even two numbers give a tensor.
Object from_parts(const Call& call) {
  const std::vector<Argument> given = call.given({"real", "imag"});
  DType dtype = common_dtype(call, given, Promotion::to_float);
  if (!call["real"].is<Value>() && !call["imag"].is<Value>()) dtype = DType::f32;
  std::vector<Value> parts;
  for (const Argument& part : given) parts.push_back(to_tensor(call.graph(), part.value, dtype));
  align_shapes(call, parts);
  return make_complex(parts[0], parts[1]);
}

Object convert(const Call& call) {
  if (!call.has("dtype")) throw call.mismatch("dtype", "an element type");
  if (!natural_dtype(call["x"])) throw call.mismatch("x", "a tensor");
  return to_tensor(call.graph(), call["x"], call.dtype("dtype", DType::f32));
}

Object to_int(const Call& call) {
  if (call["x"].is<Size>()) return call["x"];
  if (call["x"].is<bool>()) return Size(call.flag("x") ? 1 : 0);
  const double whole = std::trunc(call.number("x"));
  if (!(std::abs(whole) < 0x1p63)) fail("{} does not fit in an int", show(call["x"]));
  return Size(static_cast<int64_t>(whole));
}

Object to_float(const Call& call) {
  if (call["x"].is<Value>()) throw call.mismatch("x", "a number").detail("cast(x, f32) converts a tensor");
  return unary(call, Promotion::to_float, [](Value x) { return x; });
}

Object formula(const Call& call) {
  const std::string_view text = call.text("formula");
  return expr(text, call.tensors("inputs"));
}

}  // namespace

std::vector<Builtin> elementwise_builtins() {
  return {
      {"exp", "x", of_floats<tenon::exp>},
      {"log", "x", of_floats<tenon::log>},
      {"sqrt", "x", of_floats<tenon::sqrt>},
      {"rsqrt", "x", of_floats<reciprocal_root>},
      {"tanh", "x", of_floats<tenon::tanh>},
      {"erf", "x", of_floats<tenon::erf>},
      {"sin", "x", of_floats<tenon::sin>},
      {"cos", "x", of_floats<tenon::cos>},
      {"sigmoid", "x", of_floats<sigmoid>},
      {"silu", "x", of_floats<silu>},
      {"gelu", "x approximate?", gaussian_unit},
      {"relu", "x", of_any_type<relu>},
      {"leaky_relu", "x negative_slope?", leaky_relu},
      {"abs", "x", magnitude},
      {"floor", "x", rounded<tenon::floor>},
      {"ceil", "x", rounded<tenon::ceil>},
      {"round", "x", rounded<tenon::round>},
      {"real", "x", of_any_type<real>},
      {"imag", "x", of_any_type<imaginary>},
      {"conj", "x", of_any_type<conjugate>},
      {"complex", "real imag", from_parts},
      {"maximum", "a b", [](const Call& call) { return extreme_of_two(call, Function::max); }},
      {"minimum", "a b", [](const Call& call) { return extreme_of_two(call, Function::min); }},
      {"clamp", "x min? max?", clamp},
      {"where", "condition a b", choose},
      {"expr", "formula inputs...", formula},
      {"cast", "x dtype", convert},
      {"int", "x", to_int},
      {"float", "x", to_float},
  };
}

}  // namespace tenon::lang

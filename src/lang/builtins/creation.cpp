// Functions that make tensors: constants, ranges, initialisers, and the inputs and outputs of the flat form.
#include <algorithm>
#include <cmath>

#include "lang/builtin.h"
#include "lang/random.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "support/error.h"
#include "support/hash.h"

namespace tenon::lang {
namespace {

/// `value` in the sizes given or, in an initialiser that gives none, in the declared type.
Object filled(const Call& call, double value) {
  const std::optional<Initialising>& target = call.builder.initialising;
  const Type type = target ? target->type : Type();
  const bool has_sizes = call.has("sizes") || !target;
  const DType dtype = call.dtype("dtype", type.dtype);
  return cast(fill(call.graph(), Scalar::of(dtype, value), has_sizes ? call.sizes("sizes") : type.shape), dtype);
}

Object constant_tensor(const Call& call) {
  if (call["value"].is<Value>() || call["value"].is<List>() || !natural_dtype(call["value"])) {
    throw call.mismatch("value", "a number");
  }
  const Shape shape = call.sizes("sizes");
  return broadcast_to(to_tensor(call.graph(), call["value"], call.dtype("dtype", DType::f32)), shape);
}

Object from_values(const Call& call) {
  const std::optional<DType> dtype = natural_dtype(call["values"]);
  if (!dtype) throw call.mismatch("values", "numbers");
  return to_tensor(call.graph(), call["values"], call.dtype("dtype", *dtype));
}

Object range(const Call& call) {
  const Object zero = Size(0);
  const Object& start = call.has("end") && call.has("start") ? call["start"] : zero;
  const std::string_view last = call.has("end") ? "end" : "start";
  Graph& graph = call.graph();
  if (start.is<Size>() && call[last].is<Size>() && !call["step"].is<double>()) {
    const int64_t step = call.integer("step", 1);
    if (step == 0) fail("the step of a range cannot be 0");
    const Size span = call.size(last) - *start.get<Size>();
    Value values = iota(graph, {max(step > 0 ? ceil_div(span, step) : ceil_div(-span, -Size(step)), 0)}, 0);
    if (step != 1) values = values * size_value(graph, step);
    if (start.integer() != 0) values = values + size_value(graph, *start.get<Size>());
    return cast(values, call.dtype("dtype", DType::i64));
  }
  const double first = &start == &zero ? 0 : call.number("start");
  const double step = call.number("step", 1);
  const double count = std::ceil((call.number(last) - first) / step);
  if (!(std::abs(count) < 0x1p62)) fail("this range has no end");
  const Value steps = cast(iota(graph, {std::max<int64_t>(static_cast<int64_t>(count), 0)}, 0), DType::f64);
  return cast(steps * step + first, call.dtype("dtype", DType::f32));
}

/// The tensor that a random initialiser is to fill.
Initialising& target_of(const Call& call) {
  std::optional<Initialising>& target = call.builder.initialising;
  if (!target) fail("{} is an initialiser, so it belongs after 'param NAME: TYPE ='", call.name());
  if (!is_float(target->type.dtype) || !static_extents(target->type.shape)) {
    fail("{} makes floats of known sizes, so it cannot fill {}", call.name(), to_string(target->type));
  }
  return *target;
}

Object draw(const Call& call, const Distribution& distribution) {
  Initialising& target = target_of(call);
  if (!(distribution.scale >= 0)) fail("{} cannot have a spread of {}", call.name(), distribution.scale);
  if (!target.key) return call.builder.stand_in(target.type);
  target.key = hash_combine(*target.key, 1);
  return constant(call.graph(),
                  random_tensor(target.type.dtype, *static_extents(target.type.shape), distribution, *target.key));
}

/// The inputs to each output of a weight [outputs, inputs, taps...] for `axis` 1, and the reverse for 0.
double fan(const Call& call, int axis) {
  const Type& type = target_of(call).type;
  if (type.rank() < 2) fail("{} needs at least two axes, but this is {}", call.name(), to_string(type));
  return std::max(estimate(type.shape[axis] * product(std::span(type.shape).subspan(2))), 1.0);
}

/// Numbers around 0 with the standard deviation `spread`, from the distribution that ends the call's name.
Object draw_centred(const Call& call, double spread) {
  if (call.name().ends_with("normal")) return draw(call, {Distribution::Kind::normal, 0, spread});
  const double bound = std::sqrt(3.0) * spread;
  return draw(call, {Distribution::Kind::uniform, -bound, 2 * bound});
}

Object xavier(const Call& call) {
  return draw_centred(call, call.number("gain", 1) * std::sqrt(2 / (fan(call, 0) + fan(call, 1))));
}

Object kaiming(const Call& call) {
  const double slope = call.number("a", 0);
  const int axis = call.choice("mode", {"fan_in", "fan_out"}) == "fan_in" ? 1 : 0;
  return draw_centred(call, std::sqrt(2 / (1 + slope * slope) / fan(call, axis)));
}

Object normal(const Call& call) {
  return draw(call, {Distribution::Kind::normal, call.number("mean", 0), call.number("std", 1)});
}

Object uniform(const Call& call) {
  const double low = call.number("a", 0);
  return draw(call, {Distribution::Kind::uniform, low, call.number("b", 1) - low});
}

/// The name of the input or output that the call makes.
std::string port_name(const Call& call) {
  if (call.builder.assigned.empty()) {
    fail("{0} belongs at the top of the entry file, as 'Name = {0}(...)'", call.name());
  }
  if (call.builder.is_conditional()) fail("{} cannot be in a branch that only a run chooses", call.name());
  return std::string(call.builder.assigned);
}

Object flat_input(const Call& call) {
  const std::string name = port_name(call);
  Type type{call.dtype("dtype", DType::f32), call.sizes("sizes")};
  for (int axis = 0; axis < type.rank(); ++axis) {
    Size& size = type.shape[axis];
    if (size == -1) size = call.builder.solver.unknown(name, axis);
    call.graph().require({0, Relation::at_most, size, "a size cannot be {1}; any size is written -1"});
  }
  if (const std::optional<Extents> extents = static_extents(type.shape)) byte_count(type.dtype, *extents);
  return input(call.graph(), name, std::move(type));
}

Object flat_output(const Call& call) {
  const std::string name = port_name(call);
  const Value x = call.tensor("x");
  call.builder.outputs.push_back({name, x.id});
  return x;
}

}  // namespace

std::vector<Builtin> creation_builtins() {
  return {
      {"zeros", "sizes... dtype?", [](const Call& call) { return filled(call, 0); }},
      {"ones", "sizes... dtype?", [](const Call& call) { return filled(call, 1); }},
      {"constant", "value sizes... dtype?", constant_tensor},
      {"tensor", "values dtype?", from_values},
      {"range", "start? end? step? dtype?", range},
      {"normal", "mean? std?", normal},
      {"uniform", "a? b?", uniform},
      {"xavier_uniform", "gain?", xavier},
      {"xavier_normal", "gain?", xavier},
      {"kaiming_uniform", "a? mode?", kaiming},
      {"kaiming_normal", "a? mode?", kaiming},
      {"Input", "sizes... dtype?", flat_input},
      {"Output", "x", flat_output},
  };
}

}  // namespace tenon::lang

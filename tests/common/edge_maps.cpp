#include "common/edge_maps.h"

#include <fmt/core.h>

#include <cmath>
#include <limits>

#include "common/compare.h"
#include "common/random.h"
#include "ops/elementwise.h"

namespace tenon::test {
namespace {

/// Numbers at which some type or conversion changes its behaviour, with their neighbours, and some random bits.
std::vector<Scalar> edge_values(DType dtype) {
  if (dtype == DType::boolean) return {Scalar::lowest(dtype), Scalar::highest(dtype)};
  std::vector<Scalar> values = {Scalar::of(dtype, std::nan(""))};
  const auto add = [&](uint64_t bits) {
    values.push_back({dtype, bits & (~uint64_t{0} >> (64 - 8 * size_of(dtype)))});
  };
  for (const double number : {0.0,    0.5,    1.0,    2.5,    8.0,
                              16.0,   32.0,   64.0,   88.0,   0x1p7,
                              0x1p8,  0x1p15, 0x1p16, 0x1p24, 0x1p31,
                              0x1p32, 0x1p53, 0x1p63, 0x1p64, std::numeric_limits<double>::infinity()}) {
    for (const double sign : {1, -1}) {
      for (const int step : {-1, 0, 1}) add(Scalar::of(dtype, sign * number).bits + step);
    }
  }
  Random random(0);
  for (int count = 0; count < 30; ++count) add(random.bits());
  return values;
}

}  // namespace

std::vector<Tensor> edge_inputs(DType dtype) {
  const std::vector<Scalar> values = edge_values(dtype);
  const int64_t count = std::ssize(values);
  std::vector<Tensor> inputs;
  for (int which = 0; which < 3; ++which) inputs.push_back(Tensor::allocate(dtype, {count * count}));
  Random random(0);
  for (int64_t position = 0; position < count * count; ++position) {
    inputs[0].set(position, values[position % count]);
    inputs[1].set(position, values[position / count]);
    inputs[2].set(position, random.pick(values));
  }
  return inputs;
}

Graph every_map(DType dtype) {
  Graph graph;
  std::vector<Value> inputs;
  for (const char* name : {"x", "y", "z"}) inputs.push_back(input(graph, name, {dtype, {Size::symbol("N")}}));
  for (int index = 0; index <= static_cast<int>(Function::pow); ++index) {
    const auto function = static_cast<Function>(index);
    if (function == Function::cast || function == Function::bitcast || function == Function::complex) continue;
    if (!accepts(function, is_half(dtype) ? DType::f32 : dtype)) continue;
    std::vector<Value> operands(inputs.begin(), inputs.begin() + traits(function).arity);
    if (function == Function::select) operands[0] = cast(operands[0], DType::boolean);
    if (is_integer(dtype) && (function == Function::divide || function == Function::remainder)) {
      operands[1] = where(is_equal(operands[1], 0), 3, operands[1]);
    }
    if (function == Function::softmax_exp) operands[0] = -abs(operands[0]);
    graph.add_output(std::string(traits(function).name), map(function, operands).id);
  }
  // A back end may make these its own minimum and maximum, whose rules for NaN differ.
  if (is_float(dtype)) {
    const Value x = inputs[0];
    graph.add_output("at_least", maximum(x, 1).id);
    graph.add_output("at_most", minimum(x, 1).id);
    graph.add_output("clamped", minimum(maximum(x, 0), 6).id);
    graph.add_output("where_above", where(x > 1, x, 1).id);
    graph.add_output("where_below", where(x < 1, x, 1).id);
    graph.add_output("unless_below", where(x <= 1, 1, x).id);
  }
  for (const DType other : all_dtypes())
    graph.add_output(fmt::format("to_{}", name_of(other)), cast(inputs[0], other).id);
  return graph;
}

}  // namespace tenon::test

// The functions of src/ops, as Python calls them. Records of options become plain arguments.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "autodiff/gradient.h"
#include "core/casters.h"
#include "core/graph.h"
#include "ops/conv_transpose.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/layers.h"
#include "ops/movement.h"
#include "ops/neural.h"
#include "ops/numeric.h"
#include "ops/pooling.h"
#include "ops/random.h"
#include "ops/reduction.h"
#include "ops/sorting.h"
#include "ops/special.h"

namespace tenon::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using Integers = std::vector<int64_t>;

void bind_value(nb::module_& ops) {
  nb::class_<Value> value(ops, "Value");
  value.def_prop_ro("dtype", &Value::dtype).def_prop_ro("shape", &Value::shape).def_prop_ro("rank", &Value::rank);
  nb::class_<Operand>(ops, "Operand").def(nb::init_implicit<Value>()).def(nb::init_implicit<double>());
  const auto binary = [](Function function, bool is_swapped) {
    return [=](const Operand& a, const Operand& b) {
      return map(function, is_swapped ? Operand::resolve({b, a}) : Operand::resolve({a, b}));
    };
  };
  const auto method = [&](const char* name, const char* swapped, Function function) {
    value.def(name, [apply = binary(function, false)](Value a, const Operand& b) { return apply(a, b); });
    value.def(swapped, [apply = binary(function, true)](Value a, const Operand& b) { return apply(a, b); });
  };
  method("__add__", "__radd__", Function::add);
  method("__sub__", "__rsub__", Function::subtract);
  method("__mul__", "__rmul__", Function::multiply);
  method("__truediv__", "__rtruediv__", Function::divide);
  method("__and__", "__rand__", Function::bit_and);
  method("__or__", "__ror__", Function::bit_or);
  method("__lt__", "__gt__", Function::less);
  method("__le__", "__ge__", Function::less_equal);
  value.def("__neg__", [](Value x) { return -x; }).def("__invert__", [](Value x) { return ~x; });
  ops.def("is_equal", binary(Function::equal, false)).def("is_unequal", binary(Function::not_equal, false));
  ops.def("maximum", binary(Function::max, false)).def("minimum", binary(Function::min, false));
}

void bind_elementwise(nb::module_& ops) {
  using Unary = Value (*)(Value);
  const std::pair<const char*, Unary> unary[] = {
      {"widen", widen}, {"gelu", gelu},   {"gelu_tanh", gelu_tanh}, {"silu", silu}, {"expm1", expm1}, {"log1p", log1p},
      {"tan", tan},     {"asin", asin},   {"acos", acos},           {"atan", atan}, {"sinh", sinh},   {"cosh", cosh},
      {"asinh", asinh}, {"acosh", acosh}, {"atanh", atanh},         {"relu", relu}};
  for (const auto& [name, function] : unary) ops.def(name, function);
  ops.def("apply", [](Function function, const Values& operands) { return map(function, operands); });
  ops.def("cast", [](Value x, DType dtype) { return cast(x, dtype); });
  ops.def("bitcast", bitcast).def("where", where).def("modulo", modulo).def("floor_divide", floor_divide);
  ops.def("power", power, "base"_a, "exponent"_a, "known"_a.none());
  ops.def("random_uniform",
          [](Value key, DType dtype, const Shape& shape) { return random_uniform(key, {dtype, shape}); });
  ops.def("random_normal",
          [](Value key, DType dtype, const Shape& shape) { return random_normal(key, {dtype, shape}); });
}

void bind_movement(nb::module_& ops) {
  ops.def("reshape", reshape).def("unsqueeze", unsqueeze).def("permute", permute).def("move_axis", move_axis);
  ops.def("broadcast_to", broadcast_to).def("with_size", with_size).def("flip", flip).def("concat", concat);
  ops.def(
      "part",
      [](Value x, int64_t axis, const Size& start, const Size& count, int64_t step) {
        return slice(x, axis, {start, count, step});
      },
      "x"_a, "axis"_a, "start"_a, "count"_a, "step"_a = 1);
  ops.def("pad", [](Value x, const Shape& before, const Shape& after, Value filling) {
    return pad(x, before, after, filling.node().scalar);
  });
  ops.def("window",
          [](Value x, int64_t axis, const Size& taps, int64_t stride) { return window(x, axis, {taps, stride}); });
  ops.def("take", take).def("take_along", take_along).def("put_along", put_along).def("checked", checked);
  ops.def("gather", [](const Values& operands, const Integers& sources) {
    return emit({.op = Op::gather, .type = {operands.at(0).dtype(), operands.at(1).shape()}, .integers = sources},
                operands);
  });
  ops.def("scatter", [](const Values& operands, const Integers& sources, Function combine) {
    return emit({.op = Op::scatter, .type = operands.at(0).type(), .function = combine, .integers = sources}, operands);
  });
  ops.attr("INDEXED") = kIndexed;
}

void bind_reductions(nb::module_& ops) {
  ops.def(
      "reduce",
      [](Function function, Value x, const Integers& axes, bool keep) { return reduce(function, x, {axes, keep}); },
      "function"_a, "x"_a, "axes"_a, "keep"_a = false);
  ops.def(
      "mean", [](Value x, const Integers& axes, bool keep) { return mean(x, {axes, keep}); }, "x"_a, "axes"_a,
      "keep"_a = false);
  ops.def("arg_extreme",
          [](Function function, Value x, int64_t axis) { return arg_extreme(x, {function, axis, true}); });
  ops.def("scan", scan);
  ops.def(
      "sort",
      [](Value x, int64_t axis, const Size& count, bool descending) {
        const Sorted sorted = sort(x, {axis, descending, count});
        return std::pair(sorted.values, sorted.positions);
      },
      "x"_a, "axis"_a, "count"_a, "descending"_a);
}

void bind_layers(nb::module_& ops) {
  nb::class_<Convolution>(ops, "Convolution").def(nb::init<Integers, Integers, Shape, Shape, int64_t>());
  nb::class_<Pooling>(ops, "Pooling").def(nb::init<Shape, Convolution, bool>());
  ops.def("matmul", matmul).def("conv", conv).def("conv_transpose", conv_transpose);
  ops.def("softmax", softmax).def("log_softmax", log_softmax).def("layer_norm", layer_norm);
  ops.def("per_channel", per_channel).def("repeat_heads", repeat_heads).def("repeat_for_channels", repeat_for_channels);
  ops.def("max_pool", max_pool).def("max_pool_offsets", max_pool_offsets).def("sum_pool", sum_pool);
  ops.def(
      "average_pool",
      [](Value x, const Pooling& pooling, bool counts_padding) {
        return average_pool(x, pooling, counts_padding ? Padding::counted : Padding::excluded);
      },
      "x"_a, "pooling"_a, "counts_padding"_a);
  ops.def(
      "attention",
      [](Value q, Value k, Value v, const Graph& score, const Values& extras, bool nan_as_zero) {
        return attention(q, k, v, {std::make_shared<const Graph>(score), extras, nan_as_zero});
      },
      "q"_a, "k"_a, "v"_a, "score"_a, "extras"_a, "nan_as_zero"_a);
}

void bind_gradients(nb::module_& ops) {
  ops.def("identity", [](Value x) { return emit({.op = Op::reshape, .type = x.type()}, {x}); });
  ops.def("gradients", [](Value y, Value seed, const Values& xs) { return gradients({y}, {seed}, xs); });
}

}  // namespace

void bind_operations(nb::module_& ops) {
  bind_value(ops);
  bind_elementwise(ops);
  bind_movement(ops);
  bind_reductions(ops);
  bind_layers(ops);
  bind_gradients(ops);
}

}  // namespace tenon::python

// Operators that make a tensor from attributes and sizes.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "onnx/operators.h"
#include "onnx/tensors.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/known.h"
#include "ops/movement.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

Value literal(Call& call) {
  Graph& graph = call.graph();
  if (call.has("value_float")) return fill(graph, Scalar::of(DType::f32, call.real("value_float")));
  if (call.has("value_int")) return size_value(graph, call.integer("value_int"));
  if (call.has("value_ints")) return sizes_value(graph, shape_of(call.integers("value_ints")));
  if (call.has("value_floats")) {
    const std::vector<float> values = call.reals("value_floats");
    return constant(graph, Tensor::of(DType::f32, {std::ssize(values)}, values));
  }

  if (call.has("sparse_value")) fail("sparse tensors are not supported");
  return constant(graph, call.tensor("value"));
}

Value constant_of_shape(Call& call) {
  Scalar value = Scalar::of(DType::f32, 0);
  if (call.has("value")) {
    if (call.holds_strings("value")) fail("a value that is a string is not supported");
    const Tensor tensor = call.tensor("value");
    if (is_complex(tensor.dtype())) fail("its value cannot be {}", name_of(tensor.dtype()));
    if (tensor.count() != 1) fail("its value must have one element, but has {}", tensor.count());
    value = tensor.at(0);
  }
  return fill(call.graph(), value, call.counts(call.input(), "shape"));
}

Value shape(Call& call) {
  const Shape& sizes = call.input().shape();
  const int64_t rank = std::ssize(sizes);
  const auto bound = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = bound(call.integer("start", 0));
  const int64_t end = std::max(start, bound(call.integer("end", rank)));
  return sizes_value(call.graph(), {sizes.begin() + start, sizes.begin() + end});
}

Size range_length(Call& call, Value start, Value limit, Value delta) {
  const std::optional<double> step = call.number_if_known(delta);
  if (step == 0) fail("its delta cannot be 0");
  const bool whole = call.sizes_if_known(start) && call.sizes_if_known(limit) && call.sizes_if_known(delta);
  if (step && (whole || !is_float(start.dtype()))) {
    const Size distance = call.sizes(limit, "limit")[0] - call.sizes(start, "start")[0];
    const Size stride = call.sizes(delta, "delta")[0];
    return max(*step > 0 ? ceil_div(distance, stride) : ceil_div(-distance, -stride), 0);
  }
  if (!step) delta = checked(delta, is_unequal(delta, 0), "its delta cannot be 0");
  const Value count = ceil((cast(limit, DType::f64) - cast(start, DType::f64)) / cast(delta, DType::f64));
  return max(call.sizes(cast(count, DType::i64), "number of elements")[0], 0);
}

Value range(Call& call) {
  call.ignore({"stash_type"});
  const Value start = call.single(0);
  const Value delta = call.single(2);
  Value values = iota(call.graph(), {range_length(call, start, call.single(1), delta)}, 0);
  values = cast(values, widen(start).dtype());
  if (call.number_if_known(delta) != 1) values = values * widen(delta);
  if (call.number_if_known(start) != 0) values = values + widen(start);
  return cast(values, start.dtype());
}

/// For each element of a stack of matrices, how far it lies to the right of the main diagonal.
Value diagonal_of(Value x) {
  const Shape matrix = {x.size(-2), x.size(-1)};
  return iota(*x.graph, matrix, 1) - iota(*x.graph, matrix, 0);
}

Value eye_like(Call& call) {
  const Value x = call.input();
  if (x.rank() != 2) fail("its input must be a matrix, but is {}", to_string(x.type()));
  const DType dtype = call.has("dtype") ? dtype_of(call.integer("dtype")) : x.dtype();
  return cast(is_equal(diagonal_of(x), size_value(call.graph(), call.integer("k", 0))), dtype);
}

Value triangle(Call& call) {
  const Value x = call.input();
  const Value k = call.has(1) ? call.single(1) : size_value(call.graph(), 0);
  return where(call.flag("upper", true) ? diagonal_of(x) >= k : diagonal_of(x) <= k, x, 0);
}

Value one_hot(Call& call) {
  Value indices = cast(call.input(0), DType::i64);
  const Size depth = call.counts(cast(call.single(1), DType::i64), "depth")[0];
  const Value values = reshape(call.input(2), {2});
  const int axis = resolve_axis(call.integer("axis", -1), indices.rank() + 1);
  call.graph().require({0, Relation::at_most, depth, "the depth cannot be {1}"});
  if (call.opset() >= 11) indices = where(indices < 0, indices + size_value(call.graph(), depth), indices);
  indices = unsqueeze(indices, axis);
  Shape shape = indices.shape();
  shape[axis] = depth;
  return where(is_equal(indices, iota(call.graph(), shape, axis)), slice(values, 0, {1, 1}), slice(values, 0, {0, 1}));
}

/// The window a0 - a1 cos(t) + a2 cos(2t), as t goes once round the circle.
Value cosine_window(Call& call, double a0, double a1, double a2) {
  const Size length = call.counts(call.single(0), "size")[0];
  call.graph().require({0, Relation::at_most, length, "the size cannot be {1}"});
  const Value period = size_value(call.graph(), call.flag("periodic", true) ? length : length - 1);
  const Value t = cast(iota(call.graph(), {length}, 0), DType::f64) * (2 * std::numbers::pi) / cast(period, DType::f64);
  return cast(a0 - a1 * cos(t) + a2 * cos(2 * t), dtype_of(call.integer("output_datatype", 1)));
}

constexpr Operator kOperators[] = {
    {"BlackmanWindow", [](Call& call) { return cosine_window(call, 0.42, 0.5, 0.08); }},
    {"Constant", literal},
    {"ConstantOfShape", constant_of_shape},
    {"EyeLike", eye_like},
    {"HammingWindow", [](Call& call) { return cosine_window(call, 25.0 / 46, 21.0 / 46, 0); }},
    {"HannWindow", [](Call& call) { return cosine_window(call, 0.5, 0.5, 0); }},
    {"OneHot", one_hot},
    {"Range", range},
    {"Shape", shape},
    {"Size", [](Call& call) { return size_value(call.graph(), product(call.input().shape())); }},
    {"Trilu", triangle},
};

}  // namespace

std::span<const Operator> creation_operators() { return kOperators; }

}  // namespace tenon::onnx

// Operators that read or write at positions which a tensor gives.
#include "ops/indexing.h"

#include <algorithm>

#include "onnx/operators.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

/// One known index is a view, which costs nothing.
Value take_one(Value data, int axis, const Size& index, const Shape& index_shape) {
  const Size& size = data.size(axis);
  Graph& graph = *data.graph;
  const std::string refusal = "index " + to_string(index) + " is out of range for an axis of size {1}";
  graph.require({index + 1, Relation::at_most, size, refusal});
  graph.require({-index, Relation::at_most, size, refusal});
  const Size start = index + size * min(max(-index, 0), 1);
  Shape shape = data.shape();
  shape.insert(shape.erase(shape.begin() + axis), index_shape.begin(), index_shape.end());
  return reshape(slice(data, axis, {start, 1}), std::move(shape));
}

Value gather(Call& call) {
  const Value data = call.input(0);
  const Value indices = call.input(1);
  const int axis = resolve_axis(call.integer("axis", 0), data.rank());
  if (is_integer(indices.dtype()) && product(indices.shape()) == 1) {
    if (const auto index = call.sizes_if_known(indices)) return take_one(data, axis, index->front(), indices.shape());
  }
  return take(data, indices, axis);
}

/// The input whose last axis holds coordinates. Their length decides the result's rank.
Value coordinates(Call& call) {
  const Value indices = call.input(1);
  return with_size(indices, -1, call.fixed(indices.size(-1), "length of its coordinates"), "{0} was taken for {1}");
}

Value gather_coordinates(Call& call) {
  const int64_t batch_axes = std::clamp<int64_t>(call.integer("batch_dims", 0), -1, kMaxRank);
  return take_coordinates(call.input(0), coordinates(call), static_cast<int>(batch_axes));
}

Function combination(Call& call) {
  const std::string_view name = call.choice("reduction", {"none", "add", "mul", "max", "min"});
  if (name == "add") return Function::add;
  if (name == "mul") return Function::multiply;
  if (name == "max") return Function::max;
  return name == "min" ? Function::min : Function::select;
}

Value scatter_elements(Call& call) {
  return put_along(call.input(0), call.input(1), call.input(2), call.integer("axis", 0), combination(call));
}

Value scatter_coordinates(Call& call) {
  return put_coordinates(call.input(0), coordinates(call), call.input(2), combination(call));
}

/// A vector along `axis` of a tensor of `rank` axes.
Value along(Value vector, int axis, int rank) {
  Shape shape(rank, 1);
  shape[axis] = product(vector.shape());
  return reshape(vector, std::move(shape));
}

Value reverse_sequence(Call& call) {
  const Value x = call.input();
  const int batch = resolve_axis(call.integer("batch_axis", 1), x.rank());
  const int time = resolve_axis(call.integer("time_axis", 0), x.rank());
  if (batch == time) fail("its batch and time axes must differ");
  const Value lengths = with_size(along(call.input(1), batch, x.rank()), batch, x.size(batch),
                                  "there are {0} lengths for a batch of {1}");
  const Value step = iota(call.graph(), x.shape(), time);
  return take_along(x, where(step < lengths, lengths - 1 - step, step), time);
}

Value tensor_scatter(Call& call) {
  const Value cache = call.input(0);
  const Value update = call.input(1);
  const int axis = resolve_axis(call.integer("axis", -2), cache.rank());
  Value positions = iota(call.graph(), update.shape(), axis);
  if (call.has(2)) positions = positions + along(call.input(2), 0, update.rank());
  if (call.choice("mode", {"linear", "circular"}) == "circular") {
    positions = remainder(positions, size_value(call.graph(), cache.size(axis)));
  }
  return put_along(cache, positions, update, axis);
}

constexpr Operator kOperators[] = {
    {"Gather", gather},
    {"GatherElements", [](Call& call) { return take_along(call.input(0), call.input(1), call.integer("axis", 0)); }},
    {"GatherND", gather_coordinates},
    {"ReverseSequence", reverse_sequence},
    {"Scatter", scatter_elements},
    {"ScatterElements", scatter_elements},
    {"ScatterND", scatter_coordinates},
    {"TensorScatter", tensor_scatter},
};

}  // namespace

std::span<const Operator> indexing_operators() { return kOperators; }

}  // namespace tenon::onnx

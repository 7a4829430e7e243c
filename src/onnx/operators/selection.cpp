// Selection by a condition.
#include "onnx/operators/selection.h"

#include <optional>
#include <vector>

#include "onnx/operators.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

Value flatten(Value x) { return reshape(x, {product(x.shape())}); }

Value non_zero(Call& call) {
  const Value x = call.input();
  const Value positions = unsqueeze(positions_where(cast(x, DType::boolean)), 0);
  if (x.rank() == 0) return slice(positions, 0, {0, 0});
  std::vector<Value> coordinates(x.rank());
  Value rest = positions;
  for (int axis = x.rank() - 1; axis > 0; --axis) {
    const Value size = size_value(call.graph(), max(x.size(axis), 1));
    const Value outer = rest / size;
    coordinates[axis] = rest - outer * size;
    rest = outer;
  }
  coordinates[0] = rest;
  return concat(coordinates, 0);
}

Value compress(Call& call) {
  const Value x = call.input();
  const Value condition = call.input(1);
  if (condition.dtype() != DType::boolean || condition.rank() != 1)
    fail("the condition must be a vector of bool, but is {}", to_string(condition.type()));
  const Value positions = positions_where(condition);
  return call.has("axis") ? take(x, positions, call.integer("axis")) : take(flatten(x), positions, 0);
}

constexpr Operator kOperators[] = {
    {"Compress", compress},
    {"NonZero", non_zero},
};

}  // namespace

Value positions_where(Value mask) {
  Graph& graph = *mask.graph;
  mask = flatten(mask);
  const Size total = mask.size(0);
  const Value seen = scan(Function::add, cast(mask, DType::i64), 0);
  const Size count = bind_sizes(slice(pad(seen, {1}, {0}, Scalar::of(DType::i64, 0)), 0, {total, 1}), "")[0];
  // The positions that are not wanted all go to the first place, which is then cut off.
  const Value places = fill(graph, Scalar::of(DType::i64, 0), {count + 1});
  return slice(put_along(places, where(mask, seen, 0), iota(graph, {total}, 0), 0), 0, {1, count});
}

Size count_where(Value mask) { return bind_sizes(sum(cast(flatten(mask), DType::i64), {}), "")[0]; }

std::span<const Operator> selection_operators() { return kOperators; }

}  // namespace tenon::onnx

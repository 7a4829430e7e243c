// Selection by a condition.
#include "onnx/operators/selection.h"

#include <vector>

#include "onnx/operators.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "ops/sorting.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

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

/// Sorting is stable, so sorting by each column from the last to the first orders whole rows.
Value order_of_rows(Value rows) {
  Graph& graph = *rows.graph;
  if (rows.size(1) == 1) return argsort(squeeze(rows, 1));
  return loop(graph, {rows.size(1), {iota(graph, {rows.size(0)}, 0)}}, [&](const Size& turn, const Values& before) {
    const Value column = squeeze(slice(rows, 1, {rows.size(1) - 1 - turn, 1}), 1);
    return Values{take(before[0], argsort(take(column, before[0], 0)), 0)};
  })[0];
}

Results unique(Call& call) {
  const Value x = call.has("axis") ? call.input() : flatten(call.input());
  const int64_t axis = call.integer("axis", 0);
  Distinct distinct = distinct_rows(merge_axes(move_axis(x, axis, 0), 1, x.rank()));
  if (!call.flag("sorted", true)) {
    const auto [first, order] = sort(distinct.first);
    const Value places = put_along(order, order, iota(call.graph(), order.shape(), 0), 0);
    distinct = {first, take(places, distinct.inverse, 0), take(distinct.counts, order, 0)};
  }
  return {take(x, distinct.first, axis), distinct.first, distinct.inverse, distinct.counts};
}

constexpr Operator kOperators[] = {
    {"Compress", compress},
    {"NonZero", non_zero},
    {"Unique", unique},
};

}  // namespace

Value flatten(Value x) { return reshape(x, {product(x.shape())}); }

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

Distinct distinct_rows(Value rows) {
  Graph& graph = *rows.graph;
  rows = widen(rows);
  const Size count = rows.size(0);
  const Value order = order_of_rows(rows);
  const Value own = take(rows, order, 0);
  const Value previous = take(own, iota(graph, {count}, 0) - 1, 0);
  const Value differs = is_unequal(own, previous) & ~(is_nan(own) & is_nan(previous));
  const Value is_new = reduce(Function::max, differs, {}) | is_equal(iota(graph, {count}, 0), 0);
  const Value starts = positions_where(is_new);
  const Value ends = slice(concat({starts, unsqueeze(size_value(graph, count), 0)}, 0), 0, {1, starts.size(0)});
  const Value groups = scan(Function::add, cast(is_new, DType::i64), 0) - 1;
  return {take(order, starts, 0), put_along(order, order, groups, 0), ends - starts};
}

std::span<const Operator> selection_operators() { return kOperators; }

}  // namespace tenon::onnx

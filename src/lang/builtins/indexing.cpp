// Subscripts, by NumPy's rules, and the functions that read or write at given positions.
#include "ops/indexing.h"

#include <algorithm>
#include <limits>

#include "lang/builtins/operands.h"
#include "lang/rehearsal.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "support/error.h"

namespace tenon::lang {
namespace {

/// `position` counted from the start of an axis of `size`, which it must be within `count` elements of the end of.
Size from_start(Graph& graph, const Size& position, const Size& size, const Size& count, const std::string& message) {
  graph.require({-size, Relation::at_most, position, message + ": {1} is before {0}"});
  const Size start = position + size * min(max(-position, 0), 1);
  graph.require({start + count - 1, Relation::at_most, size - 1, message + ": {0} is past {1}"});
  return start;
}

Size bound_of(const Call& call, const Argument& subscript, const Object& bound) {
  if (const Size* size = bound.get<Size>()) return *size;
  const Value* tensor = bound.get<Value>();
  if (tensor == nullptr || tensor->rank() != 0 || !is_integer(tensor->dtype())) {
    throw call.mismatch({bound, subscript.label, subscript.slot}, "ints as the bounds of a slice");
  }
  return call.builder.size_from(*tensor);
}

Stride positions_of(const Call& call, const Argument& subscript, const Size& size) {
  constexpr int64_t kFar = std::numeric_limits<int64_t>::max();
  const std::vector<Object>& bounds = subscript.value.get<Slice>()->bounds.items();
  const std::optional<int64_t> step = bounds[2].is<None>() ? 1 : bounds[2].integer();
  if (!step) throw call.mismatch({bounds[2], subscript.label, subscript.slot}, "a step that is known at compile time");
  const Size start = bounds[0].is<None>() ? (*step > 0 ? 0 : kFar) : bound_of(call, subscript, bounds[0]);
  const Size end = bounds[1].is<None>() ? (*step > 0 ? kFar : -kFar) : bound_of(call, subscript, bounds[1]);
  Stride positions = slice_positions(size, start, end, *step);
  // Backwards from before the first element there is nothing, where ONNX's rule would take that element.
  if (*step < 0 && !bounds[0].is<None>()) positions.count = positions.count * min(max(start + size + 1, 0), 1);
  return positions;
}

Object index_list(const Call& call, const std::vector<Object>& items) {
  if (call.arguments().size() != 2) fail("a list takes one subscript");
  const Argument& subscript = call.arguments()[1];
  const int64_t count = std::ssize(items);
  if (const std::optional<int64_t> position = subscript.value.integer()) {
    if (*position < -count || *position >= count) {
      throw error_at(subscript.label.span, "a list of {} has no item {}", counted(count, "item"), *position);
    }
    return items[*position < 0 ? *position + count : *position];
  }
  const bool is_slice = subscript.value.is<Slice>();
  const Stride range = is_slice ? positions_of(call, subscript, count) : Stride();
  if (!is_slice || !range.start.constant() || !range.count.constant()) {
    throw call.mismatch(subscript, "an int or a slice that is known at compile time");
  }
  std::vector<Object> part;
  for (int64_t at = 0; at < range.count.offset(); ++at) part.push_back(items[range.start.offset() + at * range.step]);
  return List(std::move(part));
}

Value as_positions(const Call& call, const Argument& argument) {
  const std::optional<DType> dtype = natural_dtype(argument.value);
  if (dtype && is_integer(*dtype)) return to_tensor(call.graph(), argument.value, DType::i64);
  throw call.mismatch(argument, "integers")
      .detail(dtype == DType::boolean ? "where(mask, a, b) chooses by a mask and keeps the shape" : "");
}

/// The elements of `x` at the coordinates that `indices` give along `axes`, with the indices' axes from `place` on.
Value take_at(const Call& call, Value x, std::vector<int64_t> axes, std::vector<Value> indices, int64_t place) {
  if (indices.size() == 1 && place == axes[0]) return take(x, indices[0], axes[0]);
  align_shapes(call, indices);
  Shape shape;
  for (const Value& index : indices) shape = broadcast_shapes(call.graph(), shape, index.shape());
  for (Value& index : indices) index = unsqueeze(broadcast_to(index, shape), -1);
  for (const int64_t axis : all_axes(x)) {
    if (std::ranges::count(axes, axis) == 0) axes.push_back(axis);
  }
  const Value taken = take_coordinates(permute(x, axes), concat(indices, -1));
  std::vector<int64_t> order = all_axes(taken);
  std::rotate(order.begin(), order.begin() + std::ssize(shape), order.begin() + std::ssize(shape) + place);
  return permute(taken, order);
}

Object index_tensor(const Call& call, Value x) {
  const std::span<const Argument> subscripts = call.arguments().subspan(1);
  const auto count = [&](auto test) { return std::ranges::count_if(subscripts, test, &Argument::value); };
  const int64_t indexed = std::ssize(subscripts) - count(&Object::is<None>) - count(&Object::is<Ellipsis>);
  if (count(&Object::is<Ellipsis>) > 1) fail("a subscript may have only one '..'");
  if (indexed > x.rank())
    fail("there are {}, but the tensor has {}", counted(indexed, "subscript"), counted_axes(x.rank()));
  const int64_t skipped = x.rank() - indexed;
  const bool has_arrays = count(&Object::is<Value>) + count(&Object::is<List>) > 0;
  std::vector<int64_t> axes;
  std::vector<Value> indices;
  std::vector<const Argument*> written;
  int64_t axis = 0;
  for (const Argument& subscript : subscripts) {
    const Object& value = subscript.value;
    if (value.is<Ellipsis>()) {
      axis += skipped;
    } else if (value.is<None>()) {
      x = unsqueeze(x, axis++);
    } else if (value.is<Slice>()) {
      x = slice(x, axis, positions_of(call, subscript, x.size(axis)));
      ++axis;
    } else if (value.is<Size>() && !has_arrays) {
      const Size start = from_start(call.graph(), *value.get<Size>(), x.size(axis), 1, "the index is out of range");
      x = squeeze(slice(x, axis, {start, 1}), axis);
    } else {
      indices.push_back(as_positions(call, subscript));
      axes.push_back(axis++);
      written.push_back(&subscript);
    }
  }
  if (indices.empty()) return x;
  const bool are_adjacent = written.back() - written.front() + 1 == written.size();
  return take_at(call, x, axes, indices, are_adjacent ? axes[0] : 0);
}

Object subscripted(const Call& call) {
  const Argument& indexed = call.arguments()[0];
  if (const List* list = indexed.value.get<List>()) return index_list(call, list->items());
  if (!indexed.value.is<Value>()) throw call.mismatch(indexed, "a tensor or a list");
  return index_tensor(call, *indexed.value.get<Value>());
}

Object update(const Call& call) {
  const Value x = call.tensor("x");
  Value rows = tensor_like(call, "rows", x);
  const int axis = resolve_axis(call.integer("axis", 0), x.rank());
  if (rows.rank() != x.rank()) throw call.mismatch("rows", counted_axes(x.rank()));
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis)
      rows = call.builder.fit(rows, other, x.size(other), "update needs rows of one shape, but {0} is not {1}");
  }
  Graph& graph = call.graph();
  const Size& size = x.size(axis);
  graph.require({rows.size(axis), Relation::at_most, size, "update cannot put {0} rows into {1}"});
  if (call["at"].is<Size>()) {
    const Size start = from_start(graph, call.size("at"), size, rows.size(axis), "the rows do not fit");
    const Size end = start + rows.size(axis);
    return concat({slice(x, axis, {0, start}), rows, slice(x, axis, {end, size - end})}, axis);
  }
  const Value at = as_positions(call, call.given({"at"}).at(0));
  if (at.rank() != 0) throw call.mismatch("at", "one integer");
  const Value whole = size_value(graph, size);
  const Value start = where(at < 0, at + whole, at);
  const Value fits = (start >= 0) & (start <= whole - size_value(graph, rows.size(axis)));
  return put_along(x, iota(graph, rows.shape(), axis) + checked(start, fits, "the rows do not fit"), rows, axis);
}

Object gather(const Call& call) {
  return take_along(call.tensor("x"), as_positions(call, call.given({"index"}).at(0)), call.integer("axis"));
}

Object embedding(const Call& call) {
  const Value ids = as_positions(call, call.given({"ids"}).at(0));
  const Value weight = call.tensor("weight");
  if (weight.rank() != 2) throw call.mismatch("weight", "a matrix");
  note_classes(call.builder, {ids, weight.size(0)});
  return take(weight, checked(ids, ids >= 0, "an id cannot be negative"), 0);
}

Object one_hot(const Call& call) {
  const Value ids = unsqueeze(as_positions(call, call.given({"x"}).at(0)), -1);
  const Size classes = call.size("classes");
  call.graph().require({1, Relation::at_most, classes, "there must be at least one class, but there are {1}"});
  note_classes(call.builder, {ids, classes});
  const Value is_class = (ids >= 0) & (ids < size_value(call.graph(), classes));
  const Value valid = checked(ids, is_class, "a class is out of range");
  return cast(is_equal(valid, iota(call.graph(), {classes}, 0)), call.dtype("dtype", DType::i64));
}

}  // namespace

std::vector<Builtin> indexing_builtins() {
  return {
      {"indexing", "x subscripts...", subscripted}, {"update", "x rows at axis?", update},
      {"gather", "x axis index", gather},           {"embedding", "ids weight", embedding},
      {"one_hot", "x classes dtype?", one_hot},
  };
}

}  // namespace tenon::lang

#include "onnx/ragged.h"

#include <algorithm>
#include <vector>

#include "onnx/operators/selection.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/known.h"
#include "ops/movement.h"
#include "ops/reduction.h"

namespace tenon::onnx {
namespace {

constexpr int kStarts = -1;
constexpr int64_t kMaxUnpacked = 1 << 16;

/// The size of each item along `axis`, or where each starts.
Value column(const Ragged& sequence, int axis) { return squeeze(slice(sequence.table, 1, {axis + 1, 1}), 1); }

ItemType type_of(Value x) { return {x.dtype(), {x.shape().begin(), x.shape().end()}}; }

std::optional<Shape> common_shape(const Ragged& sequence) {
  Shape shape;
  for (const std::optional<Size>& size : sequence.items.sizes) {
    if (!size) return std::nullopt;
    shape.push_back(*size);
  }
  return shape;
}

/// A row of the table.
Value row_of(Graph& graph, const Size& start, Shape shape) {
  shape.insert(shape.begin(), start);
  return unsqueeze(sizes_value(graph, shape), 0);
}

/// `table` with `amount` added to each start.
Value shifted(Value table, Value amount) {
  return where(is_equal(iota(*table.graph, {table.size(-1)}, 0), 0), table + amount, table);
}

/// Where the item at `position` starts, or where the last one ends.
Size start_of(const Ragged& sequence, const Size& position) {
  if (const std::optional<Shape> shape = common_shape(sequence)) return position * product(*shape);
  if (position == 0) return 0;
  if (position == sequence.length()) return sequence.data.size(0);
  const Value end = sizes_value(*sequence.data.graph, sequence.data.shape());
  return bind_sizes(slice(concat({column(sequence, kStarts), end}, 0), 0, {position, 1}), "")[0];
}

/// The size that every item must have along `axis`.
Size agreed_size(const Ragged& sequence, int axis) {
  if (const std::optional<Size>& size = sequence.items.sizes[axis]) return *size;
  const Value greatest = reduce(Function::max, column(sequence, axis), {});
  const Value is_agreed = is_equal(reduce(Function::min, column(sequence, axis), {}), greatest);
  return bind_sizes(where(is_agreed, greatest, -1), fmt::format("its tensors differ in size along axis {}", axis))[0];
}

/// A tensor as [outer, along, inner], where the axes before and after one are merged.
Shape around(const Shape& shape, int axis) {
  return {product(Shape(shape.begin(), shape.begin() + axis)), shape[axis],
          product(Shape(shape.begin() + axis + 1, shape.end()))};
}

/// For each of the [outer, along] rows of a `whole`, where it lies once the parts of `lengths` follow each other.
Value rows_in_parts(const Shape& whole, Value lengths) {
  Graph& graph = *lengths.graph;
  const Value ends = scan(Function::add, lengths, 0);
  const Value none = fill(graph, Scalar::of(DType::i64, 0), {whole[1] + 1});
  const Value ending = put_along(none, ends, fill_like(ends, 1), 0, Function::add);
  const Value part = slice(scan(Function::add, ending, 0), 0, {0, whole[1]});
  const Shape rows = {whole[0], whole[1]};
  return take(ends - lengths, part, 0) * size_value(graph, whole[0] - 1) +
         take(lengths, part, 0) * iota(graph, rows, 0) + iota(graph, rows, 1);
}

}  // namespace

Size length_of(const Datum& sequence) {
  const Ragged* ragged = std::get_if<Ragged>(&sequence);
  return ragged != nullptr ? ragged->length() : std::ssize(std::get<Sequence>(sequence));
}

std::optional<ItemType> item_type(const Datum& sequence) {
  if (const Ragged* ragged = std::get_if<Ragged>(&sequence)) return ragged->items;
  const auto& items = std::get<Sequence>(sequence);
  if (items.empty()) return std::nullopt;
  std::optional<ItemType> type = type_of(items[0]);
  for (size_t position = 1; type && position < items.size(); ++position)
    type = common_type(*type, type_of(items[position]));
  return type;
}

std::optional<ItemType> common_type(const ItemType& first, const ItemType& second) {
  if (first.dtype != second.dtype || first.sizes.size() != second.sizes.size()) return std::nullopt;
  ItemType type = first;
  for (size_t axis = 0; axis < type.sizes.size(); ++axis) {
    if (type.sizes[axis] != second.sizes[axis]) type.sizes[axis].reset();
  }
  return type;
}

Ragged as_ragged(Graph& graph, const Datum& sequence, const ItemType& type) {
  if (const Ragged* ragged = std::get_if<Ragged>(&sequence)) return {ragged->data, ragged->table, type};
  const auto& items = std::get<Sequence>(sequence);
  if (items.empty()) {
    return {constant(graph, Tensor::allocate(type.dtype, {0})),
            fill(graph, Scalar::of(DType::i64, 0), {0, std::ssize(type.sizes) + 1}), type};
  }
  Values data;
  Values rows;
  Size start = 0;
  for (const Value& item : items) {
    data.push_back(flatten(item));
    rows.push_back(row_of(graph, start, item.shape()));
    start = start + data.back().size(0);
  }
  return {concat(data, 0), concat(rows, 0), type};
}

Sequence unpacked(const Ragged& sequence, Knowledge& knowledge) {
  const int64_t length = knowledge.value_of(sequence.length(), "length of its sequence");
  if (length > kMaxUnpacked) fail("a sequence of {} tensors is past the limit of {}", length, kMaxUnpacked);
  Sequence items;
  while (std::ssize(items) < length) items.push_back(item_at(sequence, std::ssize(items)));
  return items;
}

Ragged slices_of(Value x) {
  Graph& graph = *x.graph;
  const Shape shape(x.shape().begin() + 1, x.shape().end());
  const Value starts = iota(graph, {x.size(0), 1}, 0) * size_value(graph, product(shape));
  return {flatten(x), shifted(row_of(graph, 0, shape), starts), {x.dtype(), {shape.begin(), shape.end()}}};
}

Ragged parts_of(Value x, int axis, Value lengths) {
  Graph& graph = *x.graph;
  const Shape whole = around(x.shape(), axis);
  const Value total = size_value(graph, whole[1]);
  demand(is_equal(sum(lengths, {}), total) & (reduce(Function::min, minimum(lengths, total - lengths), {}) >= 0),
         "the lengths of the parts must add up to the size of the axis, and none may be negative");
  const Value starts = (scan(Function::add, lengths, 0) - lengths) * size_value(graph, whole[0] * whole[2]);
  const Value rows =
      where(is_equal(iota(graph, {x.rank() + 1}, 0), axis + 1), unsqueeze(lengths, 1), row_of(graph, 0, x.shape()));
  ItemType type = type_of(x);
  type.sizes[axis].reset();
  if (whole[0] != 1) {
    x = put_coordinates(reshape(x, {whole[0] * whole[1], whole[2]}), unsqueeze(rows_in_parts(whole, lengths), -1),
                        reshape(x, whole));
  }
  return {flatten(x), shifted(rows, unsqueeze(starts, 1)), type};
}

Ragged chained(const Ragged& stacks) {
  Graph& graph = *stacks.data.graph;
  const Value starts = iota(graph, {stacks.data.size(0), 1, 1}, 0) * size_value(graph, stacks.data.size(1));
  return {flatten(stacks.data), merge_axes(shifted(stacks.table, starts), 0, 2), stacks.items};
}

Ragged joined(const Ragged& first, const Ragged& second) {
  if (first.length() == 0) return second;
  if (second.length() == 0) return first;
  const Value later = shifted(second.table, size_value(*first.data.graph, first.data.size(0)));
  return {concat({first.data, second.data}, 0), concat({first.table, later}, 0),
          common_type(first.items, second.items).value()};
}

Value item_at(const Ragged& sequence, const Size& position) {
  std::optional<Shape> shape = common_shape(sequence);
  const Shape row = shape ? Shape{position * product(*shape)} : bind_sizes(slice(sequence.table, 0, {position, 1}), "");
  if (!shape) {
    shape.emplace();
    for (const std::optional<Size>& size : sequence.items.sizes)
      shape->push_back(size.value_or(row[shape->size() + 1]));
  }
  return reshape(slice(sequence.data, 0, {row[0], product(*shape)}), *shape);
}

Ragged items_between(const Ragged& sequence, const Size& first, const Size& end) {
  const Size start = start_of(sequence, first);
  return {slice(sequence.data, 0, {start, max(start_of(sequence, end) - start, 0)}),
          shifted(slice(sequence.table, 0, {first, end - first}), size_value(*sequence.data.graph, -start)),
          sequence.items};
}

Value stacked(const Ragged& sequence) {
  Shape shape = {sequence.length()};
  for (int axis = 0; axis < std::ssize(sequence.items.sizes); ++axis) shape.push_back(agreed_size(sequence, axis));
  return reshape(sequence.data, shape);
}

Value concatenated(const Ragged& sequence, int axis) {
  if (sequence.items.sizes[axis]) return merge_axes(move_axis(stacked(sequence), 0, axis), axis, axis + 2);
  const Value lengths = column(sequence, axis);
  Shape shape;
  for (int other = 0; other < std::ssize(sequence.items.sizes); ++other)
    shape.push_back(other == axis ? bind_sizes(sum(lengths, {}), "")[0] : agreed_size(sequence, other));
  const Shape whole = around(shape, axis);
  if (whole[0] == 1) return reshape(sequence.data, shape);
  return reshape(take(reshape(sequence.data, {whole[0] * whole[1], whole[2]}), rows_in_parts(whole, lengths), 0),
                 shape);
}

}  // namespace tenon::onnx

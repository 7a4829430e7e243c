// Sequences, which are lists of values while their course is known at import and are ragged after that, and optionals,
// of which it is known whether they are empty.
#include <algorithm>
#include <optional>
#include <span>

#include "onnx/operators.h"
#include "onnx/operators/axes.h"
#include "onnx/operators/selection.h"
#include "onnx/ragged.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

/// The most equal parts that a split lists one by one, and the most items that branches choose from.
constexpr int64_t kMostListed = 32;

/// The position that input `input` gives in a sequence of `length`, counted from the start and at most `last`.
Size position_in(Call& call, size_t input, const Size& length, const Size& last) {
  const Size given = call.has(input) ? call.sizes(call.single(input), "position")[0] : last;
  if (given.constant() && length.constant() && (given.offset() < -length.offset() || given.offset() > last.offset()))
    fail("position {} is out of range for a sequence of {}", given.offset(), length.offset());
  const Size position = call.has(input) ? given + length * min(max(-given, 0), 1) : given;
  call.graph().require({0, Relation::at_most, position, "its position lies before the start of its sequence"});
  call.graph().require({position, Relation::at_most, last, "position {0} is past the last of its sequence, {1}"});
  return position;
}

Value choose_item(std::span<const Value> items, const Size& position) {
  if (items.size() == 1) return items[0];
  Graph& graph = *items[0].graph;
  const int64_t half = std::ssize(items) / 2;
  const Value is_early = size_value(graph, position) < size_value(graph, half);
  Block early = record(graph, [&] { return Values{choose_item(items.first(half), position)}; });
  Block late = record(graph, [&] { return Values{choose_item(items.subspan(half), position - half)}; });
  return branch(is_early, std::move(early), std::move(late))[0];
}

Value sequence_at(Call& call) {
  const Datum& sequence = call.sequence();
  if (!call.has(1)) fail("its position is missing");
  const Size position = position_in(call, 1, length_of(sequence), length_of(sequence) - 1);
  const Sequence* items = std::get_if<Sequence>(&sequence);
  if (items != nullptr && position.constant()) return (*items)[position.offset()];
  const std::optional<ItemType> type = item_type(sequence);
  if (items != nullptr && items->empty()) fail("its sequence is empty");
  if (!type) return items->at(std::clamp<int64_t>(call.fixed(position, "position"), 0, std::ssize(*items) - 1));
  if (items != nullptr && items->size() <= kMostListed) return choose_item(*items, position);
  return item_at(as_ragged(call.graph(), sequence, *type), position);
}

/// `sequence` with `added` in place of the `removed` items from `position` on.
Datum spliced(Call& call, const Datum& sequence, const Size& position, int64_t removed, const Sequence& added) {
  if (length_of(sequence) == 0 && removed == 0) return added;
  std::optional<ItemType> type = item_type(sequence);
  if (type && !added.empty()) type = common_type(*type, *item_type(added));
  if (!type || (position.constant() && std::holds_alternative<Sequence>(sequence))) {
    Sequence items = call.items(sequence);
    const int64_t place = call.fixed(position, "position");
    if (place < 0 || place + removed > std::ssize(items))
      fail("its position is out of range for a sequence of {}", items.size());
    items.insert(items.erase(items.begin() + place, items.begin() + place + removed), added.begin(), added.end());
    return items;
  }
  const Ragged whole = as_ragged(call.graph(), sequence, *type);
  const Ragged middle = as_ragged(call.graph(), added, *type);
  if (position == whole.length()) return joined(whole, middle);
  return joined(joined(items_between(whole, 0, position), middle),
                items_between(whole, position + removed, whole.length()));
}

Results sequence_insert(Call& call) {
  const Size length = length_of(call.sequence());
  return {spliced(call, call.sequence(), position_in(call, 2, length, length), 0, {call.input(1)})};
}

Results sequence_erase(Call& call) {
  const Size length = length_of(call.sequence());
  return {spliced(call, call.sequence(), position_in(call, 1, length, length - 1), 1, {})};
}

Results sequence_empty(Call& call) {
  call.ignore({"dtype"});
  return {Sequence()};
}

/// The parts of `x` along `axis`, of which only the last may be shorter than `length`.
Datum chunks(Value x, int axis, const Size& length) {
  Graph& graph = *x.graph;
  graph.require({1, Relation::at_most, length, "a part cannot have a length of {1}"});
  const Size& size = x.size(axis);
  const Size count = ceil_div(size, length);
  if (count.constant() && count.offset() <= kMostListed) {
    Shape lengths(count.offset(), length);
    if (!lengths.empty()) lengths.back() = size - length * (count - 1);
    return split(x, axis, lengths);
  }
  if (count * length != size) {
    const Value left = size_value(graph, size) - iota(graph, {count}, 0) * size_value(graph, length);
    return parts_of(x, axis, minimum(left, size_value(graph, length)));
  }
  Shape shape = x.shape();
  shape[axis] = length;
  shape.insert(shape.begin() + axis, count);
  return slices_of(move_axis(reshape(x, shape), axis, 0));
}

Datum without_axis(Value x, int axis) {
  const std::optional<int64_t> count = x.size(axis).constant();
  if (!count || *count > kMostListed) return slices_of(move_axis(x, axis, 0));
  Sequence parts = split(x, axis, Shape(*count, 1));
  for (Value& part : parts) part = squeeze(part, axis);
  return parts;
}

Results split_to_sequence(Call& call) {
  const Value x = call.input();
  const int axis = resolve_axis(call.integer("axis", 0), x.rank());
  const bool keeps_axis = call.flag("keepdims", true);
  if (!call.has(1)) return {keeps_axis ? chunks(x, axis, 1) : without_axis(x, axis)};
  const Value lengths = call.input(1);
  if (lengths.rank() == 0) {
    const Size length = call.counts(lengths, "lengths")[0];
    // The standard ignores keepdims here, but PyTorch's unbind relies on ONNX Runtime, which does not.
    return {!keeps_axis && call.fixed(length, "lengths") == 1 ? without_axis(x, axis) : chunks(x, axis, length)};
  }
  // PyTorch asks for the rows of a tensor by a list of ones.
  if (const Node& node = lengths.node();
      node.op == Op::fill && is_integer(lengths.dtype()) && node.scalar.to_integer() > 0) {
    const Size length = node.scalar.to_integer();
    return {chunks(with_size(x, axis, product(node.shape()) * length, "the parts add up to {1}, but the axis has {0}"),
                   axis, length)};
  }
  const std::optional<int64_t> count = product(lengths.shape()).constant();
  if (count && (*count <= kMostListed || call.sizes_if_known(lengths)))
    return {split(x, axis, call.counts(lengths, "lengths"))};
  return {parts_of(x, axis, cast(flatten(lengths), DType::i64))};
}

Value concat_from_sequence(Call& call) {
  const int64_t axis = call.integer("axis");
  const bool is_new = call.flag("new_axis");
  if (const Ragged* ragged = std::get_if<Ragged>(&call.sequence())) {
    call.graph().require({1, Relation::at_most, ragged->length(), "its sequence is empty"});
    if (is_new) return move_axis(stacked(*ragged), 0, axis);
    return concatenated(*ragged, resolve_axis(axis, static_cast<int>(ragged->items.sizes.size())));
  }
  Sequence items = call.items(call.sequence());
  if (is_new) {
    for (Value& item : items) item = unsqueeze(item, axis);
  }
  return concat(std::move(items), axis);
}

Results make_optional(Call& call) {
  call.ignore({"type"});
  return {call.datum(0)};
}

Results optional_content(Call& call) {
  if (!call.has(0)) fail("its optional is empty");
  return {call.datum(0)};
}

constexpr Operator kOperators[] = {
    {"ConcatFromSequence", concat_from_sequence},
    {"Optional", make_optional},
    {"OptionalGetElement", optional_content},
    {"OptionalHasElement", [](Call& call) { return fill(call.graph(), Scalar::of(DType::boolean, call.has(0))); }},
    {"SequenceAt", sequence_at},
    {"SequenceConstruct", [](Call& call) { return Results{call.inputs()}; }},
    {"SequenceEmpty", sequence_empty},
    {"SequenceErase", sequence_erase},
    {"SequenceInsert", sequence_insert},
    {"SequenceLength", [](Call& call) { return size_value(call.graph(), length_of(call.sequence())); }},
    {"SplitToSequence", split_to_sequence},
};

}  // namespace

std::span<const Operator> sequence_operators() { return kOperators; }

}  // namespace tenon::onnx

// Sequences whose length is known at import, and optionals of which it is known whether they are empty.
#include "onnx/operators.h"
#include "onnx/operators/axes.h"
#include "ops/movement.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

constexpr int64_t kMaxParts = 1 << 16;

/// The position that input `input` gives in a sequence of `length`, counted from the start and at most `last`.
int64_t position_in(Call& call, size_t input, int64_t length, int64_t last) {
  const int64_t given = call.has(input) ? call.constants(call.single(input), "position")[0] : last;
  const int64_t position = given < 0 ? given + length : given;
  if (position < 0 || position > last) fail("position {} is out of range for a sequence of {}", given, length);
  return position;
}

Value sequence_at(Call& call) {
  const Sequence& items = call.sequence();
  if (!call.has(1)) fail("its position is missing");
  return items[position_in(call, 1, std::ssize(items), std::ssize(items) - 1)];
}

Results sequence_insert(Call& call) {
  Sequence items = call.sequence();
  items.insert(items.begin() + position_in(call, 2, std::ssize(items), std::ssize(items)), call.input(1));
  return {std::move(items)};
}

Results sequence_erase(Call& call) {
  Sequence items = call.sequence();
  items.erase(items.begin() + position_in(call, 1, std::ssize(items), std::ssize(items) - 1));
  return {std::move(items)};
}

Results sequence_empty(Call& call) {
  call.ignore({"dtype"});
  return {Sequence()};
}

/// The lengths of the parts into which `size` is cut, of which only the last may be below `length`.
Shape chunks(Call& call, const Size& size, const Size& length) {
  call.graph().require({1, Relation::at_most, length, "a part cannot have a length of {1}"});
  const int64_t count = call.fixed(ceil_div(size, length), "length of its sequence");
  if (count > kMaxParts) fail("a sequence of {} tensors is past the limit of {}", count, kMaxParts);
  Shape lengths(count, length);
  if (count > 0) lengths.back() = size - length * (count - 1);
  return lengths;
}

Results split_to_sequence(Call& call) {
  const Value x = call.input();
  const int64_t axis = call.integer("axis", 0);
  const Shape given = call.has(1) ? call.counts(call.input(1), "lengths") : Shape{1};
  const bool listed = call.has(1) && call.input(1).rank() > 0;
  Sequence parts = split(x, axis, listed ? given : chunks(call, x.size(axis), given[0]));
  if (!call.flag("keepdims", true) && !call.has(1)) {
    for (Value& part : parts) part = squeeze(part, axis);
  }
  return {std::move(parts)};
}

Value concat_from_sequence(Call& call) {
  Sequence items = call.sequence();
  const int64_t axis = call.integer("axis");
  if (call.flag("new_axis")) {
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
    {"SequenceLength", [](Call& call) { return size_value(call.graph(), std::ssize(call.sequence())); }},
    {"SplitToSequence", split_to_sequence},
};

}  // namespace

std::span<const Operator> sequence_operators() { return kOperators; }

}  // namespace tenon::onnx

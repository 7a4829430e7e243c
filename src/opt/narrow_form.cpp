#include "opt/narrow_form.h"

#include <algorithm>
#include <ranges>

#include "ir/index_map.h"
#include "ops/small_types.h"

namespace tenon {
namespace {

constexpr size_t kLongestChain = 16;

bool is_whole(DType dtype) { return is_integer(dtype) || (is_small(dtype) && !encoding_of(dtype).is_float()); }
bool is_narrow(DType dtype) { return is_half(dtype) || (size_of(dtype) == 1 && dtype != DType::boolean); }
bool is_widening(Value value) {
  return value.node().is(Function::cast) && is_half(value.operand().dtype()) && value.dtype() == DType::f32;
}

/// Whether `wide` has every number of the narrow type.
bool holds(DType wide, DType narrow) {
  if (wide == DType::f32 || wide == DType::f64) return true;
  if (is_half(wide)) return size_of(narrow) == 1 && narrow != DType::fp8_e8m0;
  return is_signed(wide) && size_of(wide) > 1 && is_whole(narrow);
}

/// The first operand of a small type among the maps that give `value`.
std::optional<Value> small_source(Value value) {
  std::set<NodeId, std::greater<>> seen = {value.id};
  for (auto next = seen.begin(); next != seen.end() && seen.size() < 8 * kLongestChain; ++next) {
    const Node& node = (*value.graph)[*next];
    if (is_small(node.type.dtype)) return Value{value.graph, *next};
    if (node.op == Op::map) seen.insert(node.operands.begin(), node.operands.end());
  }
  return std::nullopt;
}

/// Whether `value` is computed from `source` as `model` is from its graph's input.
bool follows(Value value, Value source, Value model) {
  const Node& node = value.node();
  const Node& wanted = model.node();
  if (wanted.op == Op::input) return value == source;
  if (node.op != wanted.op || node.function != wanted.function || node.type.dtype != wanted.type.dtype ||
      node.scalar != wanted.scalar)
    return false;
  for (size_t position = 0; position < node.operands.size(); ++position) {
    if (!follows(value.operand(position), source, model.operand(position))) return false;
  }
  return true;
}

/// The small type that `value` is the `decode` of.
std::optional<DType> decoded_type(Value value) {
  const std::optional<Value> source = small_source(value);
  if (!source) return std::nullopt;
  Graph model;
  return follows(value, *source, decode(input(model, "", source->type()))) ? std::optional(source->dtype())
                                                                           : std::nullopt;
}

DType narrowest_within(Value value, size_t steps) {
  const Node& node = value.node();
  if (steps == 0) return value.dtype();
  if (node.is_view()) return narrowest_within(value.operand(), steps - 1);
  if (!node.is(Function::cast)) return decoded_type(value).value_or(value.dtype());
  const DType source = narrowest_within(value.operand(), steps - 1);
  return is_narrow(source) && holds(value.dtype(), source) ? source : value.dtype();
}

/// A value without the views and the widening casts at its end, which can be put on others instead.
struct Arranged {
  Value source;
  std::vector<Value> views;  ///< From the last back.

  explicit Arranged(Value value) : source(value) {
    for (size_t step = 0; step < kLongestChain && (source.node().is_view() || is_widening(source)); ++step) {
      if (source.node().is_view()) views.push_back(source);
      source = source.operand();
    }
  }

  Value apply(Value other) const {
    for (const Value view : std::views::reverse(views)) {
      Node node = view.node();
      node.type.dtype = other.dtype();
      other = emit(std::move(node), {other});
    }
    return other;
  }
};

/// `steps` as narrow levels, less any zeros.
std::optional<NarrowForm> unscaled_form(Value steps) {
  if (const DType storage = narrowest_type(steps); is_narrow(storage)) return NarrowForm{steps, storage};
  const bool was_whole = steps.node().is(Function::cast) && steps.operand().dtype() == DType::i32;
  const Value difference = was_whole ? steps.operand() : steps;
  if (!difference.node().is(Function::subtract)) return std::nullopt;
  const NarrowForm form{difference.operand(0), narrowest_type(difference.operand(0)), difference.operand(1)};
  // A wider integer might not convert exactly.
  if (!is_narrow(form.storage) || (was_whole && !is_narrow(narrowest_type(*form.zeros)))) return std::nullopt;
  return form;
}

std::optional<NarrowForm> scaled_form(Value value) {
  const Arranged arranged(value);
  const Value result = arranged.source;
  const Value scaled = is_half(result.dtype()) && result.node().is(Function::cast) ? result.operand() : result;
  if (!scaled.node().is(Function::multiply) || scaled.dtype() != DType::f32) return std::nullopt;
  for (size_t side = 0; side < 2; ++side) {
    std::optional<NarrowForm> form = unscaled_form(scaled.operand(side));
    // A scale may be narrow too, but it is repeated.
    const auto repeats = [](Value view) { return view.node().op == Op::broadcast; };
    if (!form || (is_half(form->storage) && std::ranges::any_of(Arranged(form->levels).views, repeats))) continue;
    form->levels = arranged.apply(form->levels);
    if (form->zeros) form->zeros = arranged.apply(*form->zeros);
    form->scale = arranged.apply(scaled.operand(1 - side));
    form->precision = result.dtype();
    return form;
  }
  return std::nullopt;
}

}  // namespace

bool NarrowForm::is_integer() const { return is_whole(storage); }

DType narrowest_type(Value value) { return narrowest_within(value, kLongestChain); }

std::optional<NarrowForm> narrow_form(Value value) {
  if (const std::optional<NarrowForm> form = scaled_form(value)) return form;
  const DType storage = narrowest_type(value);
  return is_narrow(storage) ? std::optional(NarrowForm{value, storage}) : std::nullopt;
}

int64_t repeated_block(Value matrix) {
  const Arranged arranged(matrix);
  const int64_t length = matrix.size(1).offset();
  if (arranged.source.node().op == Op::fill) return length;
  const auto source_of = [&](const Size& column) {
    Position position = {Size::index("row", matrix.size(0)), column};
    for (const Value view : arranged.views) position = source_position(view.node(), view.operand().shape(), position);
    return position;
  };
  // A block is the whole row, or as long as an axis that is broadcast.
  std::set<int64_t, std::greater<>> blocks = {length};
  for (const Value view : arranged.views) {
    for (int axis = 0; view.node().op == Op::broadcast && axis < view.rank(); ++axis) {
      if (view.operand().size(axis) == 1) blocks.insert(std::clamp<int64_t>(view.size(axis).offset(), 1, length));
    }
  }
  for (const int64_t block : blocks) {
    const Size start = block == length ? Size(0) : Size::index("block", ceil_div(length, block)) * block;
    if (source_of(start + Size::index("place", block)) == source_of(start)) return block;
  }
  return 1;
}

}  // namespace tenon

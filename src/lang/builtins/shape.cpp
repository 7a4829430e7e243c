// Functions that move elements, and those that ask about a tensor's type.
#include <algorithm>

#include "lang/builtins/operands.h"
#include "lang/limits.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "support/error.h"

namespace tenon::lang {
namespace {

Object reshaped(const Call& call) {
  const Value x = call.tensor("x");
  Shape shape = call.sizes("sizes");
  if (std::ranges::count(shape, -1) > 1) fail("only one size may be -1");
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    const Size count = product(x.shape());
    const Size rest = -product(shape);
    const bool divides = !count.constant() || !rest.constant() || (rest.offset() > 0 && mod(count, rest) == 0);
    if (!divides || rest == 0) {
      fail("cannot reshape {}, which has {} elements, to {}", to_string(x.type()), to_string(count), to_string(shape));
    }
    *open = floor_div(count, rest);
  }
  return reshape(x, std::move(shape));
}

Object flatten(const Call& call) {
  const Value given = call.tensor("x");
  const Value x = given.rank() == 0 ? unsqueeze(given, 0) : given;
  const int first = resolve_axis(call.integer("start", 0), x.rank());
  const int last = resolve_axis(call.integer("end", -1), x.rank());
  if (first > last) fail("flatten cannot start at axis {} and end at axis {}", first, last);
  return merge_axes(x, first, last + 1);
}

Object squeezed(const Call& call) {
  const Value x = call.tensor("x");
  if (call.has("axis")) return squeeze(x, call.integer("axis"));
  Shape shape = x.shape();
  std::erase(shape, 1);
  return reshape(x, std::move(shape));
}

Object transposed(const Call& call) {
  const Value x = call.tensor("x");
  if (!call.has("axis0") && !call.has("axis1")) {
    if (x.rank() < 2) throw call.mismatch("x", "at least two axes");
    return transpose(x);
  }
  std::vector<int64_t> order = all_axes(x);
  std::swap(order[resolve_axis(call.integer("axis0"), x.rank())], order[resolve_axis(call.integer("axis1"), x.rank())]);
  return permute(x, std::move(order));
}

Object expanded(const Call& call) {
  const Value x = call.tensor("x");
  Shape shape = call.sizes("sizes");
  for (int axis = -std::min<int>(x.rank(), shape.size()); axis < 0; ++axis) {
    if (shape.end()[axis] == -1) shape.end()[axis] = x.size(axis);
  }
  return broadcast_to(align_to(call, x, shape, "its operand"), shape);
}

/// The tensors to join and the axis, which may follow them without its name.
std::pair<std::vector<Value>, int64_t> parts_and_axis(const Call& call) {
  std::vector<Argument> items = call.items("tensors");
  int64_t axis = call.integer("axis", 0);
  if (!call.has("axis") && items.size() > 1 && items.back().value.integer()) {
    axis = *items.back().value.integer();
    items.pop_back();
  }
  if (items.empty()) fail("{} needs at least one tensor", call.name());
  common_dtype(call, items, Promotion::none);
  std::vector<Value> parts;
  for (const Argument& item : items) {
    if (!item.value.is<Value>()) throw call.mismatch(item, "tensors");
    parts.push_back(*item.value.get<Value>());
  }
  return {std::move(parts), axis};
}

Object stacked(const Call& call) {
  auto [parts, axis] = parts_and_axis(call);
  for (Value& part : parts) part = unsqueeze(part, axis);
  return concat(std::move(parts), axis);
}

Object cut(Value x, int64_t axis, const Shape& sizes) {
  std::vector<Object> parts;
  Size start = 0;
  for (const Size& size : sizes) {
    x.graph->require({0, Relation::at_most, size, "a size cannot be {1}"});
    parts.emplace_back(slice(x, axis, {start, size}));
    start = start + size;
  }
  x.graph->require({start, Relation::equal, x.size(axis), "the parts have {0} elements, but the axis has {1}"});
  return List(std::move(parts));
}

/// Parts of `size`, of which the last may be shorter.
Object cut_evenly(Value x, int64_t axis, const Size& size) {
  if (at_most(size, 0) == Truth::yes) fail("a part's size must be positive, but is {}", to_string(size));
  const Size& whole = x.size(axis);
  const Size exact = floor_div(whole, size);
  const std::optional<int64_t> count = (exact * size == whole ? exact : ceil_div(whole, size)).constant();
  if (!count) fail("the number of parts must be known at compile time, but the axis has {}", to_string(whole));
  if (*count > kMaxListItems) fail("a list may hold at most {} items", kMaxListItems);
  Shape sizes(std::max<int64_t>(*count, 1), size);
  sizes.back() = whole - size * (std::ssize(sizes) - 1);
  return cut(x, axis, sizes);
}

Object split(const Call& call) {
  const Value x = call.tensor("x");
  const int64_t axis = call.integer("axis", 0);
  return call["size"].is<List>() ? cut(x, axis, call.sizes("size")) : cut_evenly(x, axis, call.size("size"));
}

Object chunk(const Call& call) {
  const Value x = call.tensor("x");
  const int64_t axis = call.integer("axis", 0);
  const int64_t chunks = call.integer("chunks");
  if (chunks < 1 || chunks > kMaxListItems) throw call.mismatch("chunks", "a positive count");
  if (x.size(axis).constant()) return cut_evenly(x, axis, max(ceil_div(x.size(axis), chunks), 1));
  return cut(x, axis, Shape(chunks, floor_div(x.size(axis), chunks)));
}

Object padded(const Call& call) {
  const Value x = call.tensor("x");
  const Shape amounts = call.sizes("pad");
  if (amounts.size() % 2 != 0 || amounts.size() / 2 > x.rank()) {
    throw call.mismatch("pad", "a pair of amounts for each of the last axes");
  }
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  for (size_t at = 0; at < amounts.size(); ++at) (at % 2 == 0 ? before : after)[x.rank() - 1 - at / 2] = amounts[at];
  return pad(x, before, after, Scalar::of(x.dtype(), call.number("value", 0)));
}

Object flipped(const Call& call) {
  Value x = call.tensor("x");
  for (const int64_t axis : call.integers("axis")) x = flip(x, axis);
  return x;
}

Object triangle(const Call& call) {
  const Value x = call.tensor("x");
  if (x.rank() < 2) throw call.mismatch("x", "at least two axes");
  const Shape matrix(x.shape().end() - 2, x.shape().end());
  const Value offset = iota(call.graph(), matrix, 1) - iota(call.graph(), matrix, 0);
  const Value diagonal = size_value(call.graph(), call.has("diagonal") ? call.size("diagonal") : 0);
  return where(call.name() == "tril" ? offset <= diagonal : offset >= diagonal, x, 0);
}

Object sizes_of(const Call& call) {
  const Shape& shape = call.tensor("x").shape();
  return List({shape.begin(), shape.end()});
}

Object length(const Call& call) {
  if (const List* list = call["x"].get<List>()) return Size(std::ssize(list->items()));
  if (!call["x"].is<Value>()) throw call.mismatch("x", "a list or a tensor");
  return call.tensor("x").size(0);
}

Object concatenated(const Call& call) {
  auto [parts, axis] = parts_and_axis(call);
  return concat(std::move(parts), axis);
}

}  // namespace

std::vector<Builtin> shape_builtins() {
  return {
      {"reshape", "x sizes...", reshaped},
      {"view", "x sizes...", reshaped},
      {"flatten", "x start? end?", flatten},
      {"squeeze", "x axis?", squeezed},
      {"unsqueeze", "x axis",
       [](const Call& call) -> Object { return unsqueeze(call.tensor("x"), call.integer("axis")); }},
      {"permute", "x axes...",
       [](const Call& call) -> Object { return permute(call.tensor("x"), call.integers("axes")); }},
      {"transpose", "x axis0? axis1?", transposed},
      {"expand", "x sizes...", expanded},
      {"concat", "tensors... axis?", concatenated},
      {"stack", "tensors... axis?", stacked},
      {"split", "x size axis?", split},
      {"chunk", "x chunks axis?", chunk},
      {"pad", "x pad value?", padded},
      {"flip", "x axis", flipped},
      {"tril", "x diagonal?", triangle},
      {"triu", "x diagonal?", triangle},
      {"shape", "x", sizes_of},
      {"size", "x axis", [](const Call& call) -> Object { return call.tensor("x").size(call.integer("axis")); }},
      {"len", "x", length},
      {"dtype", "x", [](const Call& call) -> Object { return Element{call.tensor("x").dtype()}; }},
  };
}

}  // namespace tenon::lang

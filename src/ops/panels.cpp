// The packed operand of a product: panels of words, each of which holds one, two or four steps of the summed axis.
#include "ops/composite.h"
#include "ops/elementwise.h"
#include "ops/linear.h"
#include "ops/movement.h"
#include "ops/tiled_products.h"

namespace tenon {
namespace {

DType unsigned_like(DType element) { return size_of(element) == 1 ? DType::u8 : DType::u16; }

/// b[batch..., k, n] as words [batch..., k / length, n], with the earliest step in the lowest bits.
Value as_words(Value b) {
  const int length = word_length(b.dtype());
  if (length == 1) return b;
  const Size words = ceil_div(b.size(-2), length);
  Shape after(b.rank(), 0);
  after.end()[-2] = words * length - b.size(-2);
  const Value whole = pad(b, Shape(b.rank(), 0), after, Scalar::of(b.dtype(), 0));
  const auto bits = [&](int part) {
    return cast(bitcast(slice(whole, -2, {part, words, length}), unsigned_like(b.dtype())), DType::i32);
  };
  Value word = bits(0);
  for (int part = 1; part < length; ++part) word = word | (bits(part) << (8 * size_of(b.dtype()) * part));
  return word;
}

/// The reverse, with the padding.
Value from_words(Value words, DType element) {
  if (word_length(element) == 1) return words;
  std::vector<Value> parts;
  for (int shift = 0; shift < 32; shift += 8 * size_of(element))
    parts.push_back(unsqueeze(bitcast(cast(words >> shift, unsigned_like(element)), element), -2));
  return merge_axes(concat(parts, -2), words.rank() - 2, words.rank());
}

}  // namespace

Value pack(Value b, DType element) {
  return call({.composite = Composite::pack, .scalar = Scalar::of(element, 0)}, {b});
}

Value pack_by_columns(Value b, DType element) {
  return call({.composite = Composite::pack, .integers = {1}, .scalar = Scalar::of(element, 0)}, {b});
}

Value packed_contract(Value a, Value panels, const Size& columns) {
  return call({.composite = Composite::packed_contract, .sizes = {columns}}, {a, panels});
}

Value define_pack(Value b, DType element) {
  b = as_words(cast(b, element));
  const Size panels = ceil_div(b.size(-1), kWidestTile) * (kWidestTile / kPanelWidth);
  Shape after(b.rank(), 0);
  after.back() = panels * kPanelWidth - b.size(-1);
  Shape split = b.shape();
  split.back() = panels;
  split.emplace_back(kPanelWidth);
  return move_axis(reshape(pad(b, Shape(b.rank(), 0), after, Scalar::of(b.dtype(), 0)), split), -2, -3);
}

Value define_pack_by_columns(Value b, DType element) {
  return unsqueeze(move_axis(as_words(cast(b, element)), -1, -2), -1);
}

Value define_packed_contract(Value a, Value panels, const Size& columns) {
  const Value padded = merge_axes(move_axis(panels, -3, -2), panels.rank() - 2, panels.rank());
  const Value words = slice(padded, -1, {.count = columns});
  if (word_length(a.dtype()) == 1) return contract(a, words);
  const Value b = from_words(words, a.dtype() == DType::u8 ? DType::i8 : a.dtype());
  return widening_contract(a, slice(b, -2, {.count = a.size(-1)}));
}

}  // namespace tenon

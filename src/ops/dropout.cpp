#include "ops/dropout.h"

#include <algorithm>
#include <cmath>

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "support/hash.h"

namespace tenon {
namespace {

Value word(Graph& graph, uint64_t bits) { return fill(graph, {DType::u32, static_cast<uint32_t>(bits)}); }
Value low_word(Value number) { return cast(bitcast(number, DType::u64) & 0xffffffff, DType::u32); }

/// A permutation of the u32 in which each bit changes every other. Words of 32 bits multiply in every vector unit.
Value mix(Value x) {
  x = (x ^ (x >> 16)) * word(*x.graph, 0x85ebca6b);
  x = (x ^ (x >> 13)) * word(*x.graph, 0xc2b2ae35);
  return x ^ (x >> 16);
}

/// Each element's place along the first axis that grows with the batch, as the whole batch has it, and among the rest.
std::pair<Value, Value> rows_and_columns(Graph& graph, const Shape& shape, const DropoutKey& key) {
  const auto holds_samples = [&](const Size& size) {
    return any_atom(size, [&](const Atom& atom) { return atom.hash == key.batch.atom()->hash; });
  };
  const auto samples = std::ranges::find_if(shape, holds_samples);
  Shape along(shape.size(), 1);
  Shape across = shape;
  Value rows = size_value(graph, 0);
  if (samples != shape.end()) {
    const int64_t axis = samples - shape.begin();
    std::swap(along[axis], across[axis]);
    rows = iota(graph, along, axis) + key.first_sample * size_value(graph, floor_div(*samples, key.batch));
  }
  return {low_word(rows), low_word(reshape(iota(graph, {product(across)}, 0), across))};
}

}  // namespace

Value dropout(Value x, double rate, const DropoutKey& key) {
  if (rate == 0) return x;
  if (rate == 1) return x * 0;
  Graph& graph = *x.graph;
  const auto [rows, columns] = rows_and_columns(graph, x.shape(), key);
  const auto row_key = [&](Value row, uint64_t part) {
    const uint64_t stream = hash_combine(key.stream, part);
    return mix(mix(mix(low_word(key.step) + word(graph, stream)) ^ word(graph, stream >> 32)) + row);
  };
  const Value noise = mix(mix(columns + row_key(rows, 0)) ^ row_key(rows, 1));
  const Value is_kept = cast(noise >> 1, DType::i32) >= std::floor(rate * 0x1p31);
  return where(is_kept, x * (1 / (1 - rate)), 0);
}

}  // namespace tenon

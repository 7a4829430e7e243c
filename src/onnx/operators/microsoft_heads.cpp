#include "onnx/operators/microsoft_heads.h"

#include "onnx/operators/microsoft.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/layers.h"
#include "ops/linear.h"
#include "support/error.h"

namespace tenon::onnx {

Value as_heads(Value x, const Size& heads) {
  if (x.rank() != 3) fail("it needs a tensor of 3 axes, but got {}", to_string(x.type()));
  return move_axis(reshape(x, {x.size(0), x.size(1), heads, floor_div(x.size(2), heads)}), 2, 1);
}

Value from_heads(Value x) { return merge_axes(move_axis(x, 1, 2), 2, 4); }

Value first_rows(Value x, const Size& count) {
  x.graph->require({0, Relation::at_most, count, "it cannot use {1} positions of its cache"});
  x.graph->require({count, Relation::at_most, x.size(2), "it needs {0} positions, but its cache has {1}"});
  return slice(x, 2, {0, count});
}

Value padded_rows(Value x, const Size& count) {
  x.graph->require({x.size(2), Relation::at_most, count, "it needs {0} positions, but its cache has {1}"});
  return pad(x, Shape(4, 0), {0, 0, count - x.size(2), 0}, Scalar::of(x.dtype(), 0));
}

Value scaled_products(Call& call, Value q, Value k) {
  const Value products = matmul(widen(q), transpose(repeat_heads(widen(k), q.size(1))));
  const double scale = call.real("scale", 0);
  if (scale != 0) return products * scale;
  return products * (1 / sqrt(cast(size_value(call.graph(), q.size(3)), products.dtype())));
}

Value weighted_values(Value weights, const Heads& heads) {
  const Value v = repeat_heads(cast(heads.v, weights.dtype()), heads.q.size(1));
  return from_heads(cast(matmul(weights, v), heads.q.dtype()));
}

Value rotated(Call& call, Value x, Value positions, size_t tables, std::string_view interleaved) {
  const Size pairs = call.integer("rotary_embedding_dim", 0) > 0 ? call.integer("rotary_embedding_dim") / 2
                                                                 : input_of_rank(call, tables, 2).size(1);
  call.graph().require({2 * pairs, Relation::at_most, x.size(3), "it rotates {0} features, but a head has only {1}"});
  const Value valid = checked(positions, positions >= 0, "a position is negative");
  const auto table = [&](size_t position) {
    const Value whole = input_of_rank(call, position, 2);
    call.graph().require(
        {pairs, Relation::at_most, whole.size(1), "it rotates {0} pairs, but a table has {1} columns"});
    const Value rows = widen(take(slice(whole, 1, {0, pairs}), valid, 0));
    return broadcast_to(unsqueeze(rows, -3), {x.size(0), x.size(1), x.size(2), pairs});
  };
  const Value cosine = table(tables);
  const Pairing pairing = call.flag(interleaved) ? Pairing::interleaved : Pairing::halves;
  return cast(rotate_pairs(widen(x), cosine, table(tables + 1), pairing), x.dtype());
}

Value token_positions(Value given, const Size& length) {
  Graph& graph = *given.graph;
  const Value ids = cast(given, DType::i64);
  if (ids.rank() < 2) return reshape(ids, {}) + iota(graph, {length}, 0);
  graph.require({length, Relation::at_most, ids.size(1), "there are {0} tokens, but {1} positions"});
  return slice(ids, 1, {0, length});
}

}  // namespace tenon::onnx

// Attention and rotary embeddings. Attention is written in pieces, which the same matcher finds as any exporter's.
#include <limits>

#include "onnx/operators.h"
#include "onnx/tensors.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/layers.h"
#include "ops/linear.h"
#include "ops/movement.h"
#include "ops/neural.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// `x` as [batch, heads, length, features], from that or from [batch, length, heads * features].
Value split_heads(Value x, int64_t heads) {
  if (x.rank() == 4) return x;
  if (x.rank() != 3) fail("it needs tensors of 3 or 4 axes, but got {}", to_string(x.type()));
  if (heads < 1) fail("it needs the number of heads in {}", to_string(x.type()));
  return move_axis(reshape(x, {x.size(0), x.size(1), heads, floor_div(x.size(2), heads)}), 2, 1);
}

/// The inverse of `split_heads`, for a tensor that had the rank of `like`.
Value join_heads(Value x, Value like) { return like.rank() == 4 ? x : merge_axes(move_axis(x, 1, 2), 2, 4); }

Value add_mask(Call& call, Value scores, Value mask) {
  const bool is_boolean = mask.dtype() == DType::boolean;
  if (call.opset() >= 24 && mask.rank() > 0) {
    Shape after(mask.rank(), 0);
    after.back() = scores.size(-1) - mask.size(-1);
    call.graph().require({mask.size(-1), Relation::at_most, scores.size(-1), "the mask has {0} keys, of only {1}"});
    mask = pad(mask, Shape(mask.rank(), 0), after, Scalar::of(mask.dtype(), is_boolean ? 0 : kHidden));
  }
  mask = broadcast_to(mask, scores.shape());
  return is_boolean ? where(mask, scores, kHidden) : scores + cast(mask, scores.dtype());
}

Value mask_scores(Call& call, Value scores, const Size& past) {
  Graph& graph = call.graph();
  if (call.has(3)) scores = add_mask(call, scores, call.input(3));
  const Shape matrix = {scores.size(2), scores.size(3)};
  const Value key = iota(graph, matrix, 1);
  if (call.flag("is_causal")) scores = where(key <= iota(graph, matrix, 0) + size_value(graph, past), scores, kHidden);
  if (call.has(6)) scores = where(key < reshape(call.input(6), {scores.size(0), 1, 1, 1}), scores, kHidden);
  return scores;
}

/// The product of each query with each key, by the node's scale.
Value scaled_products(Call& call, Value q, Value k) {
  const Value products = matmul(widen(q), transpose(repeat_heads(widen(k), q.size(1))));
  return call.has("scale") ? products * call.real("scale")
                           : products * (1 / sqrt(cast(size_value(call.graph(), q.size(3)), products.dtype())));
}

Results attend(Call& call) {
  const Value q = split_heads(call.floats(0), call.integer("q_num_heads", 0));
  Value k = split_heads(call.floats(1), call.integer("kv_num_heads", 0));
  Value v = split_heads(call.floats(2), call.integer("kv_num_heads", 0));
  const Size new_keys = k.size(2);
  if (call.has(4)) k = concat({call.input(4), k}, 2);
  if (call.has(5)) v = concat({call.input(5), v}, 2);

  const Value scaled = scaled_products(call, q, k);
  const double cap = call.real("softcap", 0);
  const Value capped = cap > 0 ? tanh(scaled / cap) * cap : scaled;
  const Value masked = mask_scores(call, capped, k.size(2) - new_keys);
  const bool precise = dtype_of(call.integer("softmax_precision", 1)) == DType::f64;
  Value weights = cast(softmax(precise ? cast(masked, DType::f64) : masked, -1), masked.dtype());
  // A query that may see no key gives zeros, as it does in PyTorch.
  if (call.has(3) || call.has(6)) weights = where(is_nan(weights), 0, weights);
  const Value y = matmul(weights, repeat_heads(cast(v, weights.dtype()), q.size(1)));

  const Value stages[] = {scaled, capped, masked, weights};
  const int64_t stage = call.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages)) fail("its qk_matmul_output_mode must be 0 to 3, but is {}", stage);
  return {join_heads(cast(y, q.dtype()), call.input(0)), k, v, cast(stages[stage], q.dtype())};
}

/// `x` after the node's subgraph `name`, if it has one.
Value modified(Call& call, std::string_view name, Value x) {
  if (!call.has(name)) return x;
  const Results results = call.inline_graph(call.subgraph(name), {x});
  const Value* y = results.size() == 1 ? std::get_if<Value>(results.data()) : nullptr;
  if (y == nullptr || y->dtype() != x.dtype()) fail("its {} must give one {}", name, to_string(x.type()));
  return broadcast_to(*y, x.shape());
}

Value attend_flexibly(Call& call) {
  const Value q = split_heads(call.floats(0), 0);
  const Value v = widen(split_heads(call.floats(2), 0));
  const Value products = scaled_products(call, q, split_heads(call.floats(1), 0));
  const DType precision =
      call.has("softmax_precision") ? dtype_of(call.integer("softmax_precision")) : products.dtype();
  const Value weights = modified(call, "prob_mod", softmax(modified(call, "score_mod", cast(products, precision)), -1));
  return cast(matmul(cast(weights, v.dtype()), repeat_heads(v, q.size(1))), q.dtype());
}

Value rotary_embedding(Call& call) {
  const Value x = widen(split_heads(call.floats(), call.integer("num_heads", 0)));
  const int64_t given = call.integer("rotary_embedding_dim", 0);
  const Size half = floor_div(given == 0 ? x.size(3) : given, 2);
  call.graph().require({0, Relation::at_most, half, "it cannot rotate {1} pairs of features"});
  call.graph().require({2 * half, Relation::at_most, x.size(3), "it rotates {0} features, but a head has only {1}"});
  const auto table = [&](size_t position) {
    const Value rows = call.has(3) ? take(call.input(position), call.input(3), 0) : call.input(position);
    const Value checked = with_size(widen(rows), -1, half, "its tables have {0} columns, but it rotates {1} pairs");
    return broadcast_to(unsqueeze(checked, -3), {x.size(0), x.size(1), x.size(2), half});
  };
  const Value cosine = table(1);
  const Value y = rotate_pairs(x, cosine, table(2), call.flag("interleaved") ? Pairing::interleaved : Pairing::halves);
  return join_heads(cast(y, call.input().dtype()), call.input());
}

constexpr Operator kOperators[] = {
    {"Attention", attend},
    {"RotaryEmbedding", rotary_embedding},
    {"ai.onnx.preview.FlexAttention", attend_flexibly},
};

}  // namespace

std::span<const Operator> attention_operators() { return kOperators; }

}  // namespace tenon::onnx

// ONNX Runtime's attentions and rotary embedding. They are written in pieces, which the matcher finds as any
// exporter's.
#include "onnx/operators.h"
#include "onnx/operators/axes.h"
#include "onnx/operators/microsoft.h"
#include "onnx/operators/microsoft_heads.h"
#include "ops/elementwise.h"
#include "ops/linear.h"
#include "ops/neural.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

/// Which keys each query may see. A vector has each sample's end, then perhaps its start; otherwise 0 hides a key.
Value visible_keys(Value mask, Value scores) {
  Graph& graph = *mask.graph;
  const Size& batch = scores.size(0);
  if (mask.rank() == 2) return unsqueeze(unsqueeze(mask, 1), 1) > 0;
  if (mask.rank() == 3) return unsqueeze(mask, 1) > 0;
  if (mask.rank() != 1) fail("its mask must have 1 to 3 axes, but is {}", to_string(mask.type()));
  graph.require({batch, Relation::at_most, mask.size(0), "there are {0} samples, but the mask has {1} lengths"});
  const Value bounds = pad(cast(mask, DType::i64), {0}, {batch}, Scalar::of(DType::i64, 0));
  const auto column = [&](const Size& first) { return reshape(slice(bounds, 0, {first, batch}), {batch, 1, 1, 1}); };
  const Value key = iota(graph, {scores.size(3)}, 0);
  if (mask.size(0) == batch) return key < column(0);
  const Value has_starts = is_equal(size_value(graph, mask.size(0)), size_value(graph, 2 * batch));
  return (key < column(0)) & (key >= where(has_starts, column(batch), 0));
}

/// The scores of Attention and MultiHeadAttention. The first query comes after `past` keys.
Value masked_scores(Call& call, const Heads& heads, const Size& past, const Datum& mask, const Datum& bias) {
  Graph& graph = call.graph();
  Value scores = scaled_products(call, heads.q, heads.k);
  if (const Value* given = std::get_if<Value>(&bias)) {
    scores = scores + broadcast_to(cast(*given, scores.dtype()), scores.shape());
  }
  const double filter = call.real("mask_filter_value", -10000);
  if (const Value* given = std::get_if<Value>(&mask)) {
    const Value zero = fill(graph, Scalar::of(scores.dtype(), 0));
    scores = scores + broadcast_to(where(visible_keys(*given, scores), zero, filter), scores.shape());
  }
  if (!call.flag("unidirectional")) return scores;
  const Shape matrix = {scores.size(2), scores.size(3)};
  const Value query = iota(graph, matrix, 0);
  const Value earlier = iota(graph, matrix, 1) <= query + size_value(graph, past);
  if (matrix[1] == past + matrix[0]) return where(earlier, scores, kHiddenScore);
  // Where there are more new keys than queries, ONNX Runtime lets the last query see them all.
  return where(earlier | is_equal(query, size_value(graph, matrix[0] - 1)), scores, kHiddenScore);
}

/// Self-attention over queries, keys and values that lie side by side in `projected`.
Results attend_projected(Call& call, Value projected, const Datum& mask, const Datum& past, const Datum& bias) {
  require_default(call, "do_rotary", 0);
  call.ignore({"rotary_embedding_dim"});
  const int64_t count = positive_integer(call, "num_heads");
  const Shape widths = call.has("qkv_hidden_sizes") ? shape_of(call.integers("qkv_hidden_sizes"))
                                                    : Shape(3, floor_div(projected.size(-1), 3));
  if (widths.size() != 3) fail("its qkv_hidden_sizes must have 3 sizes, but has {}", widths.size());
  const auto parts = split(projected, -1, widths);
  Heads heads{as_heads(parts[0], count), as_heads(parts[1], count), as_heads(parts[2], count)};
  const bool shares_buffer = call.flag("past_present_share_buffer");
  Size capacity = heads.k.size(2);
  if (const Value* cache = std::get_if<Value>(&past)) {
    if (cache->rank() != 5) fail("its past must have 5 axes, but is {}", to_string(cache->type()));
    const Value both = with_size(*cache, 0, 2, "its past has {0} parts, but needs keys and values");
    const Size used = shares_buffer ? call.counts(call.single(6), "past sequence length")[0] : both.size(3);
    heads.k = concat({first_rows(squeeze(slice(both, 0, {0, 1}), 0), used), heads.k}, 2);
    heads.v = concat({first_rows(squeeze(slice(both, 0, {1, 1}), 0), used), heads.v}, 2);
    capacity = shares_buffer ? both.size(3) : heads.k.size(2);
  }
  const Value scores = masked_scores(call, heads, heads.k.size(2) - heads.q.size(2), mask, bias);
  const Value y = weighted_values(softmax(scores, -1), heads);
  if (!call.wants(1)) return {y};
  return {y, concat({unsqueeze(padded_rows(heads.k, capacity), 0), unsqueeze(padded_rows(heads.v, capacity), 0)}, 0)};
}

Results self_attention(Call& call) {
  const Value products = matmul(widen(input_of_rank(call, 0, 3)), widen(input_of_rank(call, 1, 2)));
  const Value projected = cast(plus_input(call, products, 2), call.floats().dtype());
  return attend_projected(call, projected, call.datum(3), call.datum(4), call.datum(5));
}

Results quantized_attention(Call& call) {
  require_default(call, "past_present_share_buffer", 0);
  const Value sums = standard(call, "MatMulInteger",
                              {input_of_rank(call, 0, 3), input_of_rank(call, 1, 2), call.datum(6), call.datum(7)});
  const Value scale = broadcast_to(call.single(3) * call.floats(4), sums.shape());
  const Value projected = plus_input(call, cast(sums, scale.dtype()) * scale, 2);
  return attend_projected(call, projected, call.datum(5), call.datum(8), Datum());
}

/// The operands of MultiHeadAttention, which come apart, packed, or as a cache that already has its bias.
Heads projected_heads(Call& call) {
  const int64_t count = positive_integer(call, "num_heads");
  std::vector<Value> parts;
  for (size_t position = 0; parts.size() < 3; ++position) {
    const Value x = call.floats(position);
    if (x.rank() != 5) {
      parts.push_back(x);
      continue;
    }
    for (const Value part : split(x, 3, Shape(3 - parts.size(), 1))) parts.push_back(merge_axes(part, 2, 5));
  }
  if (call.has(3)) {
    const auto width = [&](Value x) { return x.rank() == 4 ? x.size(1) * x.size(3) : x.size(-1); };
    const auto biases = split(input_of_rank(call, 3, 1), 0, {width(parts[0]), width(parts[1]), width(parts[2])});
    for (size_t part = 0; part < 3; ++part) {
      if (parts[part].rank() != 4) parts[part] = parts[part] + biases[part];
    }
  }
  const auto heads = [&](Value x) { return x.rank() == 4 ? x : as_heads(x, count); };
  return {as_heads(parts[0], count), heads(parts[1]), heads(parts[2])};
}

Results multi_head_attention(Call& call) {
  Heads heads = projected_heads(call);
  const bool shares_buffer = call.has(8) && call.has(6);
  Size past = 0;
  if (call.has(6)) {
    past = shares_buffer ? call.counts(call.single(8), "past sequence length")[0] : input_of_rank(call, 6, 4).size(2);
    heads.k = concat({first_rows(input_of_rank(call, 6, 4), past), heads.k}, 2);
    heads.v = concat({first_rows(input_of_rank(call, 7, 4), past), heads.v}, 2);
  }
  const Size capacity = shares_buffer ? call.input(6).size(2) : heads.k.size(2);
  const Value scores = masked_scores(call, heads, past, call.datum(4), call.datum(5));
  return {weighted_values(softmax(scores, -1), heads), padded_rows(heads.k, capacity), padded_rows(heads.v, capacity),
          cast(scores, heads.q.dtype())};
}

Value rotary_embedding(Call& call) {
  require_default(call, "is_packed_batching", 0);
  // ONNX Runtime reads the scale but never applies it.
  call.ignore({"scale"});
  const Value given = call.floats();
  const int64_t count = call.integer("num_heads", 0);
  const Size heads = count > 0 ? count : floor_div(given.size(-1), 2 * input_of_rank(call, 2, 2).size(1));
  const Value x = given.rank() == 4 ? given : as_heads(given, heads);
  const Value y = rotated(call, x, token_positions(call.input(1), x.size(2)), 2, "interleaved");
  return given.rank() == 4 ? y : from_heads(y);
}

constexpr Operator kOperators[] = {
    {"com.microsoft.Attention", self_attention},
    {"com.microsoft.MultiHeadAttention", multi_head_attention},
    {"com.microsoft.QAttention", quantized_attention},
    {"com.microsoft.RotaryEmbedding", rotary_embedding},
};

}  // namespace

std::span<const Operator> microsoft_attention_operators() { return kOperators; }

}  // namespace tenon::onnx

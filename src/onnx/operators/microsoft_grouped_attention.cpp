// ONNX Runtime's GroupQueryAttention, whose cache holds another number of tokens for each sample.
#include "onnx/operators.h"
#include "onnx/operators/axes.h"
#include "onnx/operators/microsoft.h"
#include "onnx/operators/microsoft_heads.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/layers.h"
#include "ops/neural.h"

namespace tenon::onnx {
namespace {

/// The new queries, keys and values, with any norm applied.
Heads grouped_heads(Call& call) {
  const Size count = positive_integer(call, "num_heads");
  const Size groups = positive_integer(call, "kv_num_heads");
  const Value first = call.floats(0);
  const Size features = floor_div(first.size(-1), count + 2 * groups);
  const std::vector<Value> parts = call.has(1)
                                       ? std::vector{first, call.floats(1), call.floats(2)}
                                       : split(first, -1, {count * features, groups * features, groups * features});
  const double epsilon = call.real("qk_norm_epsilon", 1e-6);
  const auto normalised = [&](Value x, size_t gain, std::string_view name) {
    const AttributeProto own = real_attribute("epsilon", call.real(name, epsilon));
    return call.has(gain) ? standard(call, "RMSNormalization", {x, call.input(gain)}, {own}) : x;
  };
  return {normalised(as_heads(parts[0], count), 14, "q_norm_epsilon"),
          normalised(as_heads(parts[1], groups), 15, "k_norm_epsilon"), as_heads(parts[2], groups)};
}

/// How much of each sample is in the cache before this step and after it, as [batch, 1, 1, 1].
struct CacheLengths {
  Value before;
  Value after;
};

CacheLengths cache_lengths(Call& call, const Heads& heads, const Size& total) {
  Graph& graph = call.graph();
  const auto by_sample = [&](size_t position) {
    return reshape(cast(call.input(position), DType::i64), {heads.q.size(0), 1, 1, 1});
  };
  const Value after = by_sample(5) + 1;
  const Value added = size_value(graph, heads.k.size(2));
  // A first prompt starts at 0 in every sample, and may be padded at its end.
  const Value before =
      call.has(16) ? after - by_sample(16) : where(is_equal(added, size_value(graph, total)), 0, after - added);
  const Value held = size_value(graph, call.has(3) ? input_of_rank(call, 3, 4).size(2) : 0);
  const Value fits = (before >= 0) & (before <= held) & (after >= 0) & (after <= size_value(graph, total));
  return {checked(before, fits, "seqlens_k does not agree with the past and the total sequence length"), after};
}

/// The cache at `position` with `rows` written after each sample's own past, and zeros after them.
Value updated_cache(Call& call, size_t position, Value rows, Value start, const Size& total) {
  Graph& graph = call.graph();
  if (!call.has(position)) return padded_rows(rows, total);
  const Value past = input_of_rank(call, position, 4);
  const Size capacity = max(past.size(2), total);
  const Value offset = iota(graph, {capacity, 1}, 0) - start;
  const Value is_new = (offset >= 0) & (offset < size_value(graph, rows.size(2)));
  const Value sources = squeeze(where(is_new, offset, 0), 1);
  const Value placed = move_axis(take_coordinates(move_axis(rows, 1, 2), sources, 1), 2, 1);
  return where(offset < 0, broadcast_to(padded_rows(past, capacity), placed.shape()), where(is_new, placed, 0));
}

/// The scores, before anything is hidden.
Value grouped_scores(Call& call, const Heads& heads) {
  const Value scaled = scaled_products(call, heads.q, heads.k);
  const double cap = call.real("softcap", 0);
  const Value capped = cap > 0 ? tanh(scaled / cap) * cap : scaled;
  if (!call.has(10)) return capped;
  const Value bias = cast(input_of_rank(call, 10, 4), capped.dtype());
  const Value fitted = pad(bias, Shape(4, 0), {0, 0, 0, capped.size(3) - bias.size(3)}, Scalar::of(bias.dtype(), 0));
  return capped + broadcast_to(fitted, capped.shape());
}

Value visible_in_cache(Call& call, Value scores, const CacheLengths& lengths) {
  Graph& graph = call.graph();
  const Value key = iota(graph, {scores.size(3)}, 0);
  const Value query = lengths.before + iota(graph, {scores.size(2), 1}, 0);
  const int64_t window = call.integer("local_window_size", -1);
  if (!call.flag("causal", true)) return key < lengths.after;
  return window < 0 ? key <= query : (key <= query) & (key > query - size_value(graph, window));
}

Results grouped_attention(Call& call) {
  require_default(call, "sliding_window_cache", 0);
  require_default(call, "kv_cache_bit_width", 0);
  for (const std::string_view name : {"k_quant_type", "v_quant_type"}) call.choice(name, {"NONE"});
  Graph& graph = call.graph();
  Heads heads = grouped_heads(call);
  const Size total = call.counts(call.single(6), "total sequence length")[0];
  const CacheLengths lengths = cache_lengths(call, heads, total);
  call.ignore({"rotary_interleaved"});
  if (call.flag("do_rotary")) {
    const Size& length = heads.q.size(2);
    const Value positions = call.has(9) ? token_positions(call.input(9), length)
                                        : reshape(lengths.before, {heads.q.size(0), 1}) + iota(graph, {length}, 0);
    heads.q = rotated(call, heads.q, positions, 7, "rotary_interleaved");
    heads.k = rotated(call, heads.k, positions, 7, "rotary_interleaved");
  }
  const Value keys = updated_cache(call, 3, heads.k, lengths.before, total);
  const Value values = updated_cache(call, 4, heads.v, lengths.before, total);

  // A sink is one more key, which has a score of its own and a value of zero.
  const bool has_sink = call.integer("smooth_softmax", -1) == 1 || call.has(11);
  heads.k = padded_rows(first_rows(keys, total), total + (has_sink ? 1 : 0));
  heads.v = padded_rows(first_rows(values, total), total + (has_sink ? 1 : 0));
  const Value scores = grouped_scores(call, heads);
  const Value visible = visible_in_cache(call, scores, lengths);
  Value masked = where(visible, scores, kHiddenScore);
  if (has_sink) {
    const Value sink = call.has(11) ? per_channel(cast(call.input(11), scores.dtype()), scores) : fill_like(scores, 0);
    masked = where(iota(graph, {total + 1}, 0) < size_value(graph, total), masked, sink);
  }
  const Value weights = softmax(masked, -1);
  const Value shown = call.integer("qk_output", 0) == 2 ? weights : where(visible, scores, 0);
  return {weighted_values(weights, heads), keys, values, cast(slice(shown, 3, {0, total}), heads.q.dtype())};
}

constexpr Operator kOperators[] = {
    {"com.microsoft.GroupQueryAttention", grouped_attention},
};

}  // namespace

std::span<const Operator> microsoft_grouped_attention_operators() { return kOperators; }

}  // namespace tenon::onnx

// Attention whose memory of the past is one matrix for each head, updated token by token.
#include <optional>

#include "onnx/operators.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

/// The inputs, as [batch, length, heads of keys, ...] and shaped to meet a state [batch, heads, keys, values].
struct Tokens {
  Value queries;  ///< [..., heads in a group, keys, 1]
  Value keys;
  Value values;
  std::optional<Value> decay;
  std::optional<Value> rate;
};

/// The input at `position`, which has the batch and the length of the first.
Value sequence_at(Call& call, size_t position) {
  const Value x = widen(call.floats(position));
  if (x.rank() != 3) fail("its input {} must have 3 axes, but is {}", position + 1, to_string(x.type()));
  const Value batched = with_size(x, 0, call.input().size(0), "its inputs have batches of {0} and of {1}");
  return with_size(batched, 1, call.input().size(1), "its inputs have lengths of {0} and of {1}");
}

Tokens tokens_of(Call& call) {
  const int64_t heads = call.integer("kv_num_heads");
  const int64_t query_heads = call.integer("q_num_heads");
  if (heads < 1 || query_heads < 1 || query_heads % heads != 0) {
    fail("{} heads of queries do not divide among {} of keys and values", query_heads, heads);
  }
  const Value q = sequence_at(call, 0);
  const Size keys = floor_div(q.size(2), query_heads);
  const auto split = [&](Value x, Shape inner) {
    inner.insert(inner.begin(), {q.size(0), q.size(1)});
    return reshape(x, std::move(inner));
  };
  const Value v = sequence_at(call, 2);
  Tokens tokens{split(q, {heads, query_heads / heads, keys, 1}), split(sequence_at(call, 1), {heads, keys, 1}),
                split(v, {heads, 1, floor_div(v.size(2), heads)})};
  const std::string_view rule = call.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  if (call.has(4) != rule.starts_with("gated") || call.has(5) != rule.ends_with("delta")) {
    fail("the rule '{}' takes a decay only if it is gated, and a beta only if it is a delta rule, and needs them then",
         rule);
  }
  if (call.has(4)) {
    const Value decay = exp(sequence_at(call, 4));
    tokens.decay = broadcast_to(split(decay, {heads, floor_div(decay.size(2), heads), 1}), tokens.keys.shape());
  }
  if (call.has(5))
    tokens.rate = split(broadcast_to(sequence_at(call, 5), {q.size(0), q.size(1), heads}), {heads, 1, 1});
  return tokens;
}

/// The state after the token at `time`, and what its queries read from that.
Values advance(const Tokens& tokens, const Size& time, Value state) {
  const auto now = [&](Value x) { return squeeze(slice(x, 1, {time, 1}), 1); };
  Value written = now(tokens.values);
  if (tokens.decay) state = state * now(*tokens.decay);
  if (tokens.rate) written = now(*tokens.rate) * (written - sum(state * now(tokens.keys), {{2}, true}));
  state = state + now(tokens.keys) * written;
  return {state, sum(now(tokens.queries) * unsqueeze(state, 2), {{3}})};
}

Results attend_linearly(Call& call) {
  call.ignore({"chunk_size"});
  Graph& graph = call.graph();
  const Tokens tokens = tokens_of(call);
  const DType dtype = tokens.keys.dtype();
  const Shape shape = {tokens.keys.size(0), tokens.keys.size(2), tokens.keys.size(3), tokens.values.size(4)};
  Value state = call.has(3) ? cast(call.floats(3), dtype) : fill(graph, Scalar::of(dtype, 0), shape);
  if (state.rank() != 4) fail("its state must be {}, but is {}", to_string(shape), to_string(state.shape()));
  for (int axis = 0; axis < 4; ++axis)
    state = with_size(state, axis, shape[axis], "its state has a size of {0}, not {1}");
  const Values last = loop(graph, {tokens.keys.size(1), {state}},
                           [&](const Size& time, const Values& carried) { return advance(tokens, time, carried[0]); });
  const Value read = merge_axes(move_axis(last[1], 0, 1), 2, 5);
  const double scale = call.real("scale", 0);
  const Value y = scale != 0 ? read * scale : read * (1 / sqrt(cast(size_value(graph, shape[2]), dtype)));
  return {cast(y, call.input().dtype()), cast(last[0], call.input(call.has(3) ? 3 : 0).dtype())};
}

constexpr Operator kOperators[] = {
    {"LinearAttention", attend_linearly},
};

}  // namespace

std::span<const Operator> linear_attention_operators() { return kOperators; }

}  // namespace tenon::onnx

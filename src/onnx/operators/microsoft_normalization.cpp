// ONNX Runtime's normalisations, each with the sum or the embeddings that come before it.
#include "onnx/operators.h"
#include "onnx/operators/microsoft.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/layers.h"
#include "ops/neural.h"
#include "ops/reduction.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

constexpr double kEpsilon = 1e-12;

/// The first input plus the bias at `bias`, which then joins the product before it, plus the skipped input.
Value skip_sum(Call& call, size_t bias) {
  return plus_input(call, call.floats(), bias) + broadcast_to(call.input(1), call.input().shape());
}

Results skip_layer_norm(Call& call) {
  const Value sum = skip_sum(call, 4);
  Results results = call.apply_standard("LayerNormalization", {sum, call.input(2), call.datum(3)},
                                        {real_attribute("epsilon", call.real("epsilon", kEpsilon))});
  results.resize(3);
  results.emplace_back(sum);
  return results;
}

Results skip_rms_norm(Call& call) {
  const Value sum = skip_sum(call, 3);
  Results results = call.apply_standard("RMSNormalization", {sum, call.input(2)},
                                        {real_attribute("epsilon", call.real("epsilon", kEpsilon))});
  if (results.size() == 1) return results;
  return {results[0], fill_like(std::get<Value>(results[1]), 0), results[1], sum};
}

/// The embedding layer of BERT. `read(position, select)` gives what `select` takes of that input, as floats.
template <typename Read>
Results embed(Call& call, const Datum& positions, Read read) {
  const Value ids = input_of_rank(call, 0, 2);
  const auto rows = [&](size_t table, Value indices) {
    input_of_rank(call, table, 2);
    const Value valid = checked(indices, indices >= 0, "an id is negative");
    return read(table, [&](Value whole) { return take(whole, valid, 0); });
  };
  const auto vector = [&](size_t position) { return read(position, [](Value whole) { return whole; }); };
  const Value* given = std::get_if<Value>(&positions);
  Value total = rows(2, ids);
  total = total + broadcast_to(rows(3, given ? *given : iota(call.graph(), {ids.size(1)}, 0)), total.shape());
  if (call.has(1)) total = total + broadcast_to(rows(4, call.input(1)), total.shape());
  const Value y = standard(call, "LayerNormalization", {total, vector(5), vector(6)},
                           {real_attribute("epsilon", call.real("epsilon", kEpsilon))});
  const Value lengths = call.has(7) ? sum(cast(is_equal(input_of_rank(call, 7, 2), 1), DType::i32), {})
                                    : fill(call.graph(), Scalar::of(DType::i32, 0), {ids.size(0)});
  return {y, lengths, total};
}

Results embed_layer_norm(Call& call) {
  call.ignore({"mask_index_type"});
  return embed(call, call.datum(8), [&](size_t position, auto select) { return select(call.floats(position)); });
}

Results quantized_embed_layer_norm(Call& call) {
  return embed(call, Datum(), [&](size_t position, auto select) {
    const Results operands = {select(call.input(position)), call.single(position + 6), call.datum(position + 11)};
    return standard(call, "DequantizeLinear", operands);
  });
}

Value normalise_groups(Call& call, Value x) {
  const Value unit = group_norm(widen(x), positive_integer(call, "groups"), call.real("epsilon", 1e-5));
  const auto channels = [&](size_t position) { return per_channel(cast(call.input(position), unit.dtype()), unit); };
  const Value y = unit * channels(1) + channels(2);
  return cast(call.integer("activation") == 1 ? silu(y) : y, x.dtype());
}

Value grouped_norm(Call& call) {
  input_of_rank(call, 0, 4);
  return with_channels_second(call.floats(), call.flag("channels_last", true),
                              [&](Value x) { return normalise_groups(call, x); });
}

Results skip_grouped_norm(Call& call) {
  require_default(call, "channels_last", 1);
  const Value x = input_of_rank(call, 0, 4);
  const Value skip = call.floats(3);
  const Value spread = skip.rank() == 2 ? unsqueeze(unsqueeze(skip, 1), 1) : skip;
  const Value sum = plus_input(call, x, 4) + broadcast_to(spread, x.shape());
  return {with_channels_second(sum, true, [&](Value image) { return normalise_groups(call, image); }), sum};
}

constexpr Operator kOperators[] = {
    {"com.microsoft.EmbedLayerNormalization", embed_layer_norm},
    {"com.microsoft.GroupNorm", grouped_norm},
    {"com.microsoft.QEmbedLayerNormalization", quantized_embed_layer_norm},
    {"com.microsoft.SkipGroupNorm", skip_grouped_norm},
    {"com.microsoft.SkipLayerNormalization", skip_layer_norm},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skip_rms_norm},
};

}  // namespace

std::span<const Operator> microsoft_normalization_operators() { return kOperators; }

}  // namespace tenon::onnx

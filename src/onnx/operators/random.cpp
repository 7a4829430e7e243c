// Operators that draw random numbers.
#include "ops/random.h"

#include <bit>

#include "onnx/operators.h"
#include "onnx/tensors.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "support/error.h"
#include "support/hash.h"

namespace tenon::onnx {
namespace {

/// The node's place counts besides its seed, so that copies of it, as in an unrolled loop, draw different numbers.
Value key_of(const Call& call, uint64_t seed) {
  Graph& graph = call.graph();
  return stream_key(graph,
                    hash_combine(hash_combine(hash_bytes(locate(graph.current_origin, "")), graph.size()), seed));
}

Value key_of(Call& call) { return key_of(call, std::bit_cast<uint64_t>(call.real("seed", 0))); }

DType chosen_type(Call& call, DType fallback) { return call.has("dtype") ? dtype_of(call.integer("dtype")) : fallback; }

Value uniform(Call& call, const Type& type) {
  const double low = call.real("low", 0);
  return random_uniform(key_of(call), type) * (call.real("high", 1) - low) + low;
}

Value normal(Call& call, const Type& type) {
  return random_normal(key_of(call), type) * call.real("scale", 1) + call.real("mean", 0);
}

/// Draws a tensor that is like the input or, without `kIsLike`, as the attributes say.
template <Value (*kDraw)(Call&, const Type&), bool kIsLike>
Value draw(Call& call) {
  const Type like = kIsLike ? call.input().type() : Type{DType::f32, shape_of(call.integers("shape"))};
  const DType dtype = chosen_type(call, like.dtype);
  if (!is_float(dtype)) fail("it draws floats, but its type is {}", name_of(dtype));
  return cast(kDraw(call, {is_half(dtype) ? DType::f32 : dtype, like.shape}), dtype);
}

Value bernoulli(Call& call) {
  const Value chances = widen(call.floats());
  return cast(random_uniform(key_of(call), chances.type()) < chances, chosen_type(call, call.input().dtype()));
}

Value multinomial(Call& call) {
  const Value scores = widen(call.floats());
  if (scores.rank() != 2) fail("its input must be a matrix, but is {}", to_string(scores.type()));
  const DType dtype = chosen_type(call, DType::i32);
  if (dtype != DType::i32 && dtype != DType::i64) fail("it draws i32 or i64, but its type is {}", name_of(dtype));
  const Size last = scores.size(1) - 1;
  call.graph().require({0, Relation::at_most, last, "it has no class to draw"});
  const Value weights = exp(scores - reduce(Function::max, scores, {.keep = true}));
  const Value totals = unsqueeze(scan(Function::add, cast(weights, DType::f64), 1), 1);
  const Value shares = random_uniform(key_of(call), {DType::f64, {scores.size(0), call.integer("sample_size", 1), 1}});
  return sum(cast(slice(totals, 2, {.count = last}) <= shares * slice(totals, 2, {last, 1}), dtype), {});
}

Results dropout(Call& call) {
  call.ignore({"ratio", "seed"});
  Graph& graph = call.graph();
  const Value x = call.input();
  const bool has_ratio = call.has(1);
  const bool is_idle = !call.has(2) || call.number_if_known(call.single(2)) == 0 ||
                       (has_ratio && call.number_if_known(call.single(1)) == 0);
  if (is_idle) return {x, fill(graph, Scalar::of(call.opset() < 10 ? x.dtype() : DType::boolean, 1), x.shape())};
  const Value wide = cast(x, x.dtype() == DType::f64 ? DType::f64 : DType::f32);
  const Value given = has_ratio ? cast(call.single(1), wide.dtype()) : fill(graph, Scalar::of(wide.dtype(), 0.5));
  const Value ratio = where(call.single(2), given, 0);
  const Value key = key_of(call, call.integer("seed", 0));
  const Value kept = random_uniform(key, wide.type()) >= ratio;
  return {cast(where(kept, wide * (1 / (1 - ratio)), 0), x.dtype()), kept};
}

constexpr Operator kOperators[] = {
    {"Bernoulli", bernoulli},
    {"Dropout", dropout},
    {"Multinomial", multinomial},
    {"RandomNormal", draw<normal, false>},
    {"RandomNormalLike", draw<normal, true>},
    {"RandomUniform", draw<uniform, false>},
    {"RandomUniformLike", draw<uniform, true>},
};

}  // namespace

std::span<const Operator> random_operators() { return kOperators; }

}  // namespace tenon::onnx

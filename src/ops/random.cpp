#include "ops/random.h"

#include <cmath>
#include <numbers>

#include "ops/elementwise.h"
#include "ops/movement.h"

namespace tenon {
namespace {

Value word(Graph& graph, uint64_t bits) { return fill(graph, {DType::u64, bits}); }

/// The words at the i64 `positions` in the SplitMix64 stream that starts from `key`.
Value words_at(Value key, Value positions) {
  Graph& graph = *key.graph;
  Value mixed = key + (bitcast(positions, DType::u64) + 1) * word(graph, 0x9e3779b97f4a7c15);
  mixed = (mixed ^ (mixed >> 30)) * word(graph, 0xbf58476d1ce4e5b9);
  mixed = (mixed ^ (mixed >> 27)) * word(graph, 0x94d049bb133111eb);
  return mixed ^ (mixed >> 31);
}

/// An i64 scalar that differs from each run of the model to the next.
Value run_number(Graph& graph) { return size_value(graph, Size::symbol("$run")); }

}  // namespace

Value stream_key(Graph& graph, uint64_t seed) {
  Value key = words_at(words_at(word(graph, seed), size_value(graph, 0)), run_number(graph));
  for (const Size& turn : graph.current_turns) key = words_at(key, size_value(graph, turn));
  return key;
}

Value random_uniform(Value key, const Type& type) {
  for (const Size& size : type.shape) key.graph->require({0, Relation::at_most, size, "a size cannot be {1}"});
  const Value words = words_at(key, iota(*key.graph, {product(type.shape)}, 0));
  const int digits = type.dtype == DType::f32 ? 24 : 53;
  const Value steps = cast(words >> (64 - digits), type.dtype == DType::f32 ? DType::i32 : DType::i64);
  return reshape(cast(steps, type.dtype) * std::ldexp(1.0, -digits), type.shape);
}

// By Box and Muller's transform. The angles come from a second stream, whose key lies just before the first's start.
Value random_normal(Value key, const Type& type) {
  const Value radius = sqrt(-2 * log(1 - random_uniform(key, type)));
  const Value turns = random_uniform(words_at(key, size_value(*key.graph, -1)), type);
  return radius * cos(turns * (2 * std::numbers::pi));
}

}  // namespace tenon

// Random numbers without a state: each is a hash of a key and of its own position, so it fuses like any other map.
#pragma once

#include <cstdint>

#include "ops/value.h"

namespace tenon {

/// The u64 scalar that names the stream of `seed` in this run, and in this turn of each loop around it.
Value stream_key(Graph& graph, uint64_t seed);

/// Numbers of f32 or f64 from the stream of `key`, uniform from 0 up to but excluding 1.
Value random_uniform(Value key, const Type& type);
/// The same, from the standard normal distribution.
Value random_normal(Value key, const Type& type);

}  // namespace tenon

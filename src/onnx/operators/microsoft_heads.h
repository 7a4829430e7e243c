// The steps that ONNX Runtime's attention operators share. Heads are laid out as [batch, heads, length, features].
#pragma once

#include <limits>
#include <string_view>

#include "onnx/call.h"

namespace tenon::onnx {

/// The score of a key that a query may not see.
constexpr double kHiddenScore = -std::numeric_limits<double>::infinity();

/// Queries, keys and values.
struct Heads {
  Value q;
  Value k;
  Value v;
};

/// x[batch, length, heads * features] as heads, and back.
Value as_heads(Value x, const Size& heads);
Value from_heads(Value x);

/// The first `count` keys or values.
Value first_rows(Value x, const Size& count);
/// Keys or values with zeros after them, up to `count`.
Value padded_rows(Value x, const Size& count);

/// The product of each query and each key, times the node's scale.
Value scaled_products(Call& call, Value q, Value k);
/// The sums of the values by `weights`, as [batch, length, heads * features].
Value weighted_values(Value weights, const Heads& heads);

/// `x` turned by the rows at `positions` of the two tables from input `tables` on. `interleaved` names the attribute.
Value rotated(Call& call, Value x, Value positions, size_t tables, std::string_view interleaved);
/// The position of each of `length` tokens, from those given or from just that of the first.
Value token_positions(Value given, const Size& length);

}  // namespace tenon::onnx

// The patterns of the one matcher. Each looks at a value in canonical form and gives the same value as a composite, or
// nothing. None knows of any model.
#pragma once

#include <optional>

#include "ops/value.h"

namespace tenon {

/// A product of values with the softmax of any elementwise function of a product of queries and keys.
std::optional<Value> match_attention(Value value);
/// Exponentials, shifted by their greatest, over their sum.
std::optional<Value> match_softmax(Value value);
/// Rows, centred or not, over the root of their mean square plus a constant.
std::optional<Value> match_norm(Value value);
/// Half of x times one plus erf(x / sqrt(2)), multiplied in any order.
std::optional<Value> match_gelu(Value value);

}  // namespace tenon

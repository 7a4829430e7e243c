// `expr`: a formula given as text, in a closed grammar, whose every operation rounds to f32 by itself.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ops/value.h"

namespace tenon {

/// The most inputs that a formula has names for.
constexpr size_t kMostExprInputs = 23;

/// What a formula calls its input at `position`: x, then a to v.
std::string expr_input_name(size_t position);

/// `formula` of f32 `inputs` of one shape, as strict nodes of that shape. An `Error` in the text names its column.
Value expr(std::string_view formula, const std::vector<Value>& inputs);

}  // namespace tenon

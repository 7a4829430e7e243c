// What the operators of the domain ai.onnx.ml share.
#pragma once

#include <string_view>

#include "onnx/call.h"

namespace tenon::onnx {

/// `x`, with a vector taken as one row.
Value as_rows(Value x);

/// The attribute, a list of floats, as an f32 vector.
Value reals_value(Call& call, std::string_view name);

/// Each row of `scores` after the transform of that name, such as "SOFTMAX".
Value transform_scores(Value scores, std::string_view transform);

}  // namespace tenon::onnx

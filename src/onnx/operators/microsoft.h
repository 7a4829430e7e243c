// Helpers for ONNX Runtime's own operators, which are written with the standard's so that they reach the same kernels.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "onnx/call.h"
#include "ops/movement.h"

namespace tenon::onnx {

/// An attribute for `Call::apply_standard`.
inline AttributeProto integer_attribute(std::string_view name, int64_t value) {
  return {.name = name, .kind = AttributeProto::Kind::integer, .integer = value};
}
inline AttributeProto real_attribute(std::string_view name, double value) {
  return {.name = name, .kind = AttributeProto::Kind::real, .real = static_cast<float>(value)};
}

/// The first output of `Call::apply_standard`.
inline Value standard(Call& call, std::string_view name, Results inputs,
                      const std::vector<AttributeProto>& attributes = {},
                      std::initializer_list<std::string_view> shared = {}) {
  return std::get<Value>(call.apply_standard(name, std::move(inputs), attributes, shared).at(0));
}

/// `x` plus the input at `position`, which broadcasts to it, if that is given.
Value plus_input(Call& call, Value x, size_t position);

/// The input at `position`, which must have `rank` axes.
Value input_of_rank(Call& call, size_t position, int rank);

/// The integer attribute, which must be given and be at least 1.
int64_t positive_integer(Call& call, std::string_view name);

/// Accepts the integer attribute only with the value that it has by default.
void require_default(Call& call, std::string_view name, int64_t value);

/// `step` of the image `x`, whose channels it sees second even if they are last in `x` and in the result.
template <typename Step>
Value with_channels_second(Value x, bool channels_last, Step step) {
  return channels_last ? move_axis(step(move_axis(x, -1, 1)), 1, -1) : step(x);
}

}  // namespace tenon::onnx

// Strings in the operators that also take numbers, and what the operators on strings share.
#pragma once

#include <optional>
#include <string>

#include "ir/external.h"
#include "onnx/operators.h"

namespace tenon::onnx {

/// The outputs of `standard` for a node that has strings, or nothing if the operator's own function is to give them.
std::optional<Results> apply_to_strings(const Operator& standard, Call& call);

/// The bytes of `x`, cut or padded to `width` for each string.
Value with_width(const Text& x, const Size& width);
/// Whether the strings are equal. They broadcast.
Value same_strings(const Text& left, const Text& right);

/// What the interpreter gets from `compute` for `x`.
Value interpreted(std::string name, Value x, Type type, decltype(External::compute) compute);

}  // namespace tenon::onnx

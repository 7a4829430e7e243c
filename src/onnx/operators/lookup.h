// Finding elements in a table that is known at import.
#pragma once

#include <span>
#include <string_view>

#include "onnx/call.h"

namespace tenon::onnx {

/// For each i64 of `x`, the position of the last key that equals it, or else the number of keys.
Value find_integers(std::span<const int64_t> keys, Value x);
/// The same for strings.
Value find_strings(std::span<const std::string_view> keys, const Text& x);

}  // namespace tenon::onnx

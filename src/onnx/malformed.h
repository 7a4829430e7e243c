// The errors that are a file's own, whatever a run holds. Any other error in a branch waits until a run takes it.
#pragma once

#include "support/error.h"

namespace tenon::onnx {

class Malformed : public Error {
 public:
  using Error::Error;
};

/// Throws a `Malformed` with a formatted message.
template <typename... Arguments>
[[noreturn]] void malformed(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Malformed(fmt::format(format, std::forward<Arguments>(arguments)...));
}

}  // namespace tenon::onnx

// The two kinds of failure: the model's or the data's fault, and Tenon's own.
#pragma once

#include <fmt/core.h>

#include <source_location>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace tenon {

/// A fault in the user's model, data or options. The message is shown as it is.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A broken invariant inside Tenon.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

/// Throws an `Error` with a formatted message.
template <typename... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Error(fmt::format(format, std::forward<Arguments>(arguments)...));
}

/// Throws an `InternalError` that names the caller's line.
[[noreturn]] void unreachable(std::string_view what, std::source_location where = std::source_location::current());

/// Throws an `InternalError` unless `condition`, which `what` puts in words, holds.
inline void expect(bool condition, std::string_view what,
                   std::source_location where = std::source_location::current()) {
  if (!condition) unreachable(what, where);
}

}  // namespace tenon

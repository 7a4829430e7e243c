// Every parser of Tenon's, as a function of bytes, with a way to make more input for it.
#pragma once

#include <string>
#include <string_view>

#include "common/random.h"

namespace tenon::test {

struct Parser {
  std::string_view name;
  /// Throws an `Error` if the bytes are refused. Any other exception is a fault.
  void (*read)(std::string_view bytes);
  /// `bytes` with a small change, which may be taken from `donor`.
  std::string (*mutate)(std::string bytes, std::string_view donor, Random& random);

  /// Whether the bytes are accepted. It throws if they are refused for want of memory, or without a message.
  bool accepts(std::string_view bytes) const;
};

/// The parser with this name, or an `Error` that lists them.
const Parser& parser_named(std::string_view name);

}  // namespace tenon::test

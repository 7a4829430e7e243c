// Small helpers for building messages.
#pragma once

#include <string>
#include <string_view>

namespace tenon {

/// The results of `show` on each of `items`, with `separator` between them.
template <typename Range, typename Show>
std::string join(const Range& items, std::string_view separator, Show show) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    text += show(item);
    first = false;
  }
  return text;
}

/// Strings with `separator` between them.
template <typename Range>
std::string join(const Range& items, std::string_view separator) {
  return join(items, separator, [](std::string_view item) { return item; });
}

}  // namespace tenon

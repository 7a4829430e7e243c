#include "formats/json_limits.h"

#include <cstdint>

#include "support/error.h"

namespace tenon {
namespace {

/// The same as safetensors allows its header.
constexpr size_t kMostJsonBytes = 100'000'000;
constexpr int64_t kMostJsonValues = 2'000'000;
constexpr int64_t kDeepestJson = 64;

}  // namespace

void check_json_limits(std::string_view text, std::string_view what) {
  if (text.size() > kMostJsonBytes) fail("{} has {} bytes, but the limit is {}", what, text.size(), kMostJsonBytes);
  int64_t values = 0;
  int64_t depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') in_string = !in_string;
    if (in_string) {
      if (letter == '\\') ++at;
      continue;
    }
    const bool opens = letter == '[' || letter == '{';
    if (letter == ']' || letter == '}') --depth;
    if (opens && ++depth > kDeepestJson) fail("{} is nested more than {} deep", what, kDeepestJson);
    // Each value inside a list or an object follows its bracket or a comma.
    if ((opens || letter == ',') && ++values > kMostJsonValues)
      fail("{} has more than {} values", what, kMostJsonValues);
  }
}

}  // namespace tenon

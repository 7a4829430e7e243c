// Typed positions in vectors.
#pragma once

#include <compare>
#include <cstdint>

namespace tenon {

/// A position in the vector that `Tag` names. Ids of different tags do not mix.
template <typename Tag>
struct Id {
  int32_t index = -1;

  /// Whether the id refers to anything.
  bool valid() const { return index >= 0; }
  auto operator<=>(const Id&) const = default;
};

}  // namespace tenon

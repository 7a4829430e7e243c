// Putting elements in order. Equal elements keep their order, and NaN counts as the greatest.
#pragma once

#include <optional>

#include "ops/value.h"

namespace tenon {

/// Along which axis and which way to sort, and how many of the first elements to keep, if not all.
struct Ordering {
  int64_t axis = -1;
  bool descending = false;
  std::optional<Size> count;
};

/// The i64 positions along the axis from which the sorted elements of `x` come.
Value argsort(Value x, const Ordering& ordering = {});

/// Elements in order, and where they were.
struct Sorted {
  Value values;
  Value positions;
};
/// The sorted elements of `x`. With a count, these are the top k.
Sorted sort(Value x, const Ordering& ordering = {});

}  // namespace tenon

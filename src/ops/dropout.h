// Dropout. Whether an element is kept is a hash of where it stands, so it fuses like any other map and needs no state.
#pragma once

#include "ops/value.h"

namespace tenon {

/// All that decides which elements are dropped.
struct DropoutKey {
  uint64_t stream = 0;  ///< Differs with the seed, and from one dropout to the next.
  Value step;           ///< An i64 scalar.
  Size batch;           ///< The symbol that counts the samples at hand.
  Value first_sample;   ///< An i64 scalar: how many samples of the whole batch come before those.
};

/// `x` with each element set to 0 with the probability `rate`, and the others scaled to keep the mean. A sample gets
/// the same mask however its batch is split.
Value dropout(Value x, double rate, const DropoutKey& key);

}  // namespace tenon

// Which keys a query may see, as far as attention's score hides the others by comparing their positions.
#pragma once

#include "ir/index_map.h"
#include "kernel/builder.h"

namespace tenon::kernel {

/// The keys from `first` up to but excluding `end`, as i64 of any value. A side that is absent has no bound.
struct KeyRange {
  Reg first;
  Reg end;
};

/// Finds bounds in the score of a unit's attention, and in the masks that the unit computes for it.
class KeyRanges {
 public:
  explicit KeyRanges(const Unit& unit);

  /// Emits a range outside which each score of the query at `position`, which has no key's coordinate, is minus
  /// infinity, or is the sum of that and something.
  KeyRange visible(Builder& k, Position position) const;

 private:
  Graph graph_;  ///< The unit's, and then the score.
  NodeId score_;
};

}  // namespace tenon::kernel

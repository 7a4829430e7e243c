// Reading and writing at symbolic offsets, a vector at a time: as a broadcast, a run, a shuffle of runs or a gather.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "kernel/vectors.h"

namespace tenon::kernel {

/// Memory and positions as the given lanes see them.
class Access {
 public:
  Access(Builder& k, Lanes lanes) : k_(&k), lanes_(std::move(lanes)) {}

  /// The same lanes, but reading and faulting only where `condition` holds too.
  Access only_where(Reg condition) const;
  /// Identifies the conditions so far.
  uint64_t conditions() const;

  /// `size` in each lane, or as a scalar if it is the same in all.
  Reg value(const Size& size) const;
  /// Whether `size` is not negative, likewise.
  Reg is_nonnegative(const Size& size) const;
  /// The elements `offset` after `address`, likewise. `extent`, if given, is how many lie there.
  Reg load(Reg address, const Size& offset, const Size& extent = 1) const;
  /// Writes `x` there.
  void store(Reg address, const Size& offset, Reg x) const;

  /// Ends the task, blaming `node`, if `condition` holds in a lane that counts. The message shows `shown` and `limit`.
  void fault_if(Reg condition, NodeId node, Reg shown = {}, const Size& limit = 0) const;
  /// A position along an axis of `extent` from an i64 that may count from the end, faulting if it is outside.
  Size checked_index(Reg index, const Size& extent, NodeId node);

 private:
  /// `size` with the lane's number as an index of its own.
  Size spread(const Size& size) const;
  /// How much `size` grows from each lane to the next, if that is a constant.
  std::optional<int64_t> stride(const Size& size) const;
  /// How far `size` is from its first lane in each, if those are constants.
  std::optional<std::vector<int>> distances(const Size& size) const;
  /// The elements at `offset`, picked from a few vectors, if they lie that close together.
  std::optional<Reg> load_nearby(Reg address, const Size& offset, const Size& extent) const;
  /// The lanes that lie inside the axis and meet the conditions, or nothing if all do.
  Reg active() const;

  Builder* k_;
  Lanes lanes_;
  Enable enable_;
  std::set<uint64_t> gathered_;  ///< Indices that hold a vector.
};

}  // namespace tenon::kernel

// The left operand of a quantised product, rounded to 8 bits in scratch memory.
#pragma once

#include <map>

#include "backend/cpu/strip_reader.h"
#include "kernel/body.h"

namespace tenon::cpu {

/// A block of rows as codes with a scale for each group, and the sums of codes that the matrices' offsets need.
class RoundedRows {
 public:
  /// Room for `rows` rows of the node `id`, to be multiplied by `matrices`.
  RoundedRows(kernel::Builder& k, const Graph& graph, NodeId id, const Size& rows, int lanes,
              std::span<const StripReader> matrices);

  /// Computes row `source` of the node, with any reductions along it, as row `row` of the block.
  void stage(const Size& row, const Size& source);

  /// Four codes, as an i32.
  kernel::Reg word(const Size& row, const Size& group, const Size& word) const;
  kernel::Reg scale(const Size& row, const Size& group) const;
  /// What the matrix's zero takes off the i32 sum of a run.
  kernel::Reg offset(const StripReader& matrix, const Size& row, const Size& group, int run) const;
  /// Minus the f32 sum of a run, by which the matrix's least is multiplied.
  kernel::Reg negated_sum(const StripReader& matrix, const Size& row, const Size& group, int run) const;

 private:
  /// The runs in a group, and a zero.
  using Offsets = std::pair<int, int>;

  void round_group(const Size& row, const Size& group, const kernel::Regs& values);
  kernel::Reg place(kernel::Reg array, const Size& row, const Size& group, int runs, int run) const;

  kernel::Builder& k_;
  const Graph& graph_;
  NodeId id_;
  int lanes_;
  int64_t groups_;
  int64_t stride_;  ///< Between rows of codes, which keeps those of a tile in different sets of the cache.
  kernel::Reg codes_;
  kernel::Reg scales_;
  std::map<Offsets, kernel::Reg> offsets_;
  std::map<int, kernel::Reg> negated_sums_;
};

}  // namespace tenon::cpu

// Combining rows in ascending order. That is a chain within a row, so the lanes go across rows.
#pragma once

#include <functional>

#include "kernel/vectors.h"

namespace tenon::cpu {

/// Gives the elements of one row.
using RowReader = std::function<kernel::Reg(const kernel::Lanes&)>;

/// Rows that are reduced together.
struct RowBlock {
  Size rows;  ///< At most `lanes`.
  Size length;
  int lanes = 1;
  /// Is called with a row's number, where work on that row begins.
  std::function<RowReader(const Size&)> open_row;
};

/// A vector whose lane i is row i of the block under the strict reduction `node`. The other lanes mean nothing.
kernel::Reg reduce_in_order(kernel::Builder& k, const Node& node, const RowBlock& block);

}  // namespace tenon::cpu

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
  std::function<void(const Size&)> open_row;  ///< Makes `read` give the row with this number.
  RowReader read;
};

/// Whether the node is a strict row reduction whose value depends on the order. That of a max or a min does not, but
/// for the sign of a zero.
bool needs_order(const Node& node);

/// `extreme`, which is a row's max or min in any order, or the row's first zero if it is zero.
kernel::Reg with_first_zero(kernel::Builder& k, kernel::Reg extreme, const Size& length, const RowReader& read);

/// A vector whose lane i is row i of the block under the strict reduction `node`. The other lanes mean nothing.
kernel::Reg reduce_in_order(kernel::Builder& k, const Node& node, const RowBlock& block);

}  // namespace tenon::cpu

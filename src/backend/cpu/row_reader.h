// Computing a whole row of a product's left operand, with the reductions along it that a norm needs.
#pragma once

#include "kernel/body.h"

namespace tenon::cpu {

class RowReader {
 public:
  /// Emits the reductions for row number `row` of the node `id`.
  RowReader(kernel::Builder& k, const Graph& graph, NodeId id, const Size& row, int lanes);

  /// A vector of the row.
  kernel::Reg read(const kernel::Lanes& at) const { return read(id_, at); }

 private:
  kernel::Reg read(NodeId id, const kernel::Lanes& at) const;

  kernel::Builder& k_;
  const Graph& graph_;
  NodeId id_;
  Position start_;
  kernel::Supplied totals_;
};

}  // namespace tenon::cpu

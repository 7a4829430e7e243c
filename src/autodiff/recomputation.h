// Which forward values a backward pass computes again, so that they need not be kept until it comes.
#pragma once

#include <set>

#include "ops/control.h"

namespace tenon::autodiff {

/// Of the nodes from `first` on that `ys` depend on: those with the hint, and those that would otherwise never leave
/// a fused kernel and can be had again from one tensor. A `marked` result of hinted nodes is kept if more
/// hinted nodes read it, or else a chain of them would be computed again all at once.
std::set<NodeId> recomputed_nodes(const Values& ys, NodeId first);

}  // namespace tenon::autodiff

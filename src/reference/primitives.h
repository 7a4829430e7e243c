// The interpreter's case for each primitive that loops over a tensor. `extents` are those of the result.
// None shares code with the compiler's index maps, so that each checks the other.
#pragma once

#include <span>

#include "ir/graph.h"

namespace tenon::reference {

Tensor iota(const Extents& extents, int axis);
/// A transpose, broadcast, slice or window; `starts` are a slice's.
Tensor view(const Node& node, const Tensor& x, const Extents& extents, const Extents& starts);
Tensor pad(const Tensor& x, const Extents& extents, const Extents& before, Scalar value);
Tensor concat(std::span<const Tensor> parts, const Extents& extents, int axis);
Tensor gather(const Node& node, std::span<const Tensor> operands, const Extents& extents);
Tensor scatter(const Node& node, std::span<const Tensor> operands);
Tensor sort(const Node& node, const Tensor& x, const Extents& extents);

/// A reduce or a scan. A float sum is taken in f64, unless it is strict or a scan.
Tensor combine(const Node& node, const Tensor& x, const Extents& extents);
/// A float product is summed in f64.
Tensor contract(const Tensor& a, const Tensor& b, DType dtype, const Extents& extents);

}  // namespace tenon::reference

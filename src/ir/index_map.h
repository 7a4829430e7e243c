// Views as maps from a position in the result to a position in the operand.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace tenon {

/// A position in a tensor: a coordinate for each axis.
using Position = std::vector<Size>;

/// How many elements come before `position` in row-major order.
Size flatten(const Position& position, const Shape& shape);
/// The position that has `offset` elements before it in row-major order.
Position unflatten(const Size& offset, const Shape& shape);
/// The position in shape `to` of the element at `position` in shape `from`.
Position reshape_position(const Position& position, const Shape& from, const Shape& to);
/// Where the view `node` reads its operand, of shape `source`, for its element at `position`.
Position source_position(const Node& node, const Shape& source, const Position& position);

}  // namespace tenon

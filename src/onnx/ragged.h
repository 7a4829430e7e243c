// Sequences whose length only a run knows.
#pragma once

#include <optional>

#include "onnx/call.h"
#include "onnx/knowledge.h"

namespace tenon::onnx {

/// The number of items in a sequence of either kind.
Size length_of(const Datum& sequence);
/// What the items of a sequence of either kind have in common. There is nothing if it is known to be empty, or if their
/// ranks or element types differ.
std::optional<ItemType> item_type(const Datum& sequence);
/// What items of both types have in common, if anything.
std::optional<ItemType> common_type(const ItemType& first, const ItemType& second);

/// A sequence of either kind, whose items are of `type`.
Ragged as_ragged(Graph& graph, const Datum& sequence, const ItemType& type);
/// Each item on its own. It may ask for their number.
Sequence unpacked(const Ragged& sequence, Knowledge& knowledge);

/// The slices of `x` along its first axis.
Ragged slices_of(Value x);
/// The parts of `x` along `axis` with the given i64 lengths, which must add up to its size.
Ragged parts_of(Value x, int axis, Value lengths);
/// The sequences whose data and tables a loop has stacked, one after another.
Ragged chained(const Ragged& stacks);
/// One sequence after the other. They have a `common_type`.
Ragged joined(const Ragged& first, const Ragged& second);

/// The item at `position`, and those from `first` up to but excluding `end`, which the caller knows to exist.
Value item_at(const Ragged& sequence, const Size& position);
Ragged items_between(const Ragged& sequence, const Size& first, const Size& end);

/// The items, of which there is at least one, along a new first axis. They must have one shape.
Value stacked(const Ragged& sequence);
/// The same one after another along `axis`, in which alone they may differ.
Value concatenated(const Ragged& sequence, int axis);

}  // namespace tenon::onnx

// Finishing the results of a unit's anchor: the maps and views after it, and padding that is written in place.
#pragma once

#include <functional>

#include "kernel/body.h"

namespace tenon::kernel {

/// The last value of an epilogue before any padding, a position in it, and where that element lies in the output.
struct Destination {
  NodeId node;
  Position position;
  Size offset;
};

/// Where the anchor's element at `position` ends up.
Destination destination_of(const Unit& unit, Position position);

/// Divides the kernel into a task for each position of `grid`, and emits `body` for it. If the output is padded, each
/// task also writes some of the padding.
void for_each_task(Builder& k, const Unit& unit, const Shape& grid, int lanes,
                   const std::function<void(const Position&)>& body);

/// Whether the epilogue is a long chain of arithmetic, such as GELU.
bool has_costly_epilogue(const Unit& unit);

/// The lanes for the epilogue on a target with `lanes`. A long chain of arithmetic keeps the processor busier if two
/// vectors go side by side.
int epilogue_lanes(const Unit& unit, int lanes);

/// Computes the output's element that comes from the anchor's element at `position`, which is `value`, and writes it.
void store_through_epilogue(Builder& k, const Unit& unit, const Lanes& lanes, const Position& position, Reg value);
/// The same where the generator gives the anchor, and other nodes, in its own way.
void store_through_epilogue(Builder& k, const Unit& unit, const Lanes& lanes, const Position& position,
                            Supplied supplied);

/// Asks for the memory that `store_through_epilogue` will write, and read at places that depend on the index `moving`.
void prefetch_epilogue(Builder& k, const Unit& unit, const Position& position, const Size& moving);

}  // namespace tenon::kernel

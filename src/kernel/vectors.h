// Loops in steps of one vector, and combining elements in an order that no target changes.
#pragma once

#include <functional>

#include "kernel/builder.h"

namespace tenon::kernel {

/// The lanes that a sum along a row is spread over, whatever the width of a vector.
constexpr int kLogicalLanes = 16;

/// Consecutive positions along one axis, one in each lane.
struct Lanes {
  Size position;  ///< An index, whose value is that of the first lane and a multiple of `count`.
  int count = 1;
  Reg mask;  ///< Which lanes lie inside the axis, where not all do. The first always does.
};

/// The `length` positions from `start` along an axis of `extent`. Only at the axis's end may they stop mid-vector.
struct Span {
  Size extent;
  Size start = 0;
  Size length = extent;
};

/// Piece number `piece` of an axis of `extent` that is cut every `step` positions.
Span piece_of(const Size& extent, const Size& step, const Size& piece);

/// Emits `body` for the whole vectors of `lanes` in a span, and again with a mask if some positions may be left.
void for_vectors(Builder& k, const Span& span, int lanes, const std::function<void(const Lanes&)>& body);
/// The same, carrying values from each vector to the next.
Regs fold_vectors(Builder& k, const Span& span, int lanes, const Regs& initial,
                  const std::function<Regs(const Lanes&, const Regs&)>& body);

/// Combines two vectors lane by lane.
using Combine = std::function<Reg(Reg, Reg)>;
/// The lanes of `vectors`, laid end to end, combined by folding the upper half onto the lower until one is left.
Reg combine_lanes(Builder& k, Regs vectors, const Combine& combine);

/// The elements of a row of `length`, combined by `function`. The order depends only on their positions.
Reg reduce_row(Builder& k, Function function, DType element, const Size& length, int lanes,
               const std::function<Reg(const Lanes&)>& read);

/// The `count` lanes of `vector` from `first` on.
Reg take_lanes(Builder& k, Reg vector, int first, int count);
/// The lanes `picks` of `vectors` laid end to end, as many as one of them has.
Reg pick_lanes(Builder& k, const Regs& vectors, const std::vector<int>& picks);

/// The columns of the square matrix whose rows are `rows`; its side is a power of two.
Regs transpose_square(Builder& k, Regs rows);

}  // namespace tenon::kernel

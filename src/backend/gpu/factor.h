// Reading one side of a matrix product, as the 32-bit words that a tile multiplies.
#pragma once

#include "backend/gpu/workgroup.h"

namespace tenon::gpu {

/// The words of a run, which is as much of a line as a thread reads at once.
constexpr int kRunWords = 4;

/// One side of a product. Its lines are the rows of the left side, or the columns of the right.
struct Factor {
  Size lines;
  Size depth;  ///< In what `read` gives.
  std::function<Reg(const Lanes& at, const Size& line, const Size& step)> read;
  bool runs_along_depth = true;  ///< Else it is better read along the lines.
  DType packed = DType::f32;     ///< If this is narrower, `read` gives words of such elements.
};

/// The last two axes of a node, at a position of those before them.
Factor factor_of(Workgroup& k, const Unit& unit, NodeId id, const Position& batch, int depth_axis);

/// Run number `run` of `count` lines from `first`, as words of `element`. Runs beyond the depth are zeros.
Reg read_runs(Workgroup& k, const Factor& factor, DType element, const Size& first, int count, const Size& run);
/// The address of one such run of halves, or of the line's last, if memory holds it just as it is multiplied.
std::optional<Reg> locate_run(Workgroup& k, const Factor& factor, DType element, const Size& line, const Size& run);
/// Whether a run of halves lies within the depth, or nothing if it must.
Reg has_run(Workgroup& k, const Factor& factor, const Size& run);

/// Elements, converted to `element`, as words.
Reg as_words(Workgroup& k, Reg elements, DType element);
/// Words as the narrow elements in them, the lowest bits first.
Reg unpacked(Workgroup& k, Reg words, DType element);

}  // namespace tenon::gpu

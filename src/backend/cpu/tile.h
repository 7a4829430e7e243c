// The register tile: the innermost loop of every matrix product.
#pragma once

#include <functional>

#include "ir/target.h"
#include "kernel/builder.h"

namespace tenon::cpu {

/// The rows of a full tile.
constexpr int kTileRows = 6;

/// The vectors across the widest tile whose sums, operands and one broadcast fit the target's registers.
int tile_vectors(const Target& target);

/// The operands of a tile, at the start of the summed axis.
struct TileOperands {
  kernel::Regs rows;     ///< Along each, elements are adjacent.
  kernel::Regs vectors;  ///< Along each, vectors are `kPanelWidth` elements apart.
  int lanes = 0;
  Size depth;
  int unroll = 1;  ///< Divides the depth.
  /// Memory to ask for meanwhile, and by how many elements each address moves for a step of depth.
  kernel::Regs prefetches;
  Size prefetch_stride;
};

/// Sums the products of each row and each vector, by FMA in order of depth, and gives each sum to `use`.
void multiply_tile(kernel::Builder& k, const TileOperands& operands,
                   const std::function<void(int row, int vector, kernel::Reg sum)>& use);

/// How many rows of `rows` each task takes, if `other_tasks` is the number of tasks for each block of rows. It is a
/// multiple of `kTileRows` and at most `most`, and is smaller where the threads would otherwise lack work.
Size rows_per_task(const Size& rows, int64_t most, const Size& other_tasks);

}  // namespace tenon::cpu

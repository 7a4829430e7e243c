// The register tile: the innermost loop of every matrix product.
#pragma once

#include <functional>

#include "ir/target.h"
#include "kernel/builder.h"
#include "ops/linear.h"

namespace tenon::cpu {

/// The rows of a full tile.
constexpr int kTileRows = 6;

/// The vectors across the widest tile whose sums, operands and one broadcast fit the target's registers.
int tile_vectors(const Target& target);

/// The columns of the tile that covers `columns` soonest. A narrower one wastes fewer, but loads more for each product.
int64_t tile_columns_for(const Size& columns, const Target& target);

/// The most steps of `depth`, up to 4, that a turn of a tile's loop can take.
int unroll_for(const Size& depth);

/// The operands of a tile, at the start of the summed axis. Their addresses are those of 32-bit words.
struct TileOperands {
  kernel::Regs rows;
  kernel::Reg panels;  ///< The first panel.
  Size panel_stride;   ///< The elements from one panel to the next.
  int64_t panel_width = kPanelWidth;
  int64_t columns = 0;
  int lanes = 0;
  /// The summed axis is `runs` runs of `depth` elements. Each lies `run_offset` after the start of a row.
  Size depth;
  Size runs = 1;
  std::function<Size(const Size& run)> run_offset = [](const Size&) { return 0; };
  int64_t step = 1;  ///< The elements from one step of a row to the next.
  int unroll = 1;    ///< Divides the depth.
  /// Panels to ask for meanwhile, if any, and by how many elements to move through them for each step of depth.
  kernel::Reg prefetch;
  Size prefetch_stride;
  /// The elements in the rows' words: f32, bf16 or u8. The last two need the target.
  DType element = DType::f32;
  Target target;
  bool has_small_bytes = false;  ///< Whether it is known that no pair of products saturates.
};

/// Sums the products of each row and each column, for f32 by FMA in order of depth, and gives each vector of sums to
/// `use`.
void multiply_tile(kernel::Builder& k, const TileOperands& tile,
                   const std::function<void(int row, int64_t column, kernel::Reg sum)>& use);

/// How many rows of `rows` each task takes, if `other_tasks` is the number of tasks for each block of rows. It is a
/// multiple of `kTileRows` and at most `most`, and is smaller where the threads would otherwise lack work.
Size rows_per_task(const Size& rows, const Size& most, const Size& other_tasks);

}  // namespace tenon::cpu

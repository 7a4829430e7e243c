// A workgroup's tile of a matrix product, in the registers of its threads.
//
// Thread 4g + t of a group holds the rows g, g + 8, ... and, of each block of 32 columns, 8t to 8t + 7. That is how a
// tensor core deals out sums, once its columns and its depth are taken in a suitable order, and in that order each
// thread's operands are runs of 16 bytes. So they go from the cache to registers with no staging: in a step of 32
// halves a thread reads the eight from 8t on, for its rows and for the columns 4g to 4g + 3 of each block. Without
// halves a step is 4 elements, which a thread reads for its own rows and columns.
#pragma once

#include "backend/gpu/factor.h"

namespace tenon::gpu {

/// The columns of a block, and the neighbouring threads that share them.
constexpr int kBlockColumns = 32;
constexpr int kBlockThreads = 4;
constexpr int kOwnColumns = kBlockColumns / kBlockThreads;
/// The words of each line in a stage.
constexpr int kStageLineWords = 32;

/// How a tile is divided among the threads.
struct Tiling {
  DType element = DType::f32;  ///< Of the operands: a half, f32, or i32 for narrower integers.
  int group_rows = 8;          ///< The values of g, which for halves are always 8.
  int rows = 2;                ///< Of a thread. For halves they are even.
  int blocks = 1;              ///< Of a thread.
  int down = 1;                ///< The groups along the rows.
  int across = 1;              ///< The groups along the columns.
  int slices = 1;              ///< The groups along the depth, each with sums of its own.
  int steps = 1;               ///< That a thread reads at once.
  int stages = 0;              ///< In shared memory, if the operands go through it.

  int height() const { return group_rows * rows * down; }
  int width() const { return kBlockColumns * blocks * across; }
  int threads() const { return kBlockThreads * group_rows * down * across * slices; }
  int step_depth() const { return is_half(element) ? 32 : 4; }
  /// The sums of a thread, and the words of each side that it reads in a step.
  int sums() const { return rows * blocks * kOwnColumns; }
  int left_words() const { return 4 * rows; }
  int right_words() const { return 4 * blocks * (is_half(element) ? 4 : kOwnColumns); }
  /// The shared memory that multiplying takes on `device`.
  int64_t shared_bytes(const Device& device) const;
};

class Tile {
 public:
  Tile(Workgroup& k, const Tiling& tiling);

  /// Where the thread's row, and its first column of a block, lie in the tile.
  Size row(int number) const { return (down_ * tiling_.rows + number) * tiling_.group_rows + g_; }
  Size column(int block) const { return (across_ * tiling_.blocks + block) * kBlockColumns + t_ * kOwnColumns; }
  const Size& slice() const { return slice_; }

  /// Sums of 0, as one vector by row, then block, then column.
  Reg zeros();
  /// `sums` plus the products of the tile whose first row and column are given. The slices take turns along the depth
  /// if `slices` is theirs, and each takes all of it if that is 1.
  Reg accumulate(Reg sums, const Factor& left, const Size& first_row, const Factor& right, const Size& first_column,
                 int slices);
  /// The same from 0, for a tiling with stages and a depth that is not 0.
  Reg accumulate_in_stages(const Factor& left, const Size& first_row, const Factor& right, const Size& first_column);
  /// What the thread multiplies in step number `step`, as four words for each line. Steps beyond the depth are zeros.
  Reg read_left(const Factor& left, const Size& first_row, const Size& step);
  Reg read_right(const Factor& right, const Size& first_column, const Size& step);
  Reg multiply(Reg sums, Reg left, Reg right);
  /// Writes the thread's sums into a row-major matrix.
  void store(Reg sums, Reg address, int64_t stride);

 private:
  Reg read_lines(const Factor& factor, const Size& first, int count, const Size& step);
  Reg add_products(Reg sums, Reg left, Reg right, int depth);
  Reg multiply_through_memory(Reg sums, Reg left, Reg right);

  Workgroup& k_;
  Tiling tiling_;
  Size slice_;
  Size down_;
  Size across_;
  Size g_;
  Size t_;
};

/// The fastest tiling that fits, by a model of the device, for `count` products of these sizes.
Tiling choose_tiling(const Device& device, DType element, const Size& count, const Size& rows, const Size& columns,
                     const Size& depth);

}  // namespace tenon::gpu

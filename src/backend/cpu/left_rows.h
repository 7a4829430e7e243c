// The left operand of a contraction as its tiles read it: in runs where it lies, or from a copy in scratch memory. The
// summed axis is counted in 32-bit words, each of which is one f32, two bf16 or four bytes.
#pragma once

#include <optional>

#include "kernel/body.h"

namespace tenon::cpu {

/// The rows of one `packed_contract`. Those that its functions take are counted from the start of the block.
class LeftRows {
 public:
  /// Chooses how to read the rows.
  LeftRows(kernel::Builder& k, const Graph& graph, const Node& node, int lanes);

  const Shape& batch_shape() const { return batch_shape_; }
  const Shape& row_shape() const { return row_shape_; }
  const Size& depth() const { return depth_; }
  /// The most steps in a chunk, which is a whole number of runs.
  int64_t chunk_size() const { return chunk_size_; }
  bool is_in_place() const { return run_.has_value(); }
  /// Whether the operand lies transposed, and is copied a chunk at a time in bands of `kPanelWidth` rows.
  bool is_banded() const { return is_banded_; }
  /// From one step of a row to the next, as tiles read it.
  int64_t step() const { return step_; }
  /// The length of a run of the whole depth.
  Size whole_run_length() const { return run_.value_or(depth_); }

  /// The position in the left operand, or in the result, of a column of a row that is counted over all the rows.
  Position position_of(const Size& row, const Size& column) const;
  /// A row of the block as an index over all the rows.
  Size whole_row(const Size& row) const;

  /// Takes the scratch memory for blocks of so many rows.
  void reserve(const Size& block_rows);
  /// Starts on a block of rows of one batch, and copies it if need be.
  void enter_block(const Size& batch, const kernel::Span& rows);
  /// The same for a chunk of the block's depth.
  void enter_chunk(const kernel::Span& steps);

  /// The chunk of a row is `runs` runs of `run_length` words, each of which lies `run_offset` after `address`.
  kernel::Reg address(const Size& row) const;
  Size runs() const;
  Size run_length() const;
  Size run_offset(const Size& run) const;

 private:
  std::optional<kernel::Location> locate(const Size& row, const Size& step) const;
  Size offset_of_run(const Size& run, const Size& length) const;
  std::optional<Size> longest_run() const;
  std::optional<int64_t> step_in_place() const;
  bool has_ragged_word() const;
  bool has_several_runs() const { return run_ && *run_ != depth_; }
  Size staged_stride() const;
  Size band_depth() const;
  kernel::Reg band_address(const Size& row) const;

  kernel::Builder& k_;
  const Graph& graph_;
  const Node& node_;
  DType element_;
  int word_;  ///< The elements in a word.
  int lanes_;
  Shape batch_shape_;
  Shape row_shape_;
  Size depth_;
  int64_t chunk_size_ = kernel::kDepthChunk;
  std::optional<Size> run_;
  bool is_banded_ = false;
  int64_t step_ = 1;
  kernel::Reg staged_;

  // The part of the operand that the code being emitted works on.
  Size batch_;
  kernel::Span rows_;
  kernel::Span steps_;
};

}  // namespace tenon::cpu

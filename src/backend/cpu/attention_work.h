// What the parts of the attention generator share. Heads that have the same keys and values are taken together, so
// the rows of the work are the queries of those heads, with the head changing fastest.
#pragma once

#include <cstdint>
#include <functional>

#include "ir/target.h"
#include "kernel/body.h"

namespace tenon::cpu {

/// The keys in a block. The order of the sums depends on it, so it is the same on every target.
constexpr int64_t kKeyBlock = 128;
/// Scores are left out in steps of this many keys, which are whole vectors on every target.
constexpr int64_t kKeyStep = 32;
/// The distance between rows of scores, which must not all fall in a few sets of the cache.
constexpr int64_t kScoreStride = kKeyBlock + kernel::kLogicalLanes;
/// The rows whose scores are held at once, which fit the first-level cache and are whole tiles and vectors.
constexpr int64_t kRowGroup = 48;

/// The positions of attention's operands.
enum Operand : uint8_t { kQueries, kKeys, kValues };

/// An attention's sizes, and the part of it that the code being emitted does.
struct AttentionWork {
  AttentionWork(kernel::Builder& builder, const Unit& unit, const Target& processor);

  /// The position in the queries or the result of an element of a row.
  Position row_position(const Size& row, const Size& column) const;
  /// The position of an element of an operand's row, which for keys and values is a key.
  Position position_in(Operand operand, const Size& row, const Size& column) const;
  /// That element in each lane.
  kernel::Reg element(Operand operand, const kernel::Lanes& at, const Size& row, const Size& column) const;
  /// Asks for a row of each input that an operand is computed from, from `column` on for `count` elements.
  void prefetch(Operand operand, const Size& row, const Size& column, int64_t count) const;
  /// Computes `count` rows of an operand into scratch memory. Those past the span repeat its last.
  void stage(Operand operand, const kernel::Span& span, const Size& count,
             const std::function<kernel::Reg(const Size& row, const Size& column)>& place) const;

  /// The address of a product, a score or a weight. Rows are counted from the group's first, and keys from the block's.
  kernel::Reg score_address(const Size& row, const Size& key) const;
  /// Adds the block's weighted values for a row of the group to those of the blocks before it.
  void add_to_sums(const Size& row, const Size& column, kernel::Reg sum) const;

  kernel::Builder& k;
  const Graph& graph;
  const Node& node;
  const Target& target;
  int lanes;
  int64_t heads;  ///< That are taken together.
  Size rows;
  Size keys;
  int64_t features;
  int64_t outputs;
  int64_t feature_stride;
  int64_t value_tile;
  int64_t output_stride;
  bool has_keys_along_rows = false;  ///< Whether the keys are stored transposed.

  Position batch;
  kernel::Span task;   ///< Of all rows.
  kernel::Span group;  ///< Of the task's rows.
  kernel::Span block;  ///< Of all keys.
  /// How many of the block's keys a tile of the group may see. The others are not weighed.
  std::function<Size(const Size& tile)> seen;

  // Scratch memory.
  kernel::Reg query_rows, scores, rescales, sums;
};

/// The address of a column of a row in panels that are `depth` rows deep.
kernel::Reg in_panels(kernel::Builder& k, kernel::Reg panels, int64_t depth, const Size& row, const Size& column);

/// A way to compute attention's two products. Each is a chain of FMAs in order of depth, so all give the same bits.
struct AttentionProducts {
  int64_t tile_rows = 0;
  /// Prepares the block at hand.
  std::function<void()> enter_block = [] {};
  /// Stores the products of the group's queries and the keys that they see.
  std::function<void()> multiply_keys;
  /// Comes before each row of the group is weighed, when memory is idle.
  std::function<void(const Size& row)> look_ahead = [](const Size&) {};
  /// Adds the products of the group's weights and the values to its sums.
  std::function<void()> multiply_values;
};

/// For many rows: each block of keys and values is laid out in panels first.
AttentionProducts staged_products(const AttentionWork& work);
/// The rows in a tile of `direct_products`.
int64_t direct_tile_rows(const AttentionWork& work);
/// For one group of few rows: keys and values are read where they lie.
AttentionProducts direct_products(const AttentionWork& work);

}  // namespace tenon::cpu

// Lowering fused nodes: the code for a value at a position is the code for its operands at the positions that it reads.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <unordered_map>

#include "ir/index_map.h"
#include "kernel/access.h"

namespace tenon::kernel {

/// A sum that is taken one term after another restarts after this many, and adds up the chunks, to stay accurate.
constexpr int64_t kDepthChunk = 768;

/// Gives a node's value at a position.
using Supplier = std::function<Reg(const Access& access, const Position& position)>;
/// The nodes that a generator has computed in its own way.
using Supplied = std::map<NodeId, Supplier>;

/// The unit's nodes as seen from one place in a loop nest. It must not be used after that loop has closed.
class Body {
 public:
  Body(Builder& k, const Graph& graph, const Lanes& lanes, Supplied supplied = {})
      : k_(k), graph_(graph), access_(k, lanes), lanes_(lanes.count), supplied_(std::move(supplied)) {}

  /// The element of `id` at `position` in each lane, or a scalar if that is the same in all.
  Reg evaluate(NodeId id, const Position& position);
  /// Emits the sums of the filters behind `id` for several positions at once, a tap at a time, so that each weight is
  /// read once for all of them. `evaluate` then finds them done.
  void sum_filters(NodeId id, const std::vector<Position>& positions);
  /// A copy that has other nodes supplied.
  Body with(Supplied supplied) const;
  /// The position in the data that a gather or a scatter visits for `position`. Its indices start at operand `first`.
  Position indexed_position(NodeId id, const Position& position, size_t first);
  /// Computes the unit's output at `position` and writes it.
  void store_result(const Position& position);
  const Access& access() const { return access_; }

 private:
  Reg compute(NodeId id, const Position& position);
  Reg map(NodeId id, const Position& position);
  Reg pad(const Node& node, const Position& position);
  Reg concat(const Node& node, const Position& position);
  /// Each total plus one term of a filter's sum, at its position.
  Regs add_taps(NodeId id, std::vector<Position> positions, Regs totals);
  bool is_unrolled(const Node& node) const;
  Regs unroll(const Node& node, std::vector<Position> positions);
  Reg accumulate(const Node& node, const Position& position);
  /// The condition, if any is needed, that `coordinate` lies below `size` and is not negative.
  Reg inside(const Size& coordinate, const Size& size) const;
  Reg evaluate_where(Reg condition, NodeId id, const Position& position);

  Builder& k_;
  const Graph& graph_;
  Access access_;
  int lanes_;
  int64_t unrolled_ = 1;  ///< The copies of the code at hand that enclosing reductions emit.
  Supplied supplied_;
  std::unordered_map<uint64_t, Reg> known_;
};

/// Emits `body` for the vectors of a row of `id`, giving it the column of the first lane. Where such rows are joined
/// from parts on the way, each part gets a loop, in which no other part is looked at. So any vector may be masked.
void for_row_vectors(Builder& k, const Graph& graph, NodeId id, int lanes,
                     const std::function<void(const Lanes& at, const Size& column)>& body);

/// Whether the node sums a window's elements times weights, or sums such sums.
bool is_filter(const Graph& graph, const Node& sum);

/// An element of one of the unit's inputs.
struct Location {
  size_t input;
  Size offset;
};

/// Where the element of `id` at `position` lies, if `id` is just a view of an input.
std::optional<Location> locate_element(const Graph& graph, NodeId id, Position position);

/// Asks for the elements of the inputs that `id` at `position` is computed from through views and maps, as far as their
/// place depends on the index `moving`.
void prefetch_sources(Builder& k, const Graph& graph, NodeId id, const Position& position, const Size& moving);

}  // namespace tenon::kernel

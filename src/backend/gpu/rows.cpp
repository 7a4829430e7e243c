// The generator for loops with reductions along rows. Each reduction is a pass over the row, and one more stores it.
// The passes over a short row are written out, so that they share its values in registers.
#include <algorithm>
#include <bit>

#include "backend/gpu/schedules.h"
#include "plan/rows.h"

namespace tenon::gpu {
namespace {

/// The vectors of a row that a thread keeps in registers, and those that it reads at once from a longer one.
constexpr int kKeptVectors = 4;
constexpr int kVectorsAtOnce = 2;
/// What a length that only a run knows is taken to be.
constexpr double kTypicalLength = 1024;
/// A shorter row that does not divide into vectors is read in narrower ones.
constexpr int kShortestRaggedRow = 256;
/// Each thread of a row takes all the terms of a sum in order, so few share one.
constexpr int kMostThreadsInOrder = 8;

class RowGenerator {
 public:
  RowGenerator(const Unit& unit, const Device& device, std::vector<NodeId> reductions)
      : graph_(unit.graph),
        shape_(graph_[unit.anchor].shape()),
        outer_(shape_.begin(), shape_.end() - 1),
        reductions_(std::move(reductions)),
        lanes_(memory_lanes(unit)),
        team_(threads_for_a_row(device)),
        rows_(std::max(usual_threads(device) / 2 / team_, 1)),
        k_(unit, device, team_ * rows_, ceil_div(product(outer_), rows_)) {}

  Kernel run() {
    own_ = k_.split(k_.thread(), {rows_, team_});
    const Place row = k_.place(k_.task() * rows_ + own_[0], product(outer_));
    row_ = unflatten(row.at.position, outer_);
    for (const NodeId id : reductions_) {
      const Reg total = graph_[id].strict ? reduce_in_order(graph_[id]) : reduce(graph_[id]);
      supplied_[id] = [total](const Access&, const Position&) { return total; };
    }
    const Size turns = turns_for(shape_.back());
    k_.for_turns(turns, copies_for(turns), [&](const Size& turn) {
      Place place = place_in(shape_.back(), turn);
      place.inside = k_.both(place.inside, row.inside);
      k_.store_outputs(place, position_of(place), supplied_);
    });
    return k_.complete();
  }

 private:
  int lanes_for(const Size& length) const {
    return at_most(length, kShortestRaggedRow) == Truth::yes ? dividing_lanes(length, lanes_) : lanes_;
  }

  int threads_for_a_row(const Device& device) const {
    double vectors = estimate(ceil_div(shape_.back(), lanes_for(shape_.back())), kTypicalLength);
    int most = static_cast<int>(std::bit_floor(static_cast<unsigned>(std::min(device.most_threads, 1024))));
    for (const NodeId id : reductions_) {
      const Size& length = graph_.operand(graph_[id]).shape().back();
      vectors = std::max(vectors, estimate(ceil_div(length, lanes_for(length)), kTypicalLength));
      if (!length.constant() && product(outer_).constant()) vectors *= kWarp;
      if (graph_[id].strict) most = kMostThreadsInOrder;
    }
    // Rows that only a run counts are taken to be many.
    const bool may_be_idle = product(outer_).constant().has_value();
    int team = 1;
    while (team < most && team < vectors &&
           (team * kKeptVectors < vectors || team < kMostThreadsInOrder ||
            (may_be_idle && is_few(product(outer_) * team, device))))
      team *= 2;
    return team;
  }

  Size turns_for(const Size& length) const { return ceil_div(length, team_ * lanes_for(length)); }
  static int copies_for(const Size& turns) {
    return at_most(turns, kKeptVectors) == Truth::yes ? kKeptVectors : kVectorsAtOnce;
  }
  Place place_in(const Size& length, const Size& turn) {
    return k_.place(turn * team_ + own_[1], length, lanes_for(length));
  }
  Position position_of(const Place& place) const {
    Position position = row_;
    position.push_back(place.at.position);
    return position;
  }

  /// This thread's terms of a reduction in one turn.
  Reg terms(const Node& node, const Size& turn) {
    const Place place = place_in(graph_.operand(node).shape().back(), turn);
    const Reg x = Body(k_, graph_, place.at, supplied_).evaluate(node.operands[0], position_of(place));
    return k_.choose(k_.mask_of(place), k_.splat(x, place.at.count), identity_of(node.function, node.type.dtype));
  }

  Reg reduce(const Node& node) {
    const Size& length = graph_.operand(node).shape().back();
    const kernel::Combine combine = [&](Reg total, Reg next) { return k_.apply(node.function, {total, next}); };
    const Reg identity = k_.constant(identity_of(node.function, node.type.dtype), lanes_for(length));
    const Regs own =
        k_.fold_turns(turns_for(length), copies_for(turns_for(length)), {identity},
                      [&](const Size& turn, const Regs& total) { return Regs{combine(total[0], terms(node, turn))}; });
    return k_.combine_threads(node.function, kernel::combine_lanes(k_, own, combine), team_);
  }

  /// The threads of a row compute some terms together, and each then takes all of those in order.
  Reg reduce_in_order(const Node& node) {
    const Size& length = graph_.operand(node).shape().back();
    const int lanes = lanes_for(length);
    const int turns = at_most(turns_for(length), 1) == Truth::yes ? 1 : kVectorsAtOnce;
    // The gap puts the rows of a warp in different banks.
    const int stride = (turns * team_ + 1) * lanes;
    const Reg identity = k_.constant(identity_of(node.function, node.type.dtype));
    return k_.fold(ceil_div(turns_for(length), turns), {identity}, [&](const Size& round, const Regs& before) {
      const Reg row = k_.advance(k_.claim_shared(node.type.dtype, int64_t{rows_} * stride), own_[0] * stride);
      for (int turn = 0; turn < turns; ++turn)
        k_.store(k_.advance(row, (turn * team_ + own_[1]) * lanes), terms(node, round * turns + turn));
      k_.barrier();
      return k_.fold(turns * team_, before, [&](const Size& vector, Regs total) {
        const Reg run = k_.load(k_.advance(row, vector * lanes), lanes);
        for (int lane = 0; lane < lanes; ++lane)
          total[0] = k_.apply(node.function, {total[0], kernel::take_lanes(k_, run, lane, 1)});
        return total;
      });
    })[0];
  }

  const Graph& graph_;
  const Shape& shape_;
  Shape outer_;
  std::vector<NodeId> reductions_;
  int lanes_;
  int team_;  ///< The threads that share a row.
  int rows_;  ///< Of a workgroup.
  Workgroup k_;
  Position own_;  ///< The thread's row in the workgroup, and its number in the team.
  Position row_;
  kernel::Supplied supplied_;
};

}  // namespace

Kernel generate_rows(const Unit& unit, const Device& device) {
  std::vector<NodeId> reductions;
  for (int32_t index = 0; index < unit.graph.size(); ++index) {
    if (is_row_reduction(unit.graph[{index}])) reductions.push_back({index});
  }
  return RowGenerator(unit, device, std::move(reductions)).run();
}

}  // namespace tenon::gpu

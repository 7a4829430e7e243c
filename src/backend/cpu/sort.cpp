// Sorting rows, or finding their first k elements.
//
// A row is read in pieces that grow by a constant factor. The elements of a piece that beat the k-th so far join the
// best k, and a merge sort that cuts its runs at k puts those in order. A full sort is one piece. With a small k few
// elements pass, so most of the row is only compared, a vector at a time; at worst the work is n log k.
#include <functional>

#include "backend/cpu/generators.h"
#include "kernel/body.h"

namespace tenon::cpu {
namespace {

using namespace kernel;
using F = Function;

constexpr int64_t kTaskElements = 2048;
/// Each piece of a row ends this many bits further on than the one before.
constexpr int64_t kGrowthBits = 2;
/// Merging starts from runs of 2 to this power, which are sorted by comparing all pairs with vectors.
constexpr int64_t kRunBits = 6;

/// The integers whose order stands for that of `element`.
DType key_type(DType element) {
  if (is_float(element)) return element == DType::f32 ? DType::i32 : DType::i64;
  return element == DType::boolean ? DType::u8 : element;
}

/// The candidates in scratch memory: `count` keys and their positions, from `base` on.
struct Candidates {
  Reg base;
  Reg count;
};

class Sorter {
 public:
  Sorter(Builder& k, const Graph& graph, const Node& node, int lanes)
      : k_(k),
        graph_(graph),
        node_(node),
        lanes_(lanes),
        length_(graph.operand(node).shape().back()),
        wanted_(k.value(node.shape().back())),
        key_type_(key_type(graph.operand(node).type.dtype)),
        half_(length_ + lanes),
        keys_(k.scratch(key_type_, 2 * half_)),
        positions_(k.scratch(DType::i64, 2 * half_)),
        staged_(k.scratch(key_type_, lanes)),
        ranks_(k.scratch(DType::i32, lanes)) {}

  /// Sorts the row in which `position` lies.
  void sort_row(Position position) {
    const Size first = round_up(2 * node_.shape().back() + 1, kLogicalLanes);
    const Reg doublings = ceil_log2(k_.value(ceil_div(length_, first)));
    const Reg pieces = plus(k_.apply(F::divide, {plus(doublings, kGrowthBits - 1), k_.value(kGrowthBits)}), 1);
    const Reg zero = k_.value(0);
    const Regs best = repeat(pieces, {zero, zero, zero}, [&](Reg piece, const Regs& state) {
      const Reg growth = k_.apply(F::multiply, {piece, k_.value(kGrowthBits)});
      const Reg end = least(k_.apply(F::shift_left, {k_.value(first), growth}), k_.value(length_));
      const Span span{length_, k_.index(state[2], half_), k_.index(minus(end, state[2]), half_)};
      const Candidates sorted = merge_sort(sort_runs(admit({state[0], state[1]}, position, span)));
      return Regs{sorted.base, sorted.count, end};
    });
    k_.for_each(node_.shape().back(), [&](const Size& place) {
      position.back() = place;
      k_.store(k_.advance(k_.result(), flatten(position, node_.shape())),
               k_.load(at(positions_, plus(best[0], k_.value(place))), 1));
    });
  }

 private:
  Reg plus(Reg a, Reg b) { return k_.apply(F::add, {a, b}); }
  Reg plus(Reg a, int64_t b) { return plus(a, k_.value(b)); }
  Reg minus(Reg a, Reg b) { return k_.apply(F::subtract, {a, b}); }
  Reg least(Reg a, Reg b) { return k_.apply(F::min, {a, b}); }
  Reg less(Reg a, Reg b) { return k_.apply(F::less, {a, b}); }
  Reg as_count(Reg condition) { return k_.convert(F::cast, condition, DType::i64); }
  Reg at(Reg array, Reg offset) { return k_.advance(array, k_.index(offset, 2 * half_ + 2)); }

  void move(Reg from, Reg to) {
    for (const Reg array : {keys_, positions_}) k_.store(at(array, to), k_.load(at(array, from), 1));
  }

  /// A loop of at most the row's length, counted by a register.
  Regs repeat(Reg count, const Regs& initial, const std::function<Regs(Reg, const Regs&)>& body) {
    return k_.fold(k_.index(count, half_ + 2), initial,
                   [&](const Size& turn, const Regs& carried) { return body(k_.value(turn), carried); });
  }

  /// The bits in `count` - 1, read from the exponent of that number as a float.
  Reg ceil_log2(Reg count) {
    const Reg bits = k_.convert(F::bitcast, k_.convert(F::cast, plus(count, -1), DType::f64), DType::i64);
    return k_.apply(F::max, {plus(k_.apply(F::shift_right, {bits, k_.value(52)}), -1022), k_.value(0)});
  }

  /// An integer that is less than another exactly where its element comes first.
  Reg key_of(Reg x) {
    const DType element = k_.type(x).element;
    Reg key = k_.convert(is_float(element) ? F::bitcast : F::cast, x, key_type_);
    if (is_float(element)) {
      const Reg highest = k_.constant(Scalar::highest(key_type_));
      const Reg magnitude = k_.apply(F::bit_and, {key, highest});
      key = k_.apply(F::select, {less(key, k_.constant(key_type_, 0)), k_.apply(F::negate, {magnitude}), magnitude});
      key = k_.apply(F::select, {k_.apply(F::not_equal, {x, x}), highest, key});
    }
    return node_.function == F::max ? k_.apply(F::bit_not, {key}) : key;
  }

  /// Appends the elements of `span` that come before the last of `best`, or all if there is none yet.
  Candidates admit(const Candidates& best, Position position, const Span& span) {
    const Reg is_first = less(best.count, k_.value(1));
    const Reg end = plus(best.base, best.count);
    const Reg bound = k_.load(at(keys_, k_.apply(F::max, {plus(end, -1), k_.value(0)})), 1);
    const auto passes = [&](Reg key) { return k_.apply(F::bit_or, {less(key, bound), is_first}); };
    const Reg grown = fold_vectors(k_, span, lanes_, {end}, [&](const Lanes& lanes, const Regs& before) {
      position.back() = lanes.position;
      const Reg keys = k_.splat(key_of(Body(k_, graph_, lanes).evaluate(node_.operands[0], position)), lanes_);
      k_.store(staged_, keys);
      const Reg start = k_.value(lanes.position);
      const Reg present = lanes.mask.valid() ? minus(k_.value(length_), start) : k_.value(lanes_);
      const Reg visited = k_.apply(F::select, {k_.any(passes(keys)), present, k_.value(0)});
      return repeat(visited, before, [&](Reg lane, const Regs& next) {
        const Reg key = k_.load(at(staged_, lane), 1);
        k_.store(at(keys_, next[0]), key);
        k_.store(at(positions_, next[0]), plus(start, lane));
        return Regs{plus(next[0], as_count(passes(key)))};
      });
    })[0];
    return {best.base, minus(grown, best.base)};
  }

  /// The candidates in sorted runs, in the other half of the scratch memory. Each counts those that come before it.
  Candidates sort_runs(const Candidates& all) {
    const Reg destination = minus(k_.value(half_), all.base);
    const auto narrow = [&](Reg number) { return k_.convert(F::cast, number, DType::i32); };
    repeat(k_.apply(F::divide, {plus(all.count, lanes_ - 1), k_.value(lanes_)}), {}, [&](Reg vector, const Regs&) {
      const Reg start = k_.apply(F::multiply, {vector, k_.value(lanes_)});
      const Reg run = k_.apply(F::bit_and, {start, k_.value(-(1 << kRunBits))});
      const Reg own = k_.load(at(keys_, plus(all.base, start)), lanes_);
      const Reg places = plus(k_.lane_numbers(DType::i32, lanes_), narrow(minus(start, run)));
      const Reg length = least(minus(all.count, run), k_.value(1 << kRunBits));
      k_.store(ranks_, repeat(length, {k_.constant(DType::i32, 0, lanes_)}, [&](Reg place, const Regs& ranks) {
                 const Reg other = k_.load(at(keys_, plus(plus(all.base, run), place)), 1);
                 const Reg wins_tie = k_.both(k_.apply(F::equal, {other, own}), less(narrow(place), places));
                 return Regs{plus(ranks[0], narrow(k_.apply(F::bit_or, {less(other, own), wins_tie})))};
               })[0]);
      return repeat(least(minus(all.count, start), k_.value(lanes_)), {}, [&](Reg lane, const Regs&) {
        const Reg rank = k_.convert(F::cast, k_.load(at(ranks_, lane), 1), DType::i64);
        move(plus(plus(all.base, start), lane), plus(plus(destination, run), rank));
        return Regs{};
      });
    });
    return {destination, all.count};
  }

  /// The first of the candidates, in order. Each pass merges pairs of runs into the other half of the scratch memory.
  Candidates merge_sort(const Candidates& all) {
    const Reg base =
        repeat(k_.apply(F::max, {plus(ceil_log2(all.count), -kRunBits), k_.value(0)}), {all.base},
               [&](Reg turn, const Regs& source) {
                 const Reg pass = plus(turn, kRunBits);
                 const Reg width = k_.apply(F::shift_left, {k_.value(1), pass});
                 const Reg destination = minus(k_.value(half_), source[0]);
                 const Reg pairs = plus(k_.apply(F::shift_right, {plus(all.count, -1), plus(pass, 1)}), 1);
                 repeat(pairs, {}, [&](Reg pair, const Regs&) {
                   const Reg offset = k_.apply(F::shift_left, {pair, plus(pass, 1)});
                   merge(plus(source[0], offset), width, plus(source[0], all.count), plus(destination, offset));
                   return Regs{};
                 });
                 return Regs{destination};
               })[0];
    return {base, least(all.count, wanted_)};
  }

  /// Merges the two runs that start at `left` and `width` further on, and stop at `limit`, without branching on keys.
  void merge(Reg left, Reg width, Reg limit, Reg destination) {
    const Reg kept = least(width, wanted_);
    const Reg right = least(plus(left, width), limit);
    const Reg left_end = least(plus(left, kept), limit);
    const Reg right_end = least(plus(right, kept), limit);
    const Reg count = least(plus(minus(left_end, left), minus(right_end, right)), wanted_);
    repeat(count, {left, right}, [&](Reg turn, const Regs& next) {
      const Reg first = k_.load(at(keys_, next[0]), 1);
      const Reg second = k_.load(at(keys_, next[1]), 1);
      const Reg wins = k_.apply(F::bit_or, {less(second, first), k_.apply(F::equal, {next[0], left_end})});
      const Reg step = as_count(k_.both(wins, less(next[1], right_end)));
      // A select here would be turned into a branch, which is mispredicted half of the time.
      const Reg chosen = plus(next[0], k_.apply(F::multiply, {minus(next[1], next[0]), step}));
      move(chosen, plus(destination, turn));
      return Regs{minus(plus(next[0], 1), step), plus(next[1], step)};
    });
  }

  Builder& k_;
  const Graph& graph_;
  const Node& node_;
  int lanes_;
  Size length_;
  Reg wanted_;
  DType key_type_;
  Size half_;  ///< Where the second half of the scratch memory starts. Each has a spare vector at its end.
  Reg keys_;
  Reg positions_;
  Reg staged_;
  Reg ranks_;
};

}  // namespace

Kernel generate_sort(const Unit& unit, const Target& target) {
  Builder k(unit);
  const Node& node = unit.graph[unit.anchor];
  Shape others = node.shape();
  others.back() = 1;
  const Size rows = product(others);
  const Size rows_per_task = max(floor_div(kTaskElements, max(unit.graph.operand(node).shape().back(), 1)), 1);
  const Span own = piece_of(rows, rows_per_task, k.tasks(ceil_div(rows, rows_per_task) * min(node.shape().back(), 1)));
  Sorter sorter(k, unit.graph, node, target.lanes());
  k.for_each(own.length,
             [&](const Size& row) { sorter.sort_row(unflatten(k.index(k.value(own.start + row), rows), others)); });
  return k.finish();
}

}  // namespace tenon::cpu

// The sort generator. A workgroup merges the runs of one row, pair by pair, between two halves of scratch memory. Each
// element finds its new place by a binary search in the other run, and runs are cut to as many elements as are wanted.
#include <algorithm>
#include <bit>

#include "backend/gpu/schedules.h"

namespace tenon::gpu {
namespace {

using F = Function;

class Sorter {
 public:
  Sorter(const Unit& unit, const Device& device)
      : node_(unit.graph[unit.anchor]),
        element_(unit.graph.operand(node_).type.dtype),
        length_(unit.graph.operand(node_).shape().back()),
        wanted_(node_.shape().back()),
        outer_(node_.shape().begin(), node_.shape().end() - 1),
        k_(unit, device, threads_for(device), product(outer_)),
        keys_(k_.advance(k_.scratch(element_, 2 * length_ * product(outer_)), 2 * length_ * k_.task())),
        sources_(k_.advance(k_.scratch(DType::i64, 2 * length_ * product(outer_)), 2 * length_ * k_.task())) {}

  Kernel run() {
    for_own(length_, [&](const Size& number) {
      Position position = unflatten(k_.task(), outer_);
      position.push_back(number);
      k_.store(k_.advance(keys_, number), Body(k_, k_.graph(), {}).evaluate(node_.operands[0], position));
      k_.store(k_.advance(sources_, number), k_.value(number));
    });
    const Size passes = doublings();
    k_.for_each(passes, [&](const Size& pass) {
      k_.barrier();
      for_own(length_, [&](const Size& number) { merge(pass, number); });
    });
    k_.barrier();
    for_own(wanted_, [&](const Size& number) {
      const Reg source = k_.load(k_.advance(sources_, mod(passes, 2) * length_ + number), 1);
      k_.store(k_.advance(k_.result(), k_.task() * wanted_ + number), source);
    });
    return k_.complete();
  }

 private:
  int threads_for(const Device& device) const {
    const double threads = std::clamp<double>(estimate(length_, 1024), kWarp, std::min(device.most_threads, 1024));
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(threads)));
  }

  /// A value of the code that lies between 0 and twice the length.
  Size number_of(Reg reg) { return k_.index(reg, 2 * length_ + 2); }

  /// Emits `body` for this thread's share of the numbers below `count`.
  void for_own(const Size& count, const std::function<void(const Size&)>& body) {
    k_.for_each(ceil_div(count - k_.thread(), k_.threads()),
                [&](const Size& turn) { body(k_.named(turn * k_.threads() + k_.thread(), count)); });
  }

  /// How often 1 must be doubled to reach the length.
  Size doublings() {
    constexpr int kBits = 48;
    const Regs count = k_.fold(kBits, {k_.value(0)}, [&](const Size& bit, const Regs& so_far) {
      const Reg is_short =
          k_.apply(F::less, {k_.apply(F::shift_left, {k_.value(1), k_.value(bit)}), k_.value(length_)});
      return Regs{k_.apply(F::add, {so_far[0], k_.convert(F::cast, is_short, DType::i64)})};
    });
    return k_.index(count[0], kBits + 1);
  }

  /// Whether `first` must come before `second`, whatever their positions.
  Reg precedes(Reg first, Reg second) {
    if (node_.function == F::max) std::swap(first, second);
    if (element_ == DType::boolean) return k_.both(k_.apply(F::bit_not, {first}), second);
    const Reg is_less = k_.apply(F::less, {first, second});
    if (!is_float(element_)) return is_less;
    const Reg before_nan = k_.both(k_.apply(F::equal, {first, first}), k_.apply(F::not_equal, {second, second}));
    return k_.apply(F::bit_or, {is_less, before_nan});
  }

  /// Moves the element at `number` from a run of 2 to the power `pass` into one twice as long.
  void merge(const Size& pass, const Size& number) {
    const Reg width = k_.apply(F::shift_left, {k_.value(1), k_.value(pass)});
    const Reg start = k_.apply(F::bit_and, {k_.value(number), k_.apply(F::negate, {width})});
    const Size own = number_of(start);
    const Size other = number_of(k_.apply(F::bit_xor, {start, width}));
    const Reg is_second = k_.apply(F::less, {k_.value(other), start});
    const Reg is_kept = k_.apply(F::less, {k_.value(number - own), k_.value(wanted_)});
    const Reg others = k_.choose(is_kept, k_.value(min(min(length_ - other, number_of(width)), wanted_)), {DType::i64});
    const Size from = mod(pass, 2) * length_;
    const Reg key = k_.load(k_.advance(keys_, from + number), 1);

    // The count of the other run's elements that go first is found from its highest bit down.
    const Regs ahead = k_.fold(pass + 1, {k_.value(0)}, [&](const Size& step, const Regs& count) {
      const Reg more = k_.apply(F::add, {count[0], k_.apply(F::shift_right, {width, k_.value(step)})});
      const Reg exists = k_.apply(F::less_equal, {more, others});
      const Reg rival = k_.load(k_.advance(keys_, from + other + number_of(more) - 1), 1, {exists});
      const Reg goes_first =
          k_.apply(F::select, {is_second, k_.apply(F::bit_not, {precedes(key, rival)}), precedes(rival, key)});
      return Regs{k_.apply(F::select, {k_.both(exists, goes_first), more, count[0]})};
    });
    const Size to = length_ - from + min(own, other) + number - own + number_of(ahead[0]);
    k_.store(k_.advance(keys_, to), key, is_kept);
    k_.store(k_.advance(sources_, to), k_.load(k_.advance(sources_, from + number), 1), is_kept);
  }

  const Node& node_;
  DType element_;
  Size length_;
  Size wanted_;
  Shape outer_;
  Workgroup k_;
  Reg keys_;
  Reg sources_;  ///< The position in the row that each key came from.
};

}  // namespace

Kernel generate_sort(const Unit& unit, const Device& device) { return Sorter(unit, device).run(); }

}  // namespace tenon::gpu

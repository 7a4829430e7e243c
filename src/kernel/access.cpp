#include "kernel/access.h"

#include <algorithm>
#include <cstdlib>

#include "support/hash.h"

namespace tenon::kernel {
namespace {

/// The most vectors that are read to fill one.
constexpr int kMostNearbyVectors = 4;

Size lane_index(int lanes) { return Size::index("$lane", lanes); }

Size replace(const Size& size, const Size& variable, const Size& by) {
  const Atom* replaced = variable.atom();
  if (replaced == nullptr) return size;
  return substitute(size, [&](const Atom& atom) -> std::optional<Size> {
    if (atom.hash == replaced->hash) return by;
    // An index keeps its identity even if its extent mentions the variable.
    return atom.kind == Atom::Kind::index ? std::optional(Size::of(std::make_shared<const Atom>(atom))) : std::nullopt;
  });
}

}  // namespace

Access Access::only_where(Reg condition) const {
  Access narrowed = *this;
  Reg& slot = k_->type(condition).lanes == 1 ? narrowed.enable_.guard : narrowed.enable_.mask;
  slot = k_->both(slot, condition);
  return narrowed;
}

uint64_t Access::conditions() const { return hash_combine(enable_.mask.index, enable_.guard.index); }

Size Access::spread(const Size& size) const {
  return replace(size, lanes_.position, Size::symbol("$vector") * lanes_.count + lane_index(lanes_.count));
}

std::optional<int64_t> Access::stride(const Size& size) const {
  if (any_atom(size, [&](const Atom& atom) { return gathered_.contains(atom.hash); })) return std::nullopt;
  if (lanes_.count == 1) return 0;
  const Size lane = lane_index(lanes_.count);
  const Size by_lane = spread(size);
  const Size first = replace(by_lane, lane, 0);
  const std::optional<int64_t> step = (replace(by_lane, lane, 1) - first).constant();
  return step && by_lane == first + lane * *step ? step : std::nullopt;
}

std::optional<std::vector<int>> Access::distances(const Size& size) const {
  if (any_atom(size, [&](const Atom& atom) { return gathered_.contains(atom.hash); })) return std::nullopt;
  const Size lane = lane_index(lanes_.count);
  const Size by_lane = spread(size);
  const Size relative = by_lane - replace(by_lane, lane, 0);
  std::vector<int> result;
  for (int number = 0; number < lanes_.count; ++number) {
    const std::optional<int64_t> distance = replace(relative, lane, number).constant();
    if (!distance || std::abs(*distance) > INT16_MAX) return std::nullopt;
    result.push_back(static_cast<int>(*distance));
  }
  return result;
}

std::optional<Reg> Access::load_nearby(Reg address, const Size& offset, const Size& extent) const {
  std::optional<std::vector<int>> picks = distances(offset);
  if (!picks) return std::nullopt;
  Builder& k = *k_;
  const int lanes = lanes_.count;
  const auto [least, greatest] = std::ranges::minmax(*picks);
  const int count = (greatest - least) / lanes + 1;
  if (count > kMostNearbyVectors) return std::nullopt;

  // A whole vector of the buffer may be read if any of it may, and then it serves the loads around this one too.
  const Size start = replace(spread(offset), lane_index(lanes), 0) + least;
  const std::optional<int64_t> skew = mod(start, lanes).constant();
  const bool aligned = skew && (*skew + greatest - least) / lanes < count;
  const int first = least - (aligned ? static_cast<int>(*skew) : 0);
  const Reg active = k.both(lanes_.mask, enable_.mask);
  const bool whole = aligned && !active.valid() && mod(extent, lanes) == 0;

  // Each element is read if the first lane that wants it counts, which at the end of an axis speaks for the others.
  std::vector<int> readers(static_cast<size_t>(count) * lanes, lanes);
  for (int lane = lanes; lane-- > 0;) {
    int& reader = readers[(*picks)[lane] -= first];
    if (reader != lanes && enable_.mask.valid()) return std::nullopt;
    reader = lane;
  }
  Regs vectors;
  for (int part = 0; part < count * lanes; part += lanes) {
    const Reg mask = whole ? Reg{}
                           : k.shuffle(active.valid() ? active : k.constant(DType::boolean, 1, lanes),
                                       k.constant(DType::boolean, 0, lanes),
                                       {readers.begin() + part, readers.begin() + part + lanes});
    vectors.push_back(k.load(k.advance(address, offset + first + part), lanes, {mask, enable_.guard}));
  }
  return pick_lanes(k, vectors, *picks);
}

Reg Access::active() const {
  const Reg condition = k_->both(k_->both(lanes_.mask, enable_.mask), enable_.guard);
  return condition.valid() ? k_->splat(condition, lanes_.count) : condition;
}

Reg Access::value(const Size& size) const {
  const std::optional<int64_t> step = stride(size);
  if (step == 0) return k_->value(size);
  const Reg numbers = k_->lane_numbers(DType::i64, lanes_.count);
  if (step) return k_->value(size + k_->index(numbers, lanes_.count) * *step);
  const Atom* position = lanes_.position.atom();
  if (position == nullptr) return k_->value(size);
  const Reg each = k_->apply(Function::add, {k_->value(lanes_.position), numbers});
  return k_->value(replace(size, lanes_.position, k_->index(each, position->operands[0])));
}

Reg Access::is_nonnegative(const Size& size) const {
  // Where the sign changes only between vectors, the first lane speaks for all.
  const bool uniform = stride(floor_div(size, lanes_.count)) == 0;
  return k_->apply(Function::less_equal, {k_->value(0), uniform ? k_->value(size) : value(size)});
}

Reg Access::load(Reg address, const Size& offset, const Size& extent) const {
  const std::optional<int64_t> step = stride(offset);
  if (step == 1)
    return k_->load(k_->advance(address, offset), lanes_.count, {k_->both(lanes_.mask, enable_.mask), enable_.guard});
  if (step != 0) {
    const std::optional<Reg> nearby = load_nearby(address, offset, extent);
    return nearby ? *nearby : k_->gather(address, value(offset), active());
  }
  const Reg wanted = enable_.mask.valid() ? k_->any(k_->both(lanes_.mask, enable_.mask)) : Reg{};
  return k_->load(k_->advance(address, offset), 1, {.guard = k_->both(enable_.guard, wanted)});
}

void Access::store(Reg address, const Size& offset, Reg x) const {
  x = k_->splat(x, lanes_.count);
  const std::optional<int64_t> step = stride(offset);
  if (step == 0 || step == 1) return k_->store(k_->advance(address, offset), x, lanes_.mask);
  k_->scatter(address, value(offset), x, lanes_.mask);
}

void Access::fault_if(Reg condition, NodeId node, Reg shown, const Size& limit) const {
  Builder& k = *k_;
  const bool by_lane = k.type(condition).lanes > 1 || enable_.mask.valid();
  condition = k.both(condition, by_lane ? active() : enable_.guard);
  if (!shown.valid()) shown = k.value(0);
  if (k.type(shown).lanes > 1) {
    const Reg candidates = k.apply(Function::select, {condition, shown, k.constant(Scalar::lowest(DType::i64))});
    shown =
        combine_lanes(k, {candidates}, [&](Reg first, Reg second) { return k.apply(Function::max, {first, second}); });
  }
  k.fault_if(k.any(condition), node, shown, k.value(limit));
}

Size Access::checked_index(Reg index, const Size& extent, NodeId node) {
  Builder& k = *k_;
  const Reg size = k.value(extent);
  const Reg negative = k.apply(Function::less, {index, k.value(0)});
  Reg position = k.apply(Function::select, {negative, k.apply(Function::add, {index, size}), index});
  const auto as_unsigned = [&](Reg reg) { return k.convert(Function::bitcast, reg, DType::u64); };
  const Reg is_outside = k.apply(Function::less_equal, {as_unsigned(size), as_unsigned(position)});
  fault_if(is_outside, node, index, extent);
  if (k.survives_faults()) position = k.apply(Function::select, {is_outside, k.value(0), position});
  Size result = k.index(position, extent);
  if (result.atom() != nullptr && k.type(position).lanes > 1) gathered_.insert(result.atom()->hash);
  return result;
}

}  // namespace tenon::kernel

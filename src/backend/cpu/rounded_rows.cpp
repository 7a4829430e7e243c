#include "backend/cpu/rounded_rows.h"

#include <bit>

#include "backend/cpu/row_reader.h"

namespace tenon::cpu {

using namespace kernel;

RoundedRows::RoundedRows(Builder& k, const Graph& graph, NodeId id, const Size& rows, int lanes,
                         std::span<const StripReader> matrices)
    : k_(k),
      graph_(graph),
      id_(id),
      lanes_(lanes),
      groups_(graph[id].shape().back().offset() / kGroupSize),
      stride_(groups_ * kGroupSize / 128 * 128 + 192),
      codes_(k.scratch(DType::i8, rows * stride_)),
      scales_(k.scratch(DType::f32, rows * groups_)) {
  for (const StripReader& matrix : matrices) {
    const Size count = rows * groups_ * matrix.runs();
    if (matrix.zero() != 0 && !offsets_.contains({matrix.runs(), matrix.zero()}))
      offsets_[{matrix.runs(), matrix.zero()}] = k.scratch(DType::i32, count);
    if (matrix.has_least() && !negated_sums_.contains(matrix.runs()))
      negated_sums_[matrix.runs()] = k.scratch(DType::f32, count);
  }
}

Reg RoundedRows::place(Reg array, const Size& row, const Size& group, int runs, int run) const {
  return k_.advance(array, (row * groups_ + group) * runs + run);
}

void RoundedRows::stage(const Size& row, const Size& source) {
  const RowReader reader(k_, graph_, id_, source, lanes_);
  k_.for_each(groups_, [&](const Size& group) {
    Regs values;
    for (int first = 0; first < kGroupSize; first += lanes_)
      values.push_back(reader.read({k_.index(k_.value(group * kGroupSize + first), groups_ * kGroupSize), lanes_}));
    round_group(row, group, values);
  });
}

void RoundedRows::round_group(const Size& row, const Size& group, const Regs& values) {
  // Adding this rounds a small number to an integer, which is then in the low bits.
  constexpr float kRounder = 0x1.8p23F;
  const auto real = [&](double value) { return k_.constant(DType::f32, value); };
  const auto bits = [&](Reg x) { return k_.convert(Function::bitcast, x, DType::i32); };
  const auto by = [&](Function function) { return [&, function](Reg a, Reg b) { return k_.apply(function, {a, b}); }; };

  // As integers, magnitudes keep their order and NaN is the greatest.
  Regs magnitudes;
  for (const Reg value : values) magnitudes.push_back(bits(k_.apply(Function::abs, {value})));
  const Reg greatest =
      k_.apply(Function::max, {combine_lanes(k_, magnitudes, by(Function::max)), bits(real(kLeastMagnitude))});
  const Reg magnitude = k_.convert(Function::bitcast, greatest, DType::f32);
  const Reg inverse = k_.apply(Function::divide, {real(127), magnitude});
  const Reg scale = k_.apply(Function::multiply, {magnitude, real(1.0 / 127)});
  k_.store(place(scales_, row, group, 1, 0), scale);

  Regs codes;
  for (const Reg value : values) {
    const Reg rounded = k_.apply(Function::add, {k_.apply(Function::multiply, {value, inverse}), real(kRounder)});
    const Reg address = k_.advance(codes_, row * stride_ + group * kGroupSize + std::ssize(codes) * lanes_);
    codes.push_back(k_.apply(Function::subtract, {bits(rounded), bits(real(kRounder))}));
    k_.store(address, k_.convert(Function::cast, codes.back(), DType::i8));
  }
  const auto sum_of = [&](int runs, int run) {
    const auto first = codes.begin() + run * std::ssize(codes) / runs;
    return combine_lanes(k_, {first, first + std::ssize(codes) / runs}, by(Function::add));
  };
  for (const auto& [key, array] : offsets_) {
    const auto [runs, zero] = key;
    for (int run = 0; run < runs; ++run)
      k_.store(place(array, row, group, runs, run),
               k_.apply(Function::multiply, {sum_of(runs, run), k_.constant(DType::i32, -zero)}));
  }
  for (const auto& [runs, array] : negated_sums_) {
    for (int run = 0; run < runs; ++run) {
      const Reg negated = k_.convert(Function::cast, k_.apply(Function::negate, {sum_of(runs, run)}), DType::f32);
      k_.store(place(array, row, group, runs, run), k_.apply(Function::multiply, {negated, scale}));
    }
  }
}

Reg RoundedRows::word(const Size& row, const Size& group, const Size& word) const {
  return k_.load(k_.advance(k_.reinterpret(codes_, DType::i32), row * (stride_ / 4) + group * kGroupWords + word), 1);
}

Reg RoundedRows::scale(const Size& row, const Size& group) const {
  return k_.load(place(scales_, row, group, 1, 0), 1);
}

Reg RoundedRows::offset(const StripReader& matrix, const Size& row, const Size& group, int run) const {
  if (matrix.zero() == 0) return k_.constant(DType::i32, 0);
  return k_.load(place(offsets_.at({matrix.runs(), matrix.zero()}), row, group, matrix.runs(), run), 1);
}

Reg RoundedRows::negated_sum(const StripReader& matrix, const Size& row, const Size& group, int run) const {
  return k_.load(place(negated_sums_.at(matrix.runs()), row, group, matrix.runs(), run), 1);
}

}  // namespace tenon::cpu

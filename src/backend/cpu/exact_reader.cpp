#include "backend/cpu/exact_reader.h"

#include <bit>

namespace tenon::cpu {

using namespace kernel;

namespace {

/// An 8-bit float by way of f16, which has the same bits at its top and converts in one instruction.
Reg widen_byte_float(Builder& k, Reg bytes, DType dtype) {
  const auto with = [&](Function function, Reg x, int number) {
    return k.apply(function, {x, k.constant(DType::i16, number)});
  };
  const auto as_half = [&](Reg bits) {
    return k.convert(Function::cast, k.convert(Function::bitcast, bits, DType::f16), DType::f32);
  };
  const Reg wide = k.convert(Function::cast, bytes, DType::i16);
  if (dtype == DType::fp8_e5m2) return as_half(with(Function::shift_left, wide, 8));
  // The exponent has a bit more to fill, where a copy of the sign now lies. It must be set for NaN and for nothing
  // else, and only NaN carries into it.
  const Reg placed = with(Function::shift_left, wide, 7);
  const Reg carried = with(Function::bit_and, with(Function::add, placed, 0x80), 0x4000);
  return k.apply(Function::multiply,
                 {as_half(k.apply(Function::bit_xor, {placed, carried})), k.constant(DType::f32, 256)});
}

}  // namespace

ExactReader::ExactReader(Builder& k, const Graph& graph, const Node& node, const Target& target)
    : k_(k),
      strips_(k, graph, node, target),
      format_(format_of(node)),
      codes_(graph.operand(node, 1)),
      lanes_(target.lanes()),
      groups_(graph.operand(node).shape().back().offset() / kGroupSize),
      has_whole_zeros_(strips_.has_least() && size_of(graph[node.operands.back()].type.dtype) == 1) {
  for (const NodeId part : std::span(node.operands).subspan(1)) parts_.push_back(&graph[part]);
}

void ExactReader::prefetch_step(const RunPlace& place, int step) const {
  for (const Node* part : parts_) {
    const int64_t strip_bytes = strip_bytes_of(*part);
    const int64_t run_bytes = ceil_div(strip_bytes, 2 * groups_).offset();
    const Reg start = k_.advance(k_.reinterpret(k_.buffer(part->axis()), DType::u8),
                                 place.strip * strip_bytes + (2 * place.group + place.run) * run_bytes);
    for (int64_t offset = 0; offset < run_bytes; offset += kLineBytes) {
      if (offset * kRunSteps / run_bytes == step) k_.prefetch(k_.advance(start, offset));
    }
  }
}

void ExactReader::prefetch_pair(const Size& strip, const Size& group, const Share& share) const {
  for (const Node* part : parts_) {
    const int64_t strip_bytes = strip_bytes_of(*part);
    const int64_t group_bytes = ceil_div(strip_bytes, groups_).offset();
    const Size length = ceil_div(group_bytes, share.count);
    const Reg start = k_.advance(k_.reinterpret(k_.buffer(part->axis()), DType::u8),
                                 strip * strip_bytes + group * group_bytes + share.number * length);
    const auto ask = [&](const Size& line) {
      for (const int64_t offset : {int64_t{0}, strip_bytes}) k_.prefetch(k_.advance(start, line * kLineBytes + offset));
    };
    const Size lines = group_bytes <= kLineBytes ? 1 : ceil_div(length, kLineBytes);
    if (!lines.constant()) k_.for_each(lines, ask);
    for (int64_t line = 0; line < lines.constant().value_or(0); ++line) ask(line);
  }
}

Reg ExactReader::float_address(const RunPlace& place, int step, const Size& column) const {
  const DType dtype = codes_.type.dtype;
  const Size depth = (place.strip * groups_ + place.group) * kGroupSize + place.run * kRunSteps + step;
  const Reg start = k_.reinterpret(k_.buffer(codes_.axis()), is_small(dtype) ? DType::i8 : dtype);
  return k_.advance(start, depth * kStripWidth + column);
}

Reg ExactReader::floats(const RunPlace& place, int step, int column) const {
  const DType dtype = codes_.type.dtype;
  const Reg stored = k_.load(float_address(place, step, column), lanes_);
  return is_small(dtype) ? widen_byte_float(k_, stored, dtype) : k_.convert(Function::cast, stored, DType::f32);
}

Reg ExactReader::levels(const RunPlace& place, int step, int column) const {
  const int bits = format_.bits;
  const int quad = step / 4;
  const int byte = step % 4;
  // The second run of a group is in later words if codes are bytes, and else in the upper halves of the same bytes.
  const Size word = bits == 8 ? place.run * 4 + quad : Size(quad % bits);
  const Size shift = (bits == 8 ? Size(0) : place.run * 4) + quad / bits * bits + byte / 2 * 16;
  const Size offset = ((place.strip * groups_ + place.group) * bits + word) * kStripWidth + column;
  Reg fields = k_.load(k_.advance(k_.reinterpret(k_.buffer(codes_.axis()), DType::i32), offset), lanes_);
  if (shift != 0)
    fields = k_.apply(Function::shift_right, {fields, k_.convert(Function::cast, k_.value(shift), DType::i32)});

  // A code needs no conversion: in the fraction of this power of two, its lowest bit counts 1.
  const int low = byte % 2 * 8;
  const auto power = static_cast<float>(1 << (23 - low));
  const Reg code = k_.apply(Function::bit_and, {fields, k_.constant(DType::i32, ((1 << bits) - 1) << low)});
  const Reg raised = k_.apply(Function::bit_or, {code, k_.constant(DType::i32, std::bit_cast<int32_t>(power))});

  Reg excess = k_.constant(DType::f32, power + static_cast<float>(format_.zero));
  const Reg zeros = strips_.has_least() ? strips_.least(place.strip, place.group, place.run, column) : Reg{};
  if (has_whole_zeros_) excess = k_.apply(Function::add, {excess, zeros});
  const Reg level = k_.apply(Function::subtract, {k_.convert(Function::bitcast, raised, DType::f32), excess});
  return zeros.valid() && !has_whole_zeros_ ? k_.apply(Function::subtract, {level, zeros}) : level;
}

Reg ExactReader::weights(const RunPlace& place, int step, int column) const {
  const Reg unscaled = codes_.type.dtype == DType::u8 ? levels(place, step, column) : floats(place, step, column);
  if (format_.scale_factors == 0) return unscaled;
  const Reg scaled =
      k_.apply(Function::multiply, {unscaled, strips_.scale(place.strip, place.group, place.run, column)});
  return k_.convert(Function::cast, k_.convert(Function::cast, scaled, format_.precision), DType::f32);
}

}  // namespace tenon::cpu

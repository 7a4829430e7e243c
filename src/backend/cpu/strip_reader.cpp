#include "backend/cpu/strip_reader.h"

#include "backend/cpu/byte_sums.h"

namespace tenon::cpu {

using namespace kernel;

namespace {

/// The words of a plane, or the blocks of a factor, in one row.
int64_t units_of(const Node& part) { return part.shape()[1].offset(); }

}  // namespace

int64_t strip_bytes_of(const Node& part) {
  return product(std::span(part.shape()).subspan(1)).offset() * size_of(part.type.dtype);
}

StripReader::StripReader(Builder& k, const Graph& graph, const Node& node, const Target& target)
    : k_(k),
      target_(target),
      format_(format_of(node)),
      groups_(graph.operand(node).shape().back().offset() / kGroupSize) {
  const size_t planes = format_.planes().size();
  for (size_t part = 0; part + 1 < node.operands.size(); ++part) {
    const Node& operand = graph.operand(node, part + 1);
    (part < planes ? planes_ : part < planes + format_.scale_factors ? scale_ : least_).push_back(&operand);
    if (part >= planes && units_of(operand) > groups_) runs_ = 2;
  }
}

int StripReader::zero() const { return format_.zero - code_bias(target_, format_.bits); }

Reg StripReader::codes(const Size& strip, const Size& group, int word, int column) const {
  const auto number = [&](int64_t value) { return k_.constant(Scalar::of_integer(DType::u32, value)); };
  Reg total;
  int low = 0;
  for (const Node* plane : planes_) {
    const int bits = static_cast<int>(units_of(*plane) / groups_);
    const Reg words = k_.reinterpret(k_.buffer(plane->axis()), DType::u32);
    const Size offset = ((strip * groups_ + group) * bits + word % bits) * kStripWidth + column;
    Reg field = k_.load(k_.advance(words, offset), target_.lanes());
    const int shift = word / bits * bits - low;
    if (shift != 0)
      field = k_.apply(shift > 0 ? Function::shift_right : Function::shift_left, {field, number(std::abs(shift))});
    if (bits < 8)
      field = k_.apply(Function::bit_and, {field, number(int64_t{0x01010101} * (((1 << bits) - 1) << low))});
    total = total.valid() ? k_.apply(Function::bit_or, {total, field}) : field;
    low += bits;
  }
  return biased(k_, target_, format_.bits, k_.convert(Function::bitcast, total, DType::i32));
}

Reg StripReader::product_of(const std::vector<const Node*>& factors, const Size& strip, const Size& group,
                            const Size& run, int column) const {
  Reg total;
  for (const Node* factor : factors) {
    const int64_t blocks = units_of(*factor);
    const Size block = blocks > groups_ ? group * 2 + run : floor_div(group, groups_ / blocks);
    const Reg address = k_.advance(k_.buffer(factor->axis()), (strip * blocks + block) * kStripWidth + column);
    const Reg value = k_.convert(Function::cast, k_.load(address, target_.lanes()), DType::f32);
    total = total.valid() ? k_.apply(Function::multiply, {total, value}) : value;
  }
  return total;
}

Reg StripReader::scale(const Size& strip, const Size& group, const Size& run, int column) const {
  return product_of(scale_, strip, group, run, column);
}

Reg StripReader::least(const Size& strip, const Size& group, const Size& run, int column) const {
  return product_of(least_, strip, group, run, column);
}

void StripReader::prefetch(const Size& strip, const Size& group, int piece, int pieces) const {
  for (const std::vector<const Node*>* parts : {&planes_, &scale_, &least_}) {
    for (const Node* part : *parts) {
      const int64_t strip_bytes = strip_bytes_of(*part);
      const int64_t group_bytes = strip_bytes / groups_;
      const Reg start =
          k_.advance(k_.reinterpret(k_.buffer(part->axis()), DType::u8), strip * strip_bytes + group * group_bytes);
      for (int64_t offset = 0; offset < group_bytes; offset += kLineBytes) {
        if (offset * pieces / group_bytes == piece) k_.prefetch(k_.advance(start, offset));
      }
    }
  }
}

}  // namespace tenon::cpu

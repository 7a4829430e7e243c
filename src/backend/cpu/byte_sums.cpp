#include "backend/cpu/byte_sums.h"

#include <utility>

namespace tenon::cpu {

using namespace kernel;

int code_bias(const Target& target, int bits) {
  return bits == 8 && (target.byte_dot == ByteDot::pairs || target.byte_dot == ByteDot::signed_quads) ? 128 : 0;
}

Reg biased(Builder& k, const Target& target, int bits, Reg codes) {
  if (code_bias(target, bits) == 0) return codes;
  return k.apply(Function::bit_xor, {codes, k.constant(Scalar::of_integer(DType::i32, 0x80808080))});
}

int ByteSums::most_steps() const {
  const int largest = bits_ == 8 ? 128 : (1 << bits_) - 1;
  return INT16_MAX / (2 * largest * 127);
}

void ByteSums::add_words(std::vector<ByteSums>& sums, int count, const std::function<void(const Size&)>& add_word) {
  const ByteSums& first = sums[0];
  Builder& k = *first.k_;
  if (first.target_->byte_dot != ByteDot::pairs) {
    for (int word = 0; word < count; ++word) add_word(word);
    return;
  }
  // The loop carries the sums in 16 bits if they cannot overflow in it, and else the totals.
  const bool carries_pairs = first.most_steps() >= count;
  const int steps = carries_pairs || first.most_steps() < 4 ? 2 : 4;
  const int lanes = k.type(first.total_).lanes;
  Regs initial;
  for (ByteSums& sum : sums) initial.push_back(carries_pairs ? k.constant(DType::i32, 0, lanes) : sum.total());
  const std::vector<ByteSums> outside = sums;
  const Regs results = k.fold(count / steps, initial, [&](const Size& turn, Regs carried) {
    for (size_t each = 0; each < sums.size(); ++each) {
      (carries_pairs ? sums[each].pairs_ : sums[each].total_) = carried[each];
      sums[each].steps_ = carries_pairs ? 1 : 0;
    }
    for (int step = 0; step < steps; ++step) add_word(turn * steps + step);
    for (size_t each = 0; each < sums.size(); ++each)
      carried[each] = carries_pairs ? sums[each].pairs_ : sums[each].total();
    return carried;
  });
  sums = outside;
  for (size_t each = 0; each < sums.size(); ++each) {
    (carries_pairs ? sums[each].pairs_ : sums[each].total_) = results[each];
    sums[each].steps_ = carries_pairs ? count : 0;
    sums[each].total();
  }
}

void ByteSums::add(Reg codes, Reg word) {
  Builder& k = *k_;
  if (target_->byte_dot == ByteDot::quads || target_->byte_dot == ByteDot::signed_quads) {
    total_ = k.dot(target_->byte_dot == ByteDot::quads ? Dot::quads : Dot::signed_quads, total_, codes, word);
  } else if (target_->byte_dot == ByteDot::pairs) {
    const Reg before = steps_ == 0 ? k.constant(DType::i32, 0) : pairs_;
    pairs_ = k.dot(bits_ == 8 ? Dot::signed_pairs : Dot::pairs, before, codes, word);
    if (++steps_ == most_steps()) total();
  } else {
    const auto number = [&](int value) { return k.constant(DType::i32, value); };
    for (int shift = 0; shift < 32; shift += 8) {
      const Reg code =
          k.apply(Function::bit_and, {k.apply(Function::shift_right, {codes, number(shift)}), number(255)});
      const Reg byte =
          k.apply(Function::shift_right, {k.apply(Function::shift_left, {word, number(24 - shift)}), number(24)});
      total_ = k.apply(Function::add, {total_, k.apply(Function::multiply, {code, byte})});
    }
  }
}

Reg ByteSums::total() {
  if (std::exchange(steps_, 0) > 0) total_ = k_->dot(Dot::halves, total_, pairs_, k_->constant(DType::i32, 0x10001));
  return total_;
}

}  // namespace tenon::cpu

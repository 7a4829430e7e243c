#include "backend/cpu/word_products.h"

namespace tenon::cpu {
namespace {

using namespace kernel;

Reg word(Builder& k, uint32_t bits) { return k.constant(Scalar{DType::i32, bits}); }

WordProduct by_dot(Builder& k, Dot kind) {
  return [&k, kind](Reg sums, Reg left, Reg right) {
    return k.dot(kind, sums, k.splat(left, k.type(right).lanes), right);
  };
}

WordProduct one_byte(Builder& k, int shift) {
  return [&k, shift](Reg sums, Reg left, Reg right) {
    const Reg first =
        k.apply(Function::bit_and, {k.apply(Function::shift_right, {left, word(k, shift)}), word(k, 255)});
    const Reg second =
        k.apply(Function::shift_right, {k.apply(Function::shift_left, {right, word(k, 24 - shift)}), word(k, 24)});
    return k.apply(Function::add, {sums, k.apply(Function::multiply, {first, second})});
  };
}

/// The instruction takes 128 off each left byte, so the sums start at 128 times those of the columns.
WordProducts by_signed_quads(Builder& k) {
  constexpr uint32_t kSigns = 0x80808080;
  const WordProduct multiply = [&k](Reg sums, Reg left, Reg right) {
    return k.dot(Dot::signed_quads, sums, right,
                 k.apply(Function::bit_xor, {k.splat(left, k.type(right).lanes), word(k, kSigns)}));
  };
  const WordProduct start = [&k](Reg sums, Reg, Reg right) {
    return k.apply(Function::subtract, {sums, k.dot(Dot::signed_quads, word(k, 0), right, word(k, kSigns))});
  };
  return {{multiply}, start};
}

WordProducts of_bytes(Builder& k, const Target& target) {
  switch (target.byte_dot) {
    case ByteDot::quads: return {{by_dot(k, Dot::quads)}};
    case ByteDot::signed_quads: return by_signed_quads(k);
    // The instruction for pairs of bytes would saturate.
    case ByteDot::pairs: return {{by_dot(k, Dot::even_bytes), by_dot(k, Dot::odd_bytes)}};
    default: return {{one_byte(k, 0), one_byte(k, 8), one_byte(k, 16), one_byte(k, 24)}};
  }
}

/// The bf16 that `function` of a word and `bits` leaves in its upper half is an f32 as it stands.
WordProduct one_bf16(Builder& k, Function function, uint32_t bits) {
  return [&k, function, bits](Reg sums, Reg left, Reg right) {
    const auto part = [&](Reg words) {
      return k.convert(Function::bitcast, k.apply(function, {k.splat(words, k.type(right).lanes), word(k, bits)}),
                       DType::f32);
    };
    return k.apply(Function::fma, {part(left), part(right), sums});
  };
}

WordProducts of_bf16(Builder& k, const Target& target) {
  if (!target.has_bf16_dot)
    return {{one_bf16(k, Function::shift_left, 16), one_bf16(k, Function::bit_and, 0xffff0000)}};
  return {{[&k](Reg sums, Reg left, Reg right) {
    const Reg bits = by_dot(k, Dot::bf16_pairs)(k.convert(Function::bitcast, sums, DType::i32), left, right);
    return k.convert(Function::bitcast, bits, DType::f32);
  }}};
}

}  // namespace

WordProducts word_products(Builder& k, const Target& target, DType element) {
  if (element == DType::u8) return of_bytes(k, target);
  if (element == DType::bf16) return of_bf16(k, target);
  return {{[&k](Reg sums, Reg left, Reg right) { return k.apply(Function::fma, {left, right, sums}); }}};
}

WordProducts small_byte_products(Builder& k) {
  return {{[&k](Reg sums, Reg left, Reg right) {
    const int lanes = k.type(right).lanes;
    const Reg pairs = by_dot(k, Dot::pairs)(k.splat(word(k, 0), lanes), left, right);
    return k.dot(Dot::halves, sums, pairs, k.splat(word(k, 0x00010001), lanes));
  }}};
}

}  // namespace tenon::cpu

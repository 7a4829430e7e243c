#include "lang/stored_weights.h"

#include "ops/arithmetic.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/quantized.h"
#include "support/error.h"

namespace tenon::lang {
namespace {

/// The fields of the blocks in u8[rows, blocks, bytes]. Each has those first two axes.
class BlockFields {
 public:
  explicit BlockFields(Value blocks) : blocks_(blocks) {}

  Value bytes(int64_t start, int64_t count) const { return slice(blocks_, -1, {start, count}); }

  Value half(int64_t start) const {
    return bitcast(cast(bytes(start, 1), DType::u16) | (cast(bytes(start + 1, 1), DType::u16) << 8), DType::f16);
  }

  /// How bytes hold numbers of `bits` bits: each `run` bytes give the lowest of each byte, then the next, and so on.
  struct Planes {
    int bits;
    int64_t run;
  };
  Value numbers(int64_t start, int64_t count, const Planes& planes) const {
    const Value runs = reshape(bytes(start, count), {rows(), blocks_.size(1), count / planes.run, 1, planes.run});
    const Value shifts = cast(iota(*runs.graph, {8 / planes.bits, 1}, 0), DType::u8) * planes.bits;
    return merge_axes((runs >> shifts) & ((1 << planes.bits) - 1), 2, 5);
  }

  /// Eight numbers of 6 bits. Four bytes at `first` have the first four, and the top 2 bits of the others, whose
  /// other bits are the lower or the upper halves of four bytes at `rest`.
  Value six_bits(int64_t first, int64_t rest, int shift) const {
    const Value head = bytes(first, 4);
    return concat({head & 63, ((bytes(rest, 4) >> shift) & 15) | ((head >> 6) << 4)}, -1);
  }

 private:
  const Size& rows() const { return blocks_.size(0); }

  Value blocks_;
};

Quantized parts_of(BlockType type, const BlockFields& block) {
  const auto nibbles = [&](int64_t start) { return block.numbers(start, 16, {4, 16}); };
  const auto fifth_bits = [&](int64_t start) { return block.numbers(start, 4, {1, 1}) << 4; };
  const auto with_six_bit_scales = [&](Value codes, int bits) -> Quantized {
    return {codes, bits, 0, {block.half(0), block.six_bits(4, 12, 0)}, {block.half(2), block.six_bits(8, 12, 4)}};
  };
  switch (type) {
    case BlockType::q8_0: return {block.bytes(2, 32) ^ 128, 8, 128, {block.half(0)}};
    case BlockType::q4_0: return {nibbles(2), 4, 8, {block.half(0)}};
    case BlockType::q4_1: return {nibbles(4), 4, 0, {block.half(0)}, {-block.half(2)}};
    case BlockType::q5_0: return {nibbles(6) | fifth_bits(2), 5, 16, {block.half(0)}};
    case BlockType::q5_1: return {nibbles(8) | fifth_bits(4), 5, 0, {block.half(0)}, {-block.half(2)}};
    case BlockType::q2_k: {
      const Value scales = block.bytes(0, 16);
      return {block.numbers(16, 64, {2, 32}), 2, 0, {block.half(80), scales & 15}, {block.half(82), scales >> 4}};
    }
    case BlockType::q3_k: {
      const Value codes = block.numbers(32, 64, {2, 32}) | (block.numbers(0, 32, {1, 32}) << 2);
      const Value scales = block.numbers(96, 8, {4, 8}) | (block.numbers(104, 4, {2, 4}) << 4);
      return {codes, 3, 4, {block.half(108), bitcast(scales - 32, DType::i8)}};
    }
    case BlockType::q4_k: return with_six_bit_scales(block.numbers(16, 128, {4, 32}), 4);
    case BlockType::q5_k:
      return with_six_bit_scales(block.numbers(48, 128, {4, 32}) | (block.numbers(16, 32, {1, 32}) << 4), 5);
    case BlockType::q6_k: {
      const Value codes = block.numbers(0, 128, {4, 64}) | (block.numbers(128, 64, {2, 32}) << 4);
      return {codes, 6, 32, {block.half(208), bitcast(block.bytes(192, 16), DType::i8)}};
    }
    case BlockType::tq2_0: return {block.numbers(0, 64, {2, 32}), 2, 1, {block.half(64)}};
  }
  unreachable("every block type has a formula");
}

Value dequantize_blocks(BlockType type, Value blocks) {
  Quantized matrix = parts_of(type, BlockFields(blocks));
  matrix.codes = merge_axes(matrix.codes, 1, 3);
  for (Value& factor : matrix.scale) factor = merge_axes(factor, 1, 3);
  for (Value& factor : matrix.least) factor = merge_axes(factor, 1, 3);
  return dequantize(matrix);
}

}  // namespace

Value stored_value(Graph& graph, const StoredTensor& stored, DType dtype) {
  const Tensor& data = stored.data;
  if (stored.blocks) {
    return cast(reshape(dequantize_blocks(*stored.blocks, constant(graph, data)), shape_of(stored.extents)), dtype);
  }
  const bool stays = data.dtype() == dtype || (is_half(data.dtype()) && stored.extents.size() == 2);
  return cast(constant(graph, stays ? data : compute(Function::cast, dtype, std::span(&data, 1))), dtype);
}

}  // namespace tenon::lang

// ONNX Runtime's operators on weights that are quantised in blocks, with several elements packed into a byte.
#include <array>

#include "onnx/operators.h"
#include "onnx/operators/microsoft.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/quantized.h"
#include "ops/small_types.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

/// The `accuracy_level` that lets the first input be rounded to 8 bits.
constexpr int64_t kInt8Accuracy = 4;

int packed_bits(Call& call) {
  const int64_t bits = call.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) fail("its bits must be 2, 4 or 8, but is {}", bits);
  return static_cast<int>(bits);
}

/// The first `count` elements in each row of `bytes`, lowest bits first.
Value unpacked(Value bytes, int bits, const Size& count) {
  if (bytes.dtype() != DType::u8) fail("packed elements must be u8, but are {}", to_string(bytes.type()));
  const Value all = unpack_bits(bytes, bits);
  bytes.graph->require({count, Relation::at_most, all.size(-1), "a row needs {0} packed elements, but has {1}"});
  return slice(all, -1, {0, count});
}

/// The weights of MatMulNBits as floats, with a row for each output feature.
Value block_weights(Call& call) {
  const Size depth = positive_integer(call, "K");
  const Size columns = positive_integer(call, "N");
  const int64_t block = positive_integer(call, "block_size");
  const int bits = packed_bits(call);
  const Size blocks = ceil_div(depth, block);
  const auto packed = [&](size_t position, const Size& stored, const Size& count) {
    return unpacked(reshape(call.input(position), {columns, ceil_div(stored * bits, 8)}), bits, count);
  };
  const auto floats = [&](size_t position) { return reshape(call.floats(position), {columns, blocks}); };
  Quantized matrix{packed(1, blocks * block, depth), bits, call.has(3) ? 0 : 1 << (bits - 1), {floats(2)}};
  if (call.has(3)) matrix.zeros = is_float(call.input(3).dtype()) ? floats(3) : packed(3, blocks, blocks);
  // The other levels permit floats of 16 bits, which would be no faster.
  matrix.is_exact = call.integer("accuracy_level", 0) != kInt8Accuracy;
  if (!call.has(4)) return dequantize(matrix, block);

  const Value given = input_of_rank(call, 4, 1);
  call.graph().require({depth, Relation::at_most, given.size(0), "there are {0} features, but {1} group indices"});
  const Value groups = slice(given, 0, {0, depth});
  const auto scattered = [&](Value factor) { return take(cast(factor, DType::f32), groups, 1); };
  const Value levels = cast(matrix.codes, DType::f32);
  return (matrix.zeros ? levels - scattered(*matrix.zeros) : levels - matrix.zero) * scattered(matrix.scale[0]);
}

Value block_matmul(Call& call) {
  require_default(call, "weight_prepacked", 0);
  const Value x = widen(call.floats());
  return cast(plus_input(call, matmul(x, transpose(cast(block_weights(call), x.dtype()))), 5), call.input().dtype());
}

/// The numbers that the codes of bitsandbytes' two types of 4 bits stand for: FP4, then NF4.
constexpr std::array<float, 32> kCodebooks = {
    0,          1.0F / 192,  2.0F / 3,     1,           1.0F / 3,     0.5F,         1.0F / 6,      0.25F,
    -0.0F,      -1.0F / 192, -2.0F / 3,    -1,          -1.0F / 3,    -0.5F,        -1.0F / 6,     -0.25F,
    -1,         -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
    0.0795803F, 0.1609302F,  0.2461123F,   0.33791524F, 0.44070983F,  0.562617F,    0.72295684F,   1};

/// The weights of MatMulBnb4 are one run of codes, high bits first, in blocks that may cross rows.
Value codebook_matmul(Call& call) {
  call.ignore({"training_mode"});
  Graph& graph = call.graph();
  const Shape shape = {positive_integer(call, "N"), positive_integer(call, "K")};
  const int64_t kind = call.integer("quant_type");
  if (kind != 0 && kind != 1) fail("its quant_type must be 0 or 1, but is {}", kind);
  const Value bytes = reshape(call.input(1), {ceil_div(product(shape), 2)});
  const Value pairs = unpacked(unsqueeze(bytes, 1), 4, 2);
  const Value codes = slice(merge_axes(flip(pairs, 1), 0, 2), 0, {0, product(shape)});
  const Value codebook = constant(graph, Tensor::borrow(DType::f32, {16}, &kCodebooks[16 * kind]));
  const Value blocks = iota(graph, codes.shape(), 0) / size_value(graph, positive_integer(call, "block_size"));
  const Value x = widen(call.floats());
  const Value scales = cast(take(input_of_rank(call, 2, 1), blocks, 0), x.dtype());
  const Value weights = reshape(cast(take(codebook, cast(codes, DType::i32), 0), x.dtype()) * scales, shape);
  return cast(matmul(x, call.flag("transB", true) ? transpose(weights) : weights), call.input().dtype());
}

/// Only the slices that are taken are unpacked and dequantised.
Value block_gather(Call& call) {
  const Value data = call.input(0);
  const Value scales = input_of_rank(call, 2, data.rank());
  const int gathered = resolve_axis(call.integer("gather_axis", 0), data.rank());
  const int blocked = resolve_axis(call.integer("quantize_axis", 1), data.rank());
  const int bits = packed_bits(call);
  const bool is_packed = data.dtype() == DType::u8 && bits < 8;
  if (is_packed && gathered == data.rank() - 1) fail("it cannot gather along the axis that is packed");
  const int64_t asked = call.integer("block_size", 128);
  if (asked < 0) fail("its block_size cannot be {}", asked);
  const Size block = asked == 0 ? data.size(blocked) : asked;

  const Value given = cast(call.input(1), DType::i64);
  const Value extent = size_value(call.graph(), data.size(gathered));
  const Value inside = (given >= -extent) & (given < extent);
  const Value indices = where(inside, where(given < 0, given + extent, given), 0);
  const auto slices = [&](Value table, Value positions, const Size& last) {
    const Value taken = take(table, table.size(gathered) == 1 ? fill_like(positions, 0) : positions, gathered);
    return is_packed && table.dtype() == DType::u8 ? unpacked(taken, bits, last) : taken;
  };
  const Value levels = slices(data, indices, data.size(-1) * (8 / bits));
  const auto for_each_level = [&](Value table) {
    const Value block_size = size_value(call.graph(), block);
    if (blocked == gathered) return broadcast_to(slices(table, indices / block_size, scales.size(-1)), levels.shape());
    const int axis = blocked < gathered ? blocked : blocked + indices.rank() - 1;
    const Value blocks = iota(call.graph(), {levels.size(axis)}, 0) / block_size;
    return broadcast_to(take(slices(table, indices, scales.size(-1)), blocks, axis), levels.shape());
  };
  const DType wide = widen(scales).dtype();
  Value steps = cast(levels, wide);
  if (call.has(3)) {
    steps = steps - cast(for_each_level(input_of_rank(call, 3, data.rank())), wide);
  } else if (data.dtype() == DType::u8) {
    steps = steps - (1 << (bits - 1));
  }
  Shape spread = inside.shape();
  spread.insert(spread.end(), data.rank() - 1 - gathered, 1);
  return cast(where(reshape(inside, spread), steps * widen(for_each_level(scales)), 0), scales.dtype());
}

constexpr Operator kOperators[] = {
    {"com.microsoft.GatherBlockQuantized", block_gather},
    {"com.microsoft.MatMulBnb4", codebook_matmul},
    {"com.microsoft.MatMulNBits", block_matmul},
};

}  // namespace

std::span<const Operator> microsoft_weight_operators() { return kOperators; }

}  // namespace tenon::onnx

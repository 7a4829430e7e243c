// Quantising to the storage types, and back.

#include <vector>

#include "lang/builtins/operands.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/schemes.h"
#include "support/error.h"

namespace tenon::lang {
namespace {

const Scheme& scheme_of(const Call& call, const Argument& argument) {
  const Element* element = argument.value.get<Element>();
  const Scheme* scheme =
      element == nullptr ? nullptr : scheme_named(element->dtype == DType::i8 ? "int8" : element->storage);
  if (scheme == nullptr) throw call.mismatch(argument, "one of i8, int4, int2, ternary and fp8");
  return *scheme;
}

/// The size of the last axis.
int64_t row_length(const Call& call, Value x) {
  if (x.rank() == 0 || x.size(-1).constant().value_or(0) == 0)
    fail("{} needs a last axis whose size is known at compile time and is not 0, but got {}", call.name(),
         to_string(x.type()));
  return x.size(-1).offset();
}

Value as_rows(Value x) { return reshape(x, {product(std::span(x.shape()).first(x.rank() - 1)), x.size(-1)}); }

Object to_levels(const Call& call) {
  const Value x = cast(call.floats("x"), DType::f32);
  const Scheme& scheme = scheme_of(call, call.given({"dtype"})[0]);
  const int64_t length = row_length(call, x);
  const int64_t block = call.integer("block", length % kGroupSize == 0 ? block_length(scheme, length) : length);
  if (block < 1 || length % block != 0) throw call.mismatch("block", fmt::format("a divisor of {}", length));
  const auto [levels, scales] = quantize(as_rows(x), scheme, block);
  Shape blocks = x.shape();
  blocks.back() = length / block;
  return List({cast(reshape(levels, x.shape()), scheme.is_float ? DType::f32 : DType::i8),
               widen(reshape(scales, blocks)), call["dtype"]});
}

Object from_levels(const Call& call) {
  const std::vector<Argument> parts = call.items("parts");
  if (parts.size() != 3) fail("dequantize takes levels, their scales and a storage type, as quantize gives them");
  for (const Argument& part : {parts[0], parts[1]}) {
    if (!part.value.is<Value>() || is_complex(part.value.get<Value>()->dtype()))
      throw call.mismatch(part, "a tensor of real numbers");
  }
  const Value levels = *parts[0].value.get<Value>();
  Value scales = *parts[1].value.get<Value>();
  const Scheme& scheme = scheme_of(call, parts[2]);
  const int64_t length = row_length(call, levels);
  if (scales.rank() != levels.rank() || length % row_length(call, scales) != 0)
    fail("{} has no scale for each of equal blocks of {}", to_string(scales.type()), to_string(levels.type()));
  for (int axis = 0; axis + 1 < levels.rank(); ++axis)
    scales = call.builder.fit(scales, axis, levels.size(axis), "the scales have {0} rows where the levels have {1}");
  if (scales.node().is(Function::cast) && scales.dtype() == DType::f32 && is_half(scales.operand().dtype()))
    scales = scales.operand();
  const Quantized matrix = as_codes({as_rows(cast(levels, DType::f32)), as_rows(scales)}, scheme);
  const int64_t block = length / scales.size(-1).offset();
  const bool has_whole_runs = block == length || block % (kGroupSize / 2) == 0;
  return reshape(has_whole_runs ? dequantize(matrix, block) : dequantize(matrix), levels.shape());
}

}  // namespace

std::vector<Builtin> storage_builtins() {
  return {
      {"quantize", "x dtype block?", to_levels},
      {"dequantize", "parts...", from_levels},
  };
}

}  // namespace tenon::lang

// Products, convolutions and pools.
#include "ops/linear.h"

#include <algorithm>

#include "lang/builtins/operands.h"
#include "ops/einsum.h"
#include "ops/elementwise.h"
#include "ops/layers.h"
#include "ops/movement.h"
#include "ops/pooling.h"
#include "support/error.h"

namespace tenon::lang {
namespace {

Value product_of(const Call& call, Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0)
    fail("{} needs at least one axis on each side; '*' multiplies by a scalar", call.name());
  const int inner = b.rank() == 1 ? -1 : -2;
  if (a.size(-1) != b.size(inner)) {
    const std::string message = call.name() + " needs equal inner sizes, but {0} is not {1}";
    call.builder.agree(a.size(-1), b.size(inner), message);
    const Size size = plainer(a.size(-1), b.size(inner));
    a = call.builder.fit(a, -1, size, message);
    b = call.builder.fit(b, inner, size, message);
  }
  Value operands[] = {a, b};
  align_shapes(call, operands, 2);
  return matmul(operands[0], operands[1]);
}

Object matrix_product(const Call& call) {
  common_dtype(call, call.given({"a", "b"}), Promotion::none);
  const Value a = call.tensor("a");
  return product_of(call, a, call.tensor("b"));
}

Object linear(const Call& call) {
  const Value x = call.tensor("x");
  const Value weight = tensor_like(call, "weight", x);
  if (weight.rank() != 2) throw call.mismatch("weight", "a matrix");
  const Value y = product_of(call, x, transpose(weight));
  return call.has("bias") ? y + align_to(call, tensor_like(call, "bias", x), y.shape(), "the bias") : y;
}

Object sum_of_products(const Call& call) {
  const std::string_view equation = call.text("equation");
  const std::vector<Argument> operands = call.items("operands");
  common_dtype(call, operands, Promotion::none);
  return einsum(equation, call.tensors("operands"));
}

/// An int for each of `count` axes, from one for all or a list.
std::vector<int64_t> per_axis(const Call& call, std::string_view slot, int count, std::vector<int64_t> fallback,
                              int64_t least) {
  std::vector<int64_t> values = call.has(slot) ? call.integers(slot) : std::move(fallback);
  if (values.size() == 1) values.resize(count, values[0]);
  if (values.size() != count || std::ranges::min(values) < least) {
    throw call.mismatch(slot, fmt::format("an int of at least {}, or {} of them", least, count));
  }
  return values;
}

/// The input as [n, c, space...], which it may be without the n.
Value batched(const Call& call, int space) {
  const Value x = call.tensor("x");
  if (x.rank() != space + 1 && x.rank() != space + 2) {
    throw call.mismatch("x", space == 1 ? "[batch, channels, length]" : "[batch, channels, height, width]");
  }
  return x.rank() == space + 1 ? unsqueeze(x, 0) : x;
}

Value unbatched(const Call& call, Value y) { return call.tensor("x").rank() < y.rank() ? squeeze(y, 0) : y; }

template <int kSpace>
Object convolve(const Call& call) {
  const Value x = batched(call, kSpace);
  const Value weight = tensor_like(call, "weight", x);
  if (weight.rank() != x.rank()) throw call.mismatch("weight", counted_axes(x.rank()));
  Convolution sliding{per_axis(call, "stride", kSpace, {1}, 1), per_axis(call, "dilation", kSpace, {1}, 1)};
  sliding.groups = call.integer("groups", 1);
  if (call["padding"].is<std::string_view>()) {
    const bool keeps_size = call.choice("padding", {"valid", "same"}) == "same";
    if (keeps_size && std::ranges::max(sliding.strides) > 1) fail("padding = \"same\" needs a stride of 1");
    for (int axis = 0; axis < kSpace; ++axis) {
      const Size total = keeps_size ? (weight.size(2 + axis) - 1) * sliding.dilations[axis] : 0;
      sliding.before.push_back(floor_div(total, 2));
      sliding.after.push_back(ceil_div(total, 2));
    }
  } else {
    sliding.before = sliding.after = shape_of(per_axis(call, "padding", kSpace, {0}, 0));
  }
  const Value y = conv(widen(x), widen(weight), sliding);
  const Value shifted = call.has("bias") ? y + per_channel(widen(tensor_like(call, "bias", x)), y) : y;
  return unbatched(call, cast(shifted, x.dtype()));
}

Object pool(const Call& call) {
  constexpr int kSpace = 2;
  const Value x = batched(call, kSpace);
  const std::vector<int64_t> taps = per_axis(call, "kernel_size", kSpace, {2}, 1);
  const std::vector<int64_t> padding = per_axis(call, "padding", kSpace, {0}, 0);
  if (padding[0] > taps[0] / 2 || padding[1] > taps[1] / 2) throw call.mismatch("padding", "at most half the window");
  const Pooling pooling{shape_of(taps),
                        {per_axis(call, "stride", kSpace, taps, 1), {1, 1}, shape_of(padding), shape_of(padding)},
                        call.flag("ceil_mode")};
  if (call.name().starts_with("max")) return unbatched(call, max_pool(x, pooling));
  return unbatched(
      call, average_pool(x, pooling, call.flag("count_include_pad", true) ? Padding::counted : Padding::excluded));
}

}  // namespace

std::vector<Builtin> linear_builtins() {
  constexpr std::string_view kConvolution = "x weight bias? stride? padding? dilation? groups?";
  constexpr std::string_view kMaxPool = "x kernel_size? stride? padding? ceil_mode?";
  constexpr std::string_view kAveragePool = "x kernel_size? stride? padding? ceil_mode? count_include_pad?";
  return {
      {"matmul", "a b", matrix_product},
      {"linear", "x weight bias?", linear},
      {"einsum", "equation operands...", sum_of_products},
      {"conv1d", kConvolution, convolve<1>},
      {"conv2d", kConvolution, convolve<2>},
      {"max_pool", kMaxPool, pool},
      {"max_pool2d", kMaxPool, pool},
      {"avg_pool", kAveragePool, pool},
      {"avg_pool2d", kAveragePool, pool},
  };
}

}  // namespace tenon::lang

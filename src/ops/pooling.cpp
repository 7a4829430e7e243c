#include "ops/pooling.h"

#include <algorithm>

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "support/error.h"

namespace tenon {
namespace {

/// How far the last window along an axis of `size` reaches past the padding.
Size overhang(const Size& size, const Pooling& pooling, int space) {
  if (!pooling.ceil_mode) return 0;
  const Convolution& sliding = pooling.sliding;
  const int64_t stride = sliding.strides[space];
  const Size padded = sliding.before[space] + size + sliding.after[space];
  const Size span = (pooling.taps[space] - 1) * sliding.dilations[space] + 1;
  const Size count = min(ceil_div(padded - span, stride) + 1, ceil_div(sliding.before[space] + size, stride));
  return max((count - 1) * stride + span - padded, 0);
}

/// The windows of `x` as [n, c, positions, taps, positions, taps...], with `padding` around it and `beyond` past that.
Value windows(Value x, const Pooling& pooling, Scalar padding, Scalar beyond) {
  const auto& [strides, dilations, before, after, groups] = pooling.sliding;
  for (const size_t count : {pooling.taps.size(), strides.size(), dilations.size(), before.size(), after.size()}) {
    if (count + 2 != x.rank()) fail("cannot pool {} with a window of {} axes", to_string(x.type()), count);
  }
  if (std::ranges::any_of(strides, [](int64_t stride) { return stride < 1; })) fail("a stride must be at least 1");
  Shape leading(2, 0);
  Shape trailing(2, 0);
  Shape extra(2, 0);
  for (int space = 0; space < std::ssize(strides); ++space) {
    leading.push_back(before[space]);
    trailing.push_back(after[space]);
    extra.push_back(overhang(x.size(2 + space), pooling, space));
  }
  // The overhang comes last, as a corner that overhangs along one axis is not padding along another.
  x = pad(pad(x, leading, trailing, padding), Shape(x.rank(), 0), extra, beyond);
  for (int space = 0; space < std::ssize(strides); ++space) {
    x = window(x, 2 + 2 * space, {pooling.taps[space], strides[space], dilations[space]});
  }
  return x;
}

Value windows(Value x, const Pooling& pooling, Function combine) {
  const Scalar identity = identity_of(combine, x.dtype());
  return windows(x, pooling, identity, identity);
}

Along taps_of(const Pooling& pooling, bool keep = false) {
  Along along{{}, keep};
  for (int64_t space = 0; space < std::ssize(pooling.taps); ++space) along.axes.push_back(3 + 2 * space);
  return along;
}

}  // namespace

Value max_pool(Value x, const Pooling& pooling) {
  return reduce(Function::max, windows(x, pooling, Function::max), taps_of(pooling));
}

Value max_pool_offsets(Value x, const Pooling& pooling) {
  const Value values = windows(x, pooling, Function::max);
  const Value offsets = windows(reshape(iota(*x.graph, {product(x.shape())}, 0), x.shape()), pooling, Function::min);
  const Value found = is_equal(values, reduce(Function::max, values, taps_of(pooling, true))) | is_nan(values);
  return reduce(Function::min, where(found, offsets, fill(*x.graph, Scalar::highest(DType::i64))), taps_of(pooling));
}

Value sum_pool(Value x, const Pooling& pooling) { return sum(windows(x, pooling, Function::add), taps_of(pooling)); }

Value average_pool(Value x, const Pooling& pooling, Padding padding) {
  const Value total = sum_pool(widen(x), pooling);
  const Scalar zero = Scalar::of(total.dtype(), 0);
  const Scalar one = Scalar::of(total.dtype(), 1);
  const auto is_zero = [](const Size& size) { return size == 0; };
  const bool padded =
      !std::ranges::all_of(pooling.sliding.before, is_zero) || !std::ranges::all_of(pooling.sliding.after, is_zero);
  if (!pooling.ceil_mode && (!padded || padding == Padding::counted)) {
    return cast(total / cast(size_value(*x.graph, product(pooling.taps)), total.dtype()), x.dtype());
  }
  Shape image = x.shape();
  image[0] = image[1] = 1;
  const Value counted = windows(fill(*x.graph, one, image), pooling, padding == Padding::counted ? one : zero, zero);
  return cast(total / sum(counted, taps_of(pooling)), x.dtype());
}

}  // namespace tenon

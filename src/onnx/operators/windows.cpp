#include "onnx/operators/windows.h"

#include <algorithm>

#include "support/error.h"

namespace tenon::onnx {

int space_axes(Value x) {
  if (x.rank() < 3)
    fail("its input needs a batch, channels and at least one more axis, but is {}", to_string(x.type()));
  return x.rank() - 2;
}

Integers positive_integers(Call& call, std::string_view name, int count) {
  const Integers values = call.integers(name, Integers(count, 1));
  if (std::ssize(values) != count || std::ranges::min(values) < 1) {
    fail("its attribute '{}' must be {} positive integers, but is {}", name, count, to_string(shape_of(values)));
  }
  return values;
}

Convolution explicit_sliding(Call& call, int count) {
  Convolution sliding{positive_integers(call, "strides", count), positive_integers(call, "dilations", count)};
  const Integers pads = call.integers("pads", Integers(2 * count, 0));
  if (std::ssize(pads) != 2 * count || std::ranges::min(pads) < 0) {
    fail("its pads must be {} integers that are not negative, but are {}", 2 * count, to_string(shape_of(pads)));
  }
  sliding.before.assign(pads.begin(), pads.begin() + count);
  sliding.after.assign(pads.begin() + count, pads.end());
  return sliding;
}

std::string_view padding_mode(Call& call) {
  return call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

Convolution sliding_over(Call& call, Value x, const Shape& taps) {
  const int count = space_axes(x);
  Convolution sliding = explicit_sliding(call, count);
  const std::string_view mode = padding_mode(call);
  for (int axis = 0; axis < count && mode != "NOTSET"; ++axis) {
    const Size& size = x.size(2 + axis);
    const int64_t stride = sliding.strides[axis];
    const Size reach = (ceil_div(size, stride) - 1) * stride + (taps[axis] - 1) * sliding.dilations[axis] + 1;
    const Size total = mode == "VALID" ? 0 : max(reach - size, 0);
    sliding.before[axis] = mode == "SAME_LOWER" ? ceil_div(total, 2) : floor_div(total, 2);
    sliding.after[axis] = total - sliding.before[axis];
  }
  return sliding;
}

Shape taps_of(Call& call, Value x, Value weights) {
  if (weights.rank() != space_axes(x) + 2) {
    fail("cannot convolve {} with weights {}", to_string(x.type()), to_string(weights.type()));
  }
  const Shape taps(weights.shape().begin() + 2, weights.shape().end());
  if (!call.has("kernel_shape")) return taps;
  const Integers declared = positive_integers(call, "kernel_shape", space_axes(x));
  for (size_t axis = 0; axis < taps.size(); ++axis) {
    call.graph().require(
        {declared[axis], Relation::equal, taps[axis], "kernel_shape says {0}, but the weights have {1}"});
  }
  return taps;
}

Value convolve(Call& call, Value x, Value weights) {
  Convolution convolution = sliding_over(call, x, taps_of(call, x, weights));
  convolution.groups = call.integer("group", 1);
  return conv(x, weights, convolution);
}

}  // namespace tenon::onnx

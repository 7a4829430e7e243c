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

void read_pads(Call& call, int count, Convolution& sliding) {
  const Integers pads = call.integers("pads", Integers(2 * count, 0));
  if (std::ssize(pads) != 2 * count || std::ranges::min(pads) < 0) {
    fail("its pads must be {} integers that are not negative, but are {}", 2 * count, to_string(shape_of(pads)));
  }
  sliding.before.assign(pads.begin(), pads.begin() + count);
  sliding.after.assign(pads.begin() + count, pads.end());
}

Convolution sliding_over(Call& call, Value x, const Shape& taps) {
  const int count = space_axes(x);
  Convolution sliding{positive_integers(call, "strides", count), positive_integers(call, "dilations", count)};
  read_pads(call, count, sliding);
  const std::string_view mode = call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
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

}  // namespace tenon::onnx

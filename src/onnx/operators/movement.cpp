// Operators that rearrange a tensor's elements.
#include "ops/movement.h"

#include <algorithm>

#include "onnx/operators.h"
#include "onnx/operators/axes.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/known.h"
#include "ops/reduction.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

/// The size that gives `given` as many elements as `whole`. Equal sizes cancel first, which keeps the formula plain.
Size missing_size(Shape whole, const Shape& given) {
  Size divisor = 1;
  for (const Size& size : given) {
    if (const auto same = std::ranges::find(whole, size); same != whole.end() && size != 0) {
      whole.erase(same);
    } else {
      divisor = divisor * size;
    }
  }
  if (divisor == 0) fail("a size of -1 cannot be worked out beside a size of 0");
  return floor_div(product(whole), divisor);
}

/// The sizes that a shape asks for. Where data decides one, a 0 or a -1 is worked out in the run.
Shape asked_shape(Call& call, Value x, bool zero_copies) {
  const std::vector<std::optional<Size>> known = call.known_sizes(call.input(1), "shape");
  const auto is_plain = [](const std::optional<Size>& size) { return size && !depends_on_data(*size); };
  const auto is_bound = [](const std::optional<Size>& size) { return size && is_nonnegative(*size); };
  Shape shape;
  for (const std::optional<Size>& size : known) shape.push_back(size.value_or(0));
  if (std::ranges::all_of(known, [&](const auto& size) { return is_plain(size) || is_bound(size); })) return shape;

  Value asked = cast(reshape(call.input(1), {std::ssize(known)}), DType::i64);
  Shape copied = x.shape();
  copied.resize(known.size());
  if (zero_copies) asked = where(is_equal(asked, 0), sizes_value(call.graph(), copied), asked);
  const Value others = reduce(Function::multiply, where(asked < 0, 1, asked), {});
  asked = where(is_equal(asked, -1), size_value(call.graph(), product(x.shape())) / maximum(others, 1), asked);
  const Shape bound = bind_sizes(asked, "a size cannot be {0}");
  for (size_t axis = 0; axis < known.size(); ++axis) {
    if (!is_plain(known[axis]) && !is_bound(known[axis])) shape[axis] = bound[axis];
  }
  return shape;
}

Value reshape_to(Call& call) {
  const Value x = call.input();
  const bool zero_copies = !call.flag("allowzero");
  Shape shape = asked_shape(call, x, zero_copies);
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0 && zero_copies) shape[axis] = x.size(axis);
  }
  if (std::ranges::count(shape, Size(-1)) > 1) fail("only one size may be -1, but the shape is {}", to_string(shape));
  if (const auto free = std::ranges::find(shape, Size(-1)); free != shape.end()) {
    Shape given = shape;
    std::erase(given, Size(-1));
    *free = missing_size(x.shape(), given);
  }
  return reshape(x, std::move(shape));
}

Value flatten_to_matrix(Call& call) {
  const Value x = call.input();
  const int64_t given = call.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : resolve_axis(given, x.rank());
  const std::span<const Size> shape = x.shape();
  return reshape(x, {product(shape.first(axis)), product(shape.subspan(axis))});
}

Value squeeze_axes(Call& call) {
  Value x = call.input();
  Integers axes = call.moved_integers("axes", 13, 1).value_or(Integers());
  const bool every_one = axes.empty();
  axes = distinct_axes(std::move(axes), x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size size = x.size(axis);
    const Size other_than_one = min(max(size - 1, 1 - size), 1);
    if (every_one ? call.fixed(other_than_one, "sizes that are 1") == 0 : std::ranges::count(axes, axis) > 0) {
      x = with_size(x, axis, 1, "only an axis of size 1 can be removed, but this one has {0}");
      continue;
    }
    shape.push_back(size);
  }
  return reshape(x, std::move(shape));
}

Value unsqueeze_axes(Call& call) {
  const Value x = call.input();
  const std::optional<Integers> given = call.moved_integers("axes", 13, 1);
  if (!given) fail("it names no axes");
  Integers axes = distinct_axes(*given, x.rank() + std::ssize(*given));
  std::ranges::sort(axes);
  Shape shape = x.shape();
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshape(x, std::move(shape));
}

Value transpose_axes(Call& call) {
  Integers reversed = axes_between(0, call.input().rank());
  std::ranges::reverse(reversed);
  return permute(call.input(), call.integers("perm", reversed));
}

Value expand(Call& call) {
  const Value x = call.input();
  return broadcast_to(x, broadcast_shapes(call.graph(), x.shape(), call.counts(call.input(1), "shape")));
}

Value tile(Call& call) {
  Value x = call.input();
  const Shape repeats = call.counts(call.input(1), "repeats");
  if (repeats.size() != x.rank()) fail("it has {} repeats for {}", repeats.size(), to_string(x.type()));
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    Shape shape = x.shape();
    shape.insert(shape.begin() + axis, repeats[axis]);
    x = merge_axes(broadcast_to(unsqueeze(x, axis), shape), axis, axis + 2);
  }
  return x;
}

Value slice_axes(Call& call) {
  Value x = call.input();
  const bool old = call.opset() < 10;
  const Shape starts = old ? shape_of(call.integers("starts")) : call.sizes(call.input(1), "starts");
  const Shape ends = old ? shape_of(call.integers("ends")) : call.sizes(call.input(2), "ends");
  const Integers axes =
      distinct_axes(call.moved_integers("axes", 10, 3).value_or(axes_between(0, starts.size())), x.rank());
  const Integers steps = !old && call.has(4) ? call.constants(call.input(4), "steps") : Integers(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    fail("it has {} starts, {} ends, {} axes and {} steps", starts.size(), ends.size(), axes.size(), steps.size());
  }
  for (size_t index = 0; index < axes.size(); ++index) {
    x = slice(x, axes[index], slice_positions(x.size(axes[index]), starts[index], ends[index], steps[index]));
  }
  return x;
}

Results split_evenly_or_as_given(Call& call) {
  const Value x = call.input();
  const int64_t axis = call.integer("axis", 0);
  const int64_t count = call.output_count();
  if (count == 0 || call.integer("num_outputs", count) != count) fail("its num_outputs is not its number of outputs");
  Shape lengths = call.opset() < 13 ? shape_of(call.integers("split", Integers()))
                  : call.has(1)     ? call.counts(call.input(1), "lengths")
                                    : Shape();
  if (lengths.empty()) {
    lengths.assign(count, call.opset() < 18 ? floor_div(x.size(axis), count) : ceil_div(x.size(axis), count));
    if (call.opset() >= 18) lengths.back() = x.size(axis) - lengths[0] * (count - 1);
  }
  if (std::ssize(lengths) != count) fail("it has {} lengths for {} outputs", lengths.size(), count);
  const Sequence parts = split(x, axis, lengths);
  return {parts.begin(), parts.end()};
}

/// `x` continued before and after it along one axis with its own elements.
Value extend(Value x, int axis, const Size& before, const Size& after, std::string_view mode) {
  Graph& graph = *x.graph;
  const Size size = x.size(axis);
  if (before == 0 && after == 0) return x;
  graph.require({min(before + after, 1), Relation::at_most, size, "an empty axis has no elements to pad with"});
  const Value position = iota(graph, {before + size + after}, 0) - size_value(graph, before);
  if (mode == "edge") return take(x, minimum(maximum(position, 0), size_value(graph, size - 1)), axis);
  // A negative remainder is as good as its complement, since indices count from the end.
  if (mode == "wrap") return take(x, remainder(position, size_value(graph, max(size, 1))), axis);
  const Value period = size_value(graph, max(2 * size - 2, 1));
  const Value phase = remainder(abs(position), period);
  return take(x, minimum(phase, period - phase), axis);
}

Value pad_with(Call& call, Value x, const Shape& before, const Shape& after, Value value) {
  if (value.dtype() != x.dtype()) fail("cannot pad {} with {}", to_string(x.type()), to_string(value.type()));
  if (const std::optional<Scalar> known = call.scalar_if_known(value)) return pad(x, before, after, *known);
  const Value inside = fill(call.graph(), Scalar::of(DType::boolean, 1), x.shape());
  return where(pad(inside, before, after, Scalar::of(DType::boolean, 0)),
               pad(x, before, after, Scalar::of(x.dtype(), 0)), value);
}

Value pad_axes(Call& call) {
  Value x = call.input();
  const bool old = call.opset() < 11;
  const Shape amounts = old ? shape_of(call.integers("pads")) : call.sizes(call.input(1), "pads");
  const Value value = !old && call.has(2)
                          ? call.single(2)
                          : cast(fill(call.graph(), Scalar::of(x.dtype(), old ? call.real("value", 0) : 0)), x.dtype());
  const Integers axes =
      !old && call.has(3) ? distinct_axes(call.constants(call.input(3), "axes"), x.rank()) : axes_between(0, x.rank());
  if (amounts.size() != 2 * axes.size()) fail("it has {} pads for {} axes", amounts.size(), axes.size());
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  for (size_t index = 0; index < axes.size(); ++index) {
    before[axes[index]] = amounts[index];
    after[axes[index]] = amounts[axes.size() + index];
  }
  const std::string_view mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == "constant") return pad_with(call, x, before, after, value);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size kept = x.size(axis) + min(before[axis], 0) + min(after[axis], 0);
    call.graph().require({0, Relation::at_most, kept, "negative padding leaves a size of {1}"});
    x = slice(x, axis, {max(-before[axis], 0), kept});
    x = extend(x, axis, max(before[axis], 0), max(after[axis], 0), mode);
  }
  return x;
}

Value center_crop_pad(Call& call) {
  const Value x = call.input();
  const Shape target = call.counts(call.input(1), "shape");
  const Integers axes = distinct_axes(call.integers("axes", axes_between(0, x.rank())), x.rank());
  if (target.size() != axes.size()) fail("it has {} sizes for {} axes", target.size(), axes.size());
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  for (size_t index = 0; index < axes.size(); ++index) {
    const Size growth = target[index] - x.size(axes[index]);
    before[axes[index]] = floor_div(max(growth, 0), 2) - floor_div(max(-growth, 0), 2);
    after[axes[index]] = growth - before[axes[index]];
  }
  return pad(x, before, after, Scalar::of(x.dtype(), 0));
}

Size block_size(Call& call) {
  if (call.input().rank() != 4) fail("its input must have 4 axes, but is {}", to_string(call.input().type()));
  const int64_t block = call.integer("blocksize");
  if (block < 1) fail("its blocksize must be positive, but is {}", block);
  return block;
}

Value depth_to_space(Call& call) {
  const Value x = call.input();
  const Size block = block_size(call);
  const Size channels = floor_div(x.size(1), block * block);
  const Value blocks =
      call.choice("mode", {"DCR", "CRD"}) == "DCR"
          ? permute(reshape(x, {x.size(0), block, block, channels, x.size(2), x.size(3)}), {0, 3, 4, 1, 5, 2})
          : permute(reshape(x, {x.size(0), channels, block, block, x.size(2), x.size(3)}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {x.size(0), channels, x.size(2) * block, x.size(3) * block});
}

Value space_to_depth(Call& call) {
  const Value x = call.input();
  const Size block = block_size(call);
  const Size rows = floor_div(x.size(2), block);
  const Size columns = floor_div(x.size(3), block);
  const Value blocks = reshape(x, {x.size(0), x.size(1), rows, block, columns, block});
  return merge_axes(permute(blocks, {0, 3, 5, 1, 2, 4}), 1, 4);
}

Results identity(Call& call) { return {call.datum(0)}; }

constexpr Operator kOperators[] = {
    {"CenterCropPad", center_crop_pad},
    {"Concat", [](Call& call) { return concat(call.inputs(), call.integer("axis")); }},
    {"DepthToSpace", depth_to_space},
    {"Expand", expand},
    {"Flatten", flatten_to_matrix},
    {"Identity", identity},
    {"Pad", pad_axes},
    {"Reshape", reshape_to},
    {"Slice", slice_axes},
    {"SpaceToDepth", space_to_depth},
    {"Split", split_evenly_or_as_given},
    {"Squeeze", squeeze_axes},
    {"Tile", tile},
    {"Transpose", transpose_axes},
    {"Unsqueeze", unsqueeze_axes},
};

}  // namespace

std::span<const Operator> movement_operators() { return kOperators; }

}  // namespace tenon::onnx

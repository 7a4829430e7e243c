#include "ops/movement.h"

#include <algorithm>
#include <numeric>

#include "support/error.h"

namespace tenon {
namespace {

/// Beyond any real size, yet far enough from the limits of int64 to compute with.
constexpr int64_t kEndless = int64_t{1} << 56;

std::vector<int64_t> identity_order(int rank) {
  std::vector<int64_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

/// If `size` is `min(whole, limit)`, as a slice of a table gives, returns the limit.
std::optional<Size> limit_on(const Size& size, const Size& whole) {
  const Atom* atom = size.atom();
  if (atom == nullptr || atom->kind != Atom::Kind::min || whole == 1) return std::nullopt;
  if (atom->operands[0] == whole) return atom->operands[1];
  return atom->operands[1] == whole ? std::optional(atom->operands[0]) : std::nullopt;
}

/// `bound` counted from the start of an axis of `size`, and clamped.
Size clamp_bound(const Size& bound, const Size& size, const Size& low, const Size& high) {
  if (bound.constant() && bound.offset() >= kEndless) return high;
  if (bound.constant() && bound.offset() <= -kEndless) return min(low, high);
  const Size is_negative = min(max(-bound, 0), 1);
  return min(max(bound + size * is_negative, low), high);
}

}  // namespace

Value reshape(Value x, Shape shape) {
  if (shape == x.shape()) return x;
  for (const Size& size : shape) x.graph->require({0, Relation::at_most, size, "a size cannot be {1}"});
  const Size before = product(x.shape());
  const Size after = product(shape);
  if (before != after) {
    x.graph->require({before, Relation::equal, after,
                      "cannot reshape " + to_string(x.type()) + ", which has {0} elements, to " + to_string(shape) +
                          ", which has {1}"});
  }
  return emit({.op = Op::reshape, .type = {x.dtype(), std::move(shape)}}, {x});
}

Value unsqueeze(Value x, int64_t axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + resolve_axis(axis, x.rank() + 1), 1);
  return reshape(x, std::move(shape));
}

Value squeeze(Value x, int64_t axis) {
  x = with_size(x, axis, 1, "only an axis of size 1 can be removed, but this one has {0}");
  Shape shape = x.shape();
  shape.erase(shape.begin() + resolve_axis(axis, x.rank()));
  return reshape(x, std::move(shape));
}

Value merge_axes(Value x, int first, int end) {
  Shape shape = x.shape();
  const Size merged = product(std::span(shape).subspan(first, end - first));
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + end), merged);
  return reshape(x, std::move(shape));
}

Value permute(Value x, std::vector<int64_t> order) {
  const std::vector<int64_t> identity = identity_order(x.rank());
  for (int64_t& axis : order) axis = resolve_axis(axis, x.rank());
  if (order == identity) return x;
  if (!std::ranges::is_permutation(order, identity)) {
    fail("{} is not a permutation of the axes of {}", to_string(shape_of(order)), to_string(x.type()));
  }
  Shape shape;
  for (const int64_t axis : order) shape.push_back(x.size(axis));
  return emit({.op = Op::transpose, .type = {x.dtype(), std::move(shape)}, .integers = std::move(order)}, {x});
}

Value transpose(Value x) { return move_axis(x, -1, -2); }

Value move_axis(Value x, int64_t from, int64_t to) {
  std::vector<int64_t> order = identity_order(x.rank());
  const int moved = resolve_axis(from, x.rank());
  order.erase(order.begin() + moved);
  order.insert(order.begin() + resolve_axis(to, x.rank()), moved);
  return permute(x, std::move(order));
}

Shape broadcast_shapes(Graph& graph, const Shape& left, const Shape& right) {
  Shape result(std::max(left.size(), right.size()));
  for (size_t back = 1; back <= result.size(); ++back) {
    const Size first = back <= left.size() ? left[left.size() - back] : 1;
    const Size second = back <= right.size() ? right[right.size() - back] : 1;
    Size& size = result[result.size() - back];
    if (limit_on(first, second)) {
      size = second;
    } else {
      size = first == second || limit_on(second, first) ? first : broadcast_size(first, second);
    }
    for (const Size& side : {first, second}) {
      if (side == size || side == 1) continue;
      graph.require(
          {side, Relation::one_or_equal, size,
           "cannot broadcast " + to_string(left) + " with " + to_string(right) + ": {0} is neither 1 nor {1}"});
    }
  }
  return result;
}

Value broadcast_to(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const std::string refusal = "cannot broadcast " + to_string(x.type()) + " to " + to_string(shape);
  if (x.rank() > shape.size()) fail("{}, which has fewer axes", refusal);
  Shape lifted(shape.size() - x.rank(), 1);
  lifted.insert(lifted.end(), x.shape().begin(), x.shape().end());
  x = reshape(x, lifted);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    x.graph->require({0, Relation::at_most, shape[axis], "a size cannot be {1}"});
    if (lifted[axis] == shape[axis] || lifted[axis] == 1) continue;
    x.graph->require({lifted[axis], Relation::one_or_equal, shape[axis], refusal + ": {0} is neither 1 nor {1}"});
    // Where the size can be 1 only if the target is, it is the target, and kernels need not allow for repetition.
    const std::optional<Size> limit = limit_on(lifted[axis], shape[axis]);
    if (equal(lifted[axis], 1) == Truth::no || shape[axis] == 1 || (limit && at_most(2, *limit) == Truth::yes)) {
      x = slice(x, axis, {.count = shape[axis]});
    }
  }
  return x.shape() == shape ? x : emit({.op = Op::broadcast, .type = {x.dtype(), shape}}, {x});
}

Value with_size(Value x, int64_t axis, const Size& size, std::string_view message) {
  if (x.size(axis) == size) return x;
  x.graph->require({x.size(axis), Relation::equal, size, std::string(message)});
  return slice(x, axis, {.count = size});
}

Value slice(Value x, int64_t axis, const Stride& positions) {
  axis = resolve_axis(axis, x.rank());
  if (positions.start == 0 && positions.step == 1 && positions.count == x.size(axis)) return x;
  Node node{.op = Op::slice, .type = x.type(), .integers = Extents(x.rank(), 1), .sizes = Shape(x.rank(), 0)};
  node.type.shape[axis] = positions.count;
  node.sizes[axis] = positions.start;
  node.integers[axis] = positions.step;
  return emit(std::move(node), {x});
}

Stride slice_positions(const Size& size, const Size& start, const Size& end, int64_t step) {
  if (step == 0) fail("the step of a slice cannot be 0");
  // No axis is longer than this, so a longer step takes the same elements; it must not overflow as a stride.
  step = std::clamp<int64_t>(step, -(int64_t{1} << 36), int64_t{1} << 36);
  const Size high = step > 0 ? size : size - 1;
  const Size first = clamp_bound(start, size, 0, high);
  const Size last = clamp_bound(end, size, step > 0 ? 0 : -1, high);
  const Size count = ceil_div(max(step > 0 ? last - first : first - last, 0), std::abs(step));
  return {first, count, at_most(count, 1) == Truth::yes ? 1 : step};
}

Value flip(Value x, int64_t axis) { return slice(x, axis, {x.size(axis) - 1, x.size(axis), -1}); }

Value pad(Value x, const Shape& before, const Shape& after, Scalar value) {
  expect(before.size() == x.rank() && after.size() == x.rank(), "padding is given for each axis");
  expect(value.dtype == part_type(x.dtype()), "padding has the tensor's type");
  Node node{.op = Op::pad, .type = x.type(), .scalar = value};
  for (int axis = 0; axis < x.rank(); ++axis) {
    node.sizes.push_back(max(before[axis], 0));
    node.type.shape[axis] = node.sizes.back() + x.size(axis) + max(after[axis], 0);
  }
  Value result = node.type == x.type() ? x : emit(std::move(node), {x});
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size size = before[axis] + x.size(axis) + after[axis];
    x.graph->require({0, Relation::at_most, size, "negative padding leaves a size of {1}"});
    result = slice(result, axis, {max(-before[axis], 0), size});
  }
  return result;
}

Value window(Value x, int64_t axis, const Sliding& sliding) {
  axis = resolve_axis(axis, x.rank());
  if (sliding.stride < 1 || sliding.dilation < 1) {
    fail("stride and dilation must be at least 1, but are {} and {}", sliding.stride, sliding.dilation);
  }
  x.graph->require({1, Relation::at_most, sliding.taps, "a window needs at least one element, but has {1}"});
  const Size span = (sliding.taps - 1) * sliding.dilation + 1;
  x.graph->require(
      {span, Relation::at_most, x.size(axis), "the window spans {0} elements, but the padded input has only {1}"});
  Shape shape = x.shape();
  shape[axis] = floor_div(x.size(axis) - span, sliding.stride) + 1;
  shape.insert(shape.begin() + axis + 1, sliding.taps);
  return emit({.op = Op::window, .type = {x.dtype(), shape}, .integers = {axis, sliding.stride, sliding.dilation}},
              {x});
}

Value concat(std::vector<Value> parts, int64_t axis) {
  if (parts.empty()) fail("there is nothing to concatenate");
  Type type = parts[0].type();
  axis = resolve_axis(axis, type.rank());
  const auto refusal = [&](Value part) {
    return "cannot concatenate " + to_string(parts[0].type()) + " with " + to_string(part.type());
  };
  for (const Value& part : parts) {
    if (part.dtype() != type.dtype || part.rank() != type.rank()) throw Error(refusal(part));
    for (int other = 0; other < type.rank(); ++other) {
      if (part.size(other).constant() && !type.shape[other].constant()) type.shape[other] = part.size(other);
    }
  }
  type.shape[axis] = 0;
  for (Value& part : parts) {
    for (int other = 0; other < type.rank(); ++other) {
      if (other == axis || part.size(other) == type.shape[other]) continue;
      part = with_size(part, other, type.shape[other], refusal(part) + ": {0} is not {1}");
    }
    type.shape[axis] = type.shape[axis] + part.size(axis);
  }
  if (parts.size() == 1) return parts[0];
  return emit({.op = Op::concat, .type = std::move(type), .integers = {axis}}, parts);
}

}  // namespace tenon

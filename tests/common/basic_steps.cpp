// Random steps that work on elements or move them.
#include <numeric>

#include "common/compare.h"
#include "common/graph_maker.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/neural.h"

namespace tenon::test {
namespace {

using F = Function;
using Maybe = std::optional<Value>;

Maybe smooth_map(GraphMaker& maker, Value x) {
  if (!is_float(x.dtype())) return std::nullopt;
  switch (maker.random.below(12)) {
    case 0: return exp(minimum(x, 3));
    case 1: return log(abs(x) + 0.5);
    case 2: return sqrt(fma(x, x, 1));
    case 3: return pow(abs(x) + 1, tanh(maker.partner(x)));
    case 4: return gelu(x);
    case 5: return maker.random.pick({gelu_tanh, silu})(x);
    case 6: return x * 0.5 * (erf(x / 1.4142135) + 1);
    case 7: return relu(x);
    default: return map(maker.random.pick({F::tanh, F::sigmoid, F::erf, F::sin, F::cos, F::negate, F::abs}), {x});
  }
}

Maybe arithmetic(GraphMaker& maker, Value x) {
  if (x.dtype() == DType::boolean) return std::nullopt;
  Random& random = maker.random;
  std::vector<Value> operands = {x, maker.partner(x)};
  random.shuffle(operands);
  if (random.one_in(6)) return operands[0] / (is_float(x.dtype()) ? abs(operands[1]) + 0.75 : operands[1] | 1);
  return map(random.pick({F::add, F::add, F::subtract, F::multiply, F::multiply, F::max, F::min}), operands);
}

Maybe integer_map(GraphMaker& maker, Value x) {
  if (is_float(x.dtype())) return std::nullopt;
  const Function function = maker.random.pick(
      {F::bit_and, F::bit_or, F::bit_xor, F::bit_not, F::shift_left, F::shift_right, F::remainder, F::negate, F::abs});
  if (!accepts(function, x.dtype())) return std::nullopt;
  if (traits(function).arity == 1) return map(function, {x});
  const Value other = maker.partner(x);
  return map(function, {x, function == F::remainder ? other | 1 : other});
}

Maybe stepped_map(GraphMaker& maker, Value x) {
  if (!maker.is_exact(x)) return std::nullopt;
  if (is_float(x.dtype()) && maker.random.one_in(3)) {
    if (maker.random.one_in(5)) return remainder(x, 0.75);
    return map(maker.random.pick({F::floor, F::ceil, F::round, F::trunc}), {x});
  }
  const Value other = maker.partner(x);
  if (!maker.is_exact(other)) return std::nullopt;
  const Value holds = map(maker.random.pick({F::equal, F::not_equal, F::less, F::less_equal}), {x, other});
  return maker.random.one_in(3) ? holds : where(holds, maker.partner(x), x);
}

Maybe choose(GraphMaker& maker, Value x) {
  const Value condition = maker.fresh(DType::boolean, maker.narrowed(x.shape()));
  return where(condition, x, maker.partner(x));
}

Maybe convert(GraphMaker& maker, Value x) {
  const DType dtype = maker.random.one_in(2) ? DType::f32 : maker.random.pick(all_dtypes());
  if (!is_float(dtype) && !maker.is_exact(x)) return std::nullopt;
  if (is_integer(x.dtype()) && is_float(dtype)) return cast(remainder(x, 5), dtype);
  // Floats are left out, because the sign of a zero and the bits of a NaN are not pinned down.
  const bool as_bits = is_integer(x.dtype()) && is_integer(dtype) && size_of(dtype) == size_of(x.dtype());
  return as_bits ? bitcast(x, dtype) : cast(x, dtype);
}

Maybe add_position(GraphMaker& maker, Value x) {
  if (x.rank() == 0 || x.dtype() == DType::boolean) return std::nullopt;
  const int64_t axis = maker.random.below(x.rank());
  const Value number = maker.random.one_in(3) ? size_value(*x.graph, x.size(axis)) : iota(*x.graph, x.shape(), axis);
  return x + cast(number & 3, x.dtype());
}

Maybe regroup(GraphMaker& maker, Value x) {
  Random& random = maker.random;
  Shape shape = x.shape();
  if (x.rank() == 0 || random.one_in(6)) return unsqueeze(x, random.between(0, x.rank()));
  if (random.one_in(5)) {
    random.shuffle(shape);
    return reshape(x, shape);
  }
  const auto axis = static_cast<int>(random.below(x.rank()));
  const int64_t factor = random.pick({2, 2, 3, 4, 8});
  if (maker.most(mod(shape[axis], factor)) > 0) return merge_axes(x, axis, random.between(axis + 1, x.rank()));
  shape[axis] = floor_div(shape[axis], factor);
  shape.insert(shape.begin() + axis + random.below(2), factor);
  return reshape(x, shape);
}

Maybe reorder(GraphMaker& maker, Value x) {
  if (x.rank() < 2) return std::nullopt;
  std::vector<int64_t> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  maker.random.shuffle(order);
  return permute(x, order);
}

Maybe repeat(GraphMaker& maker, Value x) {
  const int64_t axis = maker.random.between(0, x.rank());
  const Value lifted = unsqueeze(x, axis);
  Shape shape = lifted.shape();
  shape[axis] = maker.size(maker.room_beside(x.shape()));
  return broadcast_to(lifted, shape);
}

Maybe cut(GraphMaker& maker, Value x) {
  if (x.rank() == 0) return std::nullopt;
  Random& random = maker.random;
  const int64_t axis = random.below(x.rank());
  const Size& size = x.size(axis);
  if (random.one_in(6)) return flip(x, axis);
  const int64_t step = random.pick({1, 1, 1, 2, 3, -1, -2});
  Size low = random.pick<Size>({0, 0, 1, 2, -3, floor_div(size, 2)});
  Size high = random.pick<Size>({size, size, -1, 17, floor_div(size + 1, 2) + 1});
  if (step < 0) std::swap(low, high);
  return slice(x, axis, slice_positions(size, low, high, step));
}

Maybe surround(GraphMaker& maker, Value x) {
  Random& random = maker.random;
  Shape before;
  Shape after;
  for (const Size& size : x.shape()) {
    const bool stays = random.one_in(2);
    before.emplace_back(stays ? 0 : random.between(maker.least(size) > 0 ? -1 : 0, 3));
    after.push_back(stays ? 0 : maker.size(random.pick({3, 3, 20})));
  }
  return pad(x, before, after, Scalar::of(x.dtype(), random.pick({0, 0, 1})));
}

Maybe slide(GraphMaker& maker, Value x) {
  if (x.rank() == 0) return std::nullopt;
  Random& random = maker.random;
  const int64_t axis = random.below(x.rank());
  const Sliding sliding{maker.size(4), random.between(1, 3), random.between(1, 2)};
  if (maker.least(sliding.taps) == 0 || maker.least(x.size(axis) - (sliding.taps - 1) * sliding.dilation) < 1) {
    return std::nullopt;
  }
  return window(x, axis, sliding);
}

Maybe join(GraphMaker& maker, Value x) {
  if (x.rank() == 0) return std::nullopt;
  Random& random = maker.random;
  const int64_t axis = random.below(x.rank());
  std::vector<Value> parts = {x};
  for (int64_t count = random.pick({1, 1, 2, 5}); count > 0; --count) {
    Shape shape = x.shape();
    shape[axis] = 1;
    shape[axis] = maker.size(maker.room_beside(shape));
    parts.push_back(random.one_in(2) ? maker.fresh(x.dtype(), shape) : broadcast_to(maker.partner(x), x.shape()));
  }
  random.shuffle(parts);
  return concat(parts, axis);
}

/// The shape of `x` with a new size along `axis`.
Shape resized(GraphMaker& maker, Value x, int64_t axis) {
  Shape shape = x.shape();
  shape[axis] = 1;
  shape[axis] = maker.size(maker.room_beside(shape));
  return shape;
}

/// Coordinates into the first one or two axes of `x`.
Value coordinates(GraphMaker& maker, Value x) {
  const int64_t depth = x.rank() > 1 && maker.least(x.size(1)) > 0 ? maker.random.between(1, 2) : 1;
  const Size count = maker.size(maker.room_beside({x.shape().begin() + depth, x.shape().end()}));
  return maker.indices({count, depth}, min(x.size(0), x.size(depth - 1)));
}

Maybe gather(GraphMaker& maker, Value x) {
  if (x.rank() == 0) return std::nullopt;
  const int64_t axis = maker.random.below(x.rank());
  if (maker.least(x.size(axis)) == 0) return std::nullopt;
  if (axis == 0 && maker.random.one_in(3)) return take_coordinates(x, coordinates(maker, x));
  const Shape shape = resized(maker, x, axis);
  if (maker.random.one_in(3)) return take_along(x, maker.indices(shape, x.size(axis)), axis);
  const auto places = maker.random.pick<Shape>({{}, {shape[axis]}, {shape[axis]}, {2, shape[axis]}});
  return take(x, maker.indices(places, x.size(axis)), axis);
}

Maybe scatter(GraphMaker& maker, Value x) {
  if (x.rank() == 0) return std::nullopt;
  const int64_t axis = maker.random.below(x.rank());
  const Function combine = maker.random.pick({F::select, F::select, F::add, F::multiply, F::max, F::min});
  if (maker.least(x.size(axis)) == 0 || (x.dtype() == DType::boolean && !accepts(combine, x.dtype()))) {
    return std::nullopt;
  }
  if (axis == 0 && maker.random.one_in(3)) {
    const Value places = coordinates(maker, x);
    return put_coordinates(x, places, maker.fresh(x.dtype(), take_coordinates(x, places).shape()), combine);
  }
  const bool is_update = maker.random.one_in(3);
  const Value other = maker.fresh(x.dtype(), is_update ? x.shape() : resized(maker, x, axis));
  const Value places = maker.indices(other.shape(), x.size(axis));
  return is_update ? put_along(other, places, x, axis, combine) : put_along(x, places, other, axis, combine);
}

}  // namespace

std::vector<Step> basic_steps() {
  return {smooth_map,  smooth_map,  smooth_map,  arithmetic, arithmetic, arithmetic, arithmetic,
          integer_map, integer_map, stepped_map, choose,     convert,    convert,    add_position,
          regroup,     regroup,     reorder,     reorder,    repeat,     cut,        cut,
          surround,    slide,       join,        gather,     scatter};
}

}  // namespace tenon::test

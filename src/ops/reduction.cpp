#include "ops/reduction.h"

#include <algorithm>
#include <numeric>

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "support/error.h"

namespace tenon {
namespace {

std::vector<int64_t> last_first(const std::vector<int64_t>& axes, int rank) {
  std::vector<int64_t> resolved;
  for (const int64_t axis : axes) resolved.push_back(resolve_axis(axis, rank));
  std::ranges::sort(resolved, std::greater());
  resolved.erase(std::unique(resolved.begin(), resolved.end()), resolved.end());
  return resolved;
}

Value combine(Op op, Function function, Value x, int64_t axis) {
  if (!accepts(function, x.dtype())) fail("{} is not defined for {}", traits(function).name, name_of(x.dtype()));
  Type type = x.type();
  if (op == Op::reduce) type.shape[axis] = 1;
  return emit({.op = op, .type = std::move(type), .function = function, .integers = {axis}}, {x});
}

}  // namespace

std::vector<int64_t> all_axes(Value x) {
  std::vector<int64_t> axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Value reduce(Function function, Value x, const Along& along) {
  const std::vector<int64_t> axes = last_first(along.axes, x.rank());
  Value result = widen(x);
  for (const int64_t axis : axes) result = combine(Op::reduce, function, result, axis);
  result = cast(result, x.dtype());
  if (along.keep) return result;
  for (const int64_t axis : axes) result = squeeze(result, axis);
  return result;
}

Value mean(Value x, const Along& along) {
  Size count = 1;
  for (const int64_t axis : last_first(along.axes, x.rank())) count = count * x.size(axis);
  const Value total = sum(widen(x), {along.axes, true});
  Value result = cast(total / cast(size_value(*x.graph, count), total.dtype()), x.dtype());
  if (along.keep) return result;
  for (const int64_t axis : last_first(along.axes, x.rank())) result = squeeze(result, axis);
  return result;
}

Value arg_extreme(Value x, const Extreme& extreme) {
  x.graph->require({1, Relation::at_most, x.size(extreme.axis), "an empty axis has no greatest or least element"});
  Value found = is_equal(x, reduce(extreme.function, x, {{extreme.axis}, true}));
  if (is_float(x.dtype())) found = found | is_nan(x);
  const Function choice = extreme.last ? Function::max : Function::min;
  const Value none = fill(*x.graph, identity_of(choice, DType::i64));
  return reduce(choice, where(found, iota(*x.graph, x.shape(), extreme.axis), none), {{extreme.axis}, extreme.keep});
}

Value scan(Function function, Value x, int64_t axis) {
  return cast(combine(Op::scan, function, widen(x), resolve_axis(axis, x.rank())), x.dtype());
}

}  // namespace tenon

// Operators that combine elements along axes.
#include "ops/reduction.h"

#include <limits>

#include "onnx/operators.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace tenon::onnx {
namespace {

/// A reduction whose axes became an input in opset `kSince`, computed at no less than f32.
template <Value (*kReduce)(Value, const Along&), int kSince = 18>
Value reduction(Call& call) {
  const Value x = call.input();
  Along along{call.moved_integers("axes", kSince, 1).value_or(Integers()), call.flag("keepdims", true)};
  if (!call.flag("noop_with_empty_axes") && along.axes.empty()) along.axes = all_axes(x);
  return cast(kReduce(widen(x), along), x.dtype());
}

Value as_floats(Value x) { return is_float(x.dtype()) ? x : cast(x, DType::f64); }

template <Function kFunction>
Value combined(Value x, const Along& along) {
  return reduce(kFunction, x, along);
}

Value sum_of_magnitudes(Value x, const Along& along) { return sum(abs(x), along); }
Value sum_of_squares(Value x, const Along& along) { return sum(x * x, along); }
Value length(Value x, const Along& along) { return sqrt(sum_of_squares(as_floats(x), along)); }
Value log_sum(Value x, const Along& along) { return log(as_floats(sum(x, along))); }

Value log_sum_exp(Value x, const Along& along) {
  x = as_floats(x);
  const Value greatest = reduce(Function::max, x, {along.axes, true});
  const Value shift = where(abs(greatest) < std::numeric_limits<double>::infinity(), greatest, 0);
  const Value total = sum(exp(x - shift), along);
  return log(total) + reshape(shift, total.shape());
}

template <Function kFunction>
Value position_of_extreme(Call& call) {
  return arg_extreme(call.input(),
                     {kFunction, call.integer("axis", 0), call.flag("keepdims", true), call.flag("select_last_index")});
}

template <Function kFunction>
Value cumulative(Call& call) {
  Value x = call.input();
  const int axis = resolve_axis(call.constants(call.single(1), "axis")[0], x.rank());
  const bool reverse = call.flag("reverse");
  if (reverse) x = flip(x, axis);
  if (call.flag("exclusive")) {
    Shape before(x.rank(), 0);
    before[axis] = 1;
    x = slice(pad(x, before, Shape(x.rank(), 0), identity_of(kFunction, x.dtype())), axis, {.count = x.size(axis)});
  }
  x = scan(kFunction, x, axis);
  return reverse ? flip(x, axis) : x;
}

constexpr Operator kOperators[] = {
    {"ArgMax", position_of_extreme<Function::max>},
    {"ArgMin", position_of_extreme<Function::min>},
    {"CumProd", cumulative<Function::multiply>},
    {"CumSum", cumulative<Function::add>},
    {"ReduceL1", reduction<sum_of_magnitudes>},
    {"ReduceL2", reduction<length>},
    {"ReduceLogSum", reduction<log_sum>},
    {"ReduceLogSumExp", reduction<log_sum_exp>},
    {"ReduceMax", reduction<combined<Function::max>>},
    {"ReduceMean", reduction<mean>},
    {"ReduceMin", reduction<combined<Function::min>>},
    {"ReduceProd", reduction<combined<Function::multiply>>},
    {"ReduceSum", reduction<sum, 13>},
    {"ReduceSumSquare", reduction<sum_of_squares>},
};

}  // namespace

std::span<const Operator> reduction_operators() { return kOperators; }

}  // namespace tenon::onnx

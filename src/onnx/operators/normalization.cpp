// Operators that bring values to a standard mean or scale.
#include "onnx/operators.h"
#include "onnx/operators/axes.h"
#include "onnx/operators/windows.h"
#include "onnx/tensors.h"
#include "ops/elementwise.h"
#include "ops/layers.h"
#include "ops/movement.h"
#include "ops/neural.h"
#include "ops/reduction.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

constexpr double kEpsilon = 1e-5;

/// `norm` of everything from axis `first` on.
Value over_trailing(Value (*norm)(Value, double), Value x, int first, double epsilon) {
  return reshape(norm(merge_axes(x, first, x.rank()), epsilon), x.shape());
}

/// `x` in the wider of its own type, f32, and the type that the node asks its statistics to be kept in.
Value stashed(Call& call, Value x) {
  return dtype_of(call.integer("stash_type", 1)) == DType::f64 ? cast(x, DType::f64) : widen(x);
}

Value statistic(Call& call, Value x) { return cast(x, dtype_of(call.integer("stash_type", 1))); }

Value inverse_root_mean_square(Value x, const Along& along, double epsilon) {
  return 1 / sqrt(mean(x * x, along) + epsilon);
}

Results layer_normalization(Call& call) {
  const DType dtype = call.floats().dtype();
  const Value x = stashed(call, call.input());
  const int axis = resolve_axis(call.integer("axis", -1), x.rank());
  const double epsilon = call.real("epsilon", kEpsilon);
  Value y = cast(over_trailing(layer_norm, x, axis, epsilon), dtype) * broadcast_to(call.input(1), x.shape());
  if (call.has(2)) y = y + broadcast_to(call.input(2), x.shape());
  if (call.output_count() == 1) return {y};
  const Along along{axes_between(axis, x.rank()), true};
  const Value centre = mean(x, along);
  return {y, statistic(call, centre), statistic(call, inverse_root_mean_square(x - centre, along, epsilon))};
}

Results rms_normalization(Call& call) {
  const Value x = stashed(call, call.floats());
  const Value gain = call.input(1);
  const int axis = resolve_axis(call.integer("axis", -1), x.rank());
  const double epsilon = call.real("epsilon", kEpsilon);
  const Value y = cast(over_trailing(rms_norm, x, axis, epsilon), gain.dtype()) * broadcast_to(gain, x.shape());
  if (call.output_count() == 1) return {y};
  return {y, statistic(call, inverse_root_mean_square(x, {axes_between(axis, x.rank()), true}, epsilon))};
}

/// `unit` times the second input plus the third, which have a value for each group of channels, in the first's type.
Value scale_groups(Call& call, Value unit, const Size& groups) {
  const auto operand = [&](size_t position) {
    Value vector = cast(call.input(position), unit.dtype());
    if (groups != unit.size(1)) {
      vector = repeat_for_channels(with_size(vector, 0, groups, "there are {0} values for {1} groups"), unit.size(1));
    }
    return per_channel(vector, unit);
  };
  return cast(unit * operand(1) + operand(2), call.input().dtype());
}

Results batch_normalization(Call& call) {
  const Value given = call.floats();
  const bool is_spatial = call.flag("spatial", true);
  // Without `spatial`, each position has statistics of its own, as if it were a channel.
  const Value x = widen(
      given.rank() == 1 || !is_spatial ? merge_axes(given, resolve_axis(0, given.rank()) + 1, given.rank()) : given);
  const auto operand = [&](size_t position) {
    const Value vector = cast(call.input(position), x.dtype());
    return is_spatial ? vector : merge_axes(vector, 0, vector.rank());
  };
  const double epsilon = call.real("epsilon", kEpsilon);
  const double momentum = call.real("momentum", 0.9);
  const auto normalised = [&](Value centre, Value variance) {
    const Value y = batch_norm(x, {centre, variance, operand(1), operand(2)}, epsilon);
    return reshape(cast(y, given.dtype()), given.shape());
  };
  // Before opset 14, a node trains if it names more outputs.
  if (!(call.opset() < 14 ? call.wants(1) : call.flag("training_mode"))) return {normalised(operand(3), operand(4))};

  Along others{all_axes(x)};
  std::erase(others.axes, 1);
  const Value centre = mean(x, others);
  const Value deviation = x - per_channel(centre, x);
  const Value variance = mean(deviation * deviation, others);
  const auto like = [&](size_t position, Value statistic) {
    return reshape(cast(statistic, call.input(position).dtype()), call.input(position).shape());
  };
  return {normalised(centre, variance), like(3, operand(3) * momentum + centre * (1 - momentum)),
          like(4, operand(4) * momentum + variance * (1 - momentum)), like(3, centre), like(4, variance)};
}

/// The image of which x[n, groups, members] is a reshape with whole channels in each group, or else `x`. This is how
/// exporters write a group norm as an instance norm.
Value ungrouped(Value x) {
  if (x.node().op != Op::reshape || x.rank() != 3 || x.operand().rank() < 3) return x;
  const Value image = x.operand();
  const bool has_groups = x.size(1).constant() > 0;
  return has_groups && image.size(0) == x.size(0) && mod(image.size(1), x.size(1)) == 0 ? image : x;
}

Value instance_normalization(Call& call) {
  const Value given = call.floats();
  space_axes(given);
  const Value unit = group_norm(widen(ungrouped(given)), given.size(1), call.real("epsilon", kEpsilon));
  return reshape(scale_groups(call, unit, given.size(1)), given.shape());
}

Value group_normalization(Call& call) {
  const Value x = stashed(call, call.floats());
  const int64_t groups = call.integer("num_groups");
  if (groups < 1) fail("its num_groups must be positive, but is {}", groups);
  const Value unit = group_norm(x, groups, call.real("epsilon", kEpsilon));
  // Before opset 21, the scale and bias were given for each group.
  return scale_groups(call, unit, call.opset() < 21 ? groups : x.size(1));
}

Value lp_normalization(Call& call) {
  const Value x = widen(call.floats());
  const Along along{{call.integer("axis", -1)}, true};
  const int64_t order = call.integer("p", 2);
  if (order != 1 && order != 2) fail("its p must be 1 or 2, but is {}", order);
  const Value length = order == 1 ? sum(abs(x), along) : sqrt(sum(x * x, along));
  return cast(where(is_equal(length, 0), 0, x / length), call.input().dtype());
}

Value mean_variance_normalization(Call& call) {
  const Value x = widen(call.floats());
  const Along along{call.integers("axes", Integers{0, 2, 3}), true};
  const Value deviation = x - mean(x, along);
  return cast(deviation / (sqrt(mean(deviation * deviation, along)) + 1e-9), call.input().dtype());
}

Value local_response_normalization(Call& call) {
  const Value x = widen(call.floats());
  const Size size = call.integer("size");
  const int channels = resolve_axis(1, x.rank());
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  before[channels] = floor_div(size - 1, 2);
  after[channels] = size - 1 - before[channels];
  const Value squares = sum(window(pad(x * x, before, after, Scalar::of(x.dtype(), 0)), channels, {size}), {{2}});
  const Value base = call.real("bias", 1) + call.real("alpha", 1e-4) / static_cast<double>(size.offset()) * squares;
  return cast(x / pow(base, call.real("beta", 0.75)), call.input().dtype());
}

constexpr Operator kOperators[] = {
    {"BatchNormalization", batch_normalization},
    {"GroupNormalization", group_normalization},
    {"InstanceNormalization", instance_normalization},
    {"LRN", local_response_normalization},
    {"LayerNormalization", layer_normalization},
    {"LpNormalization", lp_normalization},
    {"MeanVarianceNormalization", mean_variance_normalization},
    {"RMSNormalization", rms_normalization},
    {"SimplifiedLayerNormalization", rms_normalization},
};

}  // namespace

std::span<const Operator> normalization_operators() { return kOperators; }

}  // namespace tenon::onnx

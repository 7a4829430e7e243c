// Functions that combine elements along axes.
#include "ops/reduction.h"

#include <set>

#include "lang/builtins/operands.h"
#include "ops/complex.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/sorting.h"
#include "support/error.h"

namespace tenon::lang {
namespace {

Along along(const Call& call, Value x) {
  const Along chosen{call.has("axis") ? call.integers("axis") : all_axes(x), call.flag("keep")};
  std::set<int> seen;
  for (const int64_t axis : chosen.axes) {
    if (!seen.insert(resolve_axis(axis, x.rank())).second) fail("axis {} is given twice", axis);
  }
  return chosen;
}

/// Integers and bools are summed and multiplied as i64, so that they do not wrap early.
Value summand(const Call& call) {
  const Value x = call.tensor("x");
  return is_float(part_type(x.dtype())) || x.dtype() == DType::u64 ? x : cast(x, DType::i64);
}

template <Function kFunction>
Object total(const Call& call) {
  const Value x = summand(call);
  return reduce(kFunction, x, along(call, x));
}

Object average(const Call& call) {
  const Value x = call.floats("x");
  return mean(x, along(call, x));
}

Object variance(const Call& call) {
  const Value given = call.floats("x");
  const Value x = widen(given);
  const Along axes = along(call, x);
  Size count = 1;
  for (const int64_t axis : axes.axes) count = count * x.size(axis);
  const Value deviation = x - mean(x, {axes.axes, true});
  const Value squares = sum(real(deviation * conjugate(deviation)), axes);
  const Value freedom = size_value(call.graph(), max(count - call.integer("correction", 1), 0));
  return cast(squares / cast(freedom, squares.dtype()), part_type(given.dtype()));
}

/// As in PyTorch, an int after a tensor is an axis, and anything else a second operand.
template <Function kFunction>
Object extreme(const Call& call) {
  const bool is_pair = call.arguments().size() == 2 && call.arguments()[1].label.name.empty();
  const bool reduces = call["x"].is<Value>() && (call["axis"].is<Size>() || call["axis"].is<List>());
  if (is_pair && !reduces) return extreme_of_two(call, kFunction);
  const Value x = call.tensor("x");
  const Along axes = along(call, x);
  for (const int64_t axis : axes.axes) {
    call.graph().require({1, Relation::at_most, x.size(axis), "an empty axis has no greatest or least element"});
  }
  return reduce(kFunction, x, axes);
}

template <Function kFunction>
Object position_of_extreme(const Call& call) {
  const Value x = call.tensor("x");
  if (call.has("axis")) return arg_extreme(x, {kFunction, call.integer("axis"), call.flag("keep")});
  const Value flat = arg_extreme(merge_axes(x, 0, x.rank()), {kFunction});
  return call.flag("keep") ? reshape(flat, Shape(x.rank(), 1)) : flat;
}

/// `all` by min, `any` by max.
template <Function kFunction>
Object quantify(const Call& call) {
  const Value x = cast(call.tensor("x"), DType::boolean);
  return reduce(kFunction, x, along(call, x));
}

Ordering ordering(const Call& call) { return {call.integer("axis", -1), call.flag("descending")}; }

Object top_k(const Call& call) {
  const Sorted top = sort(call.tensor("x"), {call.integer("axis", -1), call.flag("largest", true), call.size("k")});
  return List(std::vector<Object>{top.values, top.positions});
}

}  // namespace

std::vector<Builtin> reduction_builtins() {
  return {
      {"sum", "x axis? keep?", total<Function::add>},
      {"prod", "x axis? keep?", total<Function::multiply>},
      {"mean", "x axis? keep?", average},
      {"variance", "x axis? keep? correction?", variance},
      {"max", "x axis? keep?", extreme<Function::max>},
      {"min", "x axis? keep?", extreme<Function::min>},
      {"argmax", "x axis? keep?", position_of_extreme<Function::max>},
      {"argmin", "x axis? keep?", position_of_extreme<Function::min>},
      {"sort", "x axis? descending?",
       [](const Call& call) -> Object { return sort(call.tensor("x"), ordering(call)).values; }},
      {"argsort", "x axis? descending?",
       [](const Call& call) -> Object { return argsort(call.tensor("x"), ordering(call)); }},
      {"topk", "x k axis? largest?", top_k},
      {"all", "x axis? keep?", quantify<Function::min>},
      {"any", "x axis? keep?", quantify<Function::max>},
      {"cumsum", "x axis",
       [](const Call& call) -> Object { return scan(Function::add, summand(call), call.integer("axis")); }},
  };
}

}  // namespace tenon::lang

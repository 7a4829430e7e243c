// Operations that combine elements along axes.
#pragma once

#include <vector>

#include "ops/value.h"

namespace tenon {

/// The axes to combine along, and whether they stay with size 1.
struct Along {
  std::vector<int64_t> axes = {-1};
  bool keep = false;
};

/// Every axis of `x`.
std::vector<int64_t> all_axes(Value x);

/// The elements of `x` combined by add, multiply, max or min.
Value reduce(Function function, Value x, const Along& along);
inline Value sum(Value x, const Along& along) { return reduce(Function::add, x, along); }
/// The sum divided by the number of elements in it.
Value mean(Value x, const Along& along);

/// Which extreme `arg_extreme` finds, and which of several equal ones.
struct Extreme {
  Function function = Function::max;
  int64_t axis = -1;
  bool keep = false;
  bool last = false;
};
/// The i64 position of the greatest or least element along an axis. NaN counts as the extreme.
Value arg_extreme(Value x, const Extreme& extreme);

/// The running combination of `x` along `axis`, each element included.
Value scan(Function function, Value x, int64_t axis);

}  // namespace tenon

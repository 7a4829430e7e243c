#include "ops/sorting.h"

#include <utility>

#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "support/error.h"

namespace tenon {

Value argsort(Value x, const Ordering& ordering) {
  const Value rows = move_axis(widen(x), ordering.axis, -1);
  const Function function = ordering.descending ? Function::max : Function::min;
  if (!accepts(function, rows.dtype())) fail("{} has no order", name_of(x.dtype()));
  Shape shape = rows.shape();
  if (ordering.count) {
    shape.back() = *ordering.count;
    x.graph->require({0, Relation::at_most, shape.back(), "cannot take the first {1} elements"});
    x.graph->require({shape.back(), Relation::at_most, rows.size(-1), "cannot take the first {0} of {1} elements"});
  }
  const Value positions = emit({.op = Op::sort, .type = {DType::i64, std::move(shape)}, .function = function}, {rows});
  return move_axis(positions, -1, ordering.axis);
}

Sorted sort(Value x, const Ordering& ordering) {
  const Value positions = argsort(x, ordering);
  return {take_along(x, positions, ordering.axis), positions};
}

}  // namespace tenon

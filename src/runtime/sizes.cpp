#include "runtime/sizes.h"

namespace tenon::runtime {
namespace {

int64_t combine(SizeStep::Kind kind, int64_t left, int64_t right, bool& overflowed) {
  int64_t result = 0;
  switch (kind) {
    case SizeStep::add: overflowed |= __builtin_add_overflow(left, right, &result); return result;
    case SizeStep::multiply: overflowed |= __builtin_mul_overflow(left, right, &result); return result;
    case SizeStep::quotient: return right <= 1 ? left : left / right - (left % right < 0 ? 1 : 0);
    case SizeStep::min: return left < right ? left : right;
    case SizeStep::max: return left > right ? left : right;
    default: return left == 1 ? right : left;
  }
}

bool holds(Check::Relation relation, int64_t left, int64_t right) {
  return left == right || (relation == Check::at_most && left < right) ||
         (relation == Check::one_or_equal && left == 1);
}

}  // namespace

bool resolve_sizes(const PlanHeader& plan, const Argument* inputs, int threads, int64_t* sizes, Message& message) {
  const Argument* given = inputs;
  for (const Port& port : records(plan, plan.inputs)) {
    if (given->rank != port.shape.count) return report(message, records(plan, port.wrong_rank), 0, 0, given);
    ++given;
  }
  bool overflowed = false;
  int64_t* next = sizes;
  for (const SizeStep& step : records(plan, plan.sizes)) {
    switch (step.kind) {
      case SizeStep::constant: *next++ = step.left; break;
      case SizeStep::extent: *next++ = inputs[step.left].shape[step.right]; break;
      case SizeStep::threads: *next++ = threads; break;
      default: *next++ = combine(step.kind, sizes[step.left], sizes[step.right], overflowed);
    }
  }
  for (const Check& check : records(plan, plan.checks)) {
    if (holds(check.relation, sizes[check.left], sizes[check.right])) continue;
    return report(message, records(plan, check.message), sizes[check.left], sizes[check.right], inputs + check.input);
  }
  return !overflowed || report(message, "the inputs are too large: a size overflows 64 bits");
}

}  // namespace tenon::runtime

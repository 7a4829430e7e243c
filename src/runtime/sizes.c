#include "runtime/sizes.h"

static int64_t combine_sizes(int64_t kind, int64_t left, int64_t right, bool* overflowed) {
  int64_t result = 0;
  switch (kind) {
    case kSizeAdd: *overflowed |= __builtin_add_overflow(left, right, &result); return result;
    case kSizeMultiply: *overflowed |= __builtin_mul_overflow(left, right, &result); return result;
    case kSizeQuotient: return right <= 1 ? left : left / right - (left % right < 0 ? 1 : 0);
    case kSizeMin: return left < right ? left : right;
    case kSizeMax: return left > right ? left : right;
    default: return left == 1 ? right : left;
  }
}

static bool check_holds(int32_t kind, int64_t left, int64_t right) {
  return left == right || (kind == kAtMost && left < right) || (kind == kOneOrEqual && left == 1);
}

bool tenon_check_ranks(const PlanHeader* plan, const Argument* inputs, Message* message) {
  for (uint32_t input = 0; input < plan->inputs.count; ++input) {
    const Port* port = TENON_RECORDS(Port, plan, plan->inputs) + input;
    if (inputs[input].rank != (int64_t)port->shape.count)
      return tenon_report_marked(message, plan, port->wrong_rank, 0, 0, inputs + input);
  }
  return true;
}

bool tenon_compute_frame(const PlanHeader* plan, const Frame* frame, const Circumstances* circumstances, int64_t* sizes,
                         Message* message) {
  const SizeStep* steps = TENON_RECORDS(SizeStep, plan, plan->sizes);
  bool overflowed = false;
  for (Slot slot = frame->first; slot < frame->end; ++slot) {
    const SizeStep step = steps[slot];
    switch (step.kind) {
      case kSizeConstant: sizes[slot] = step.left; break;
      case kSizeExtent: sizes[slot] = circumstances->inputs[step.left].shape[step.right]; break;
      case kSizeThreads: sizes[slot] = circumstances->threads; break;
      case kSizeRun: sizes[slot] = circumstances->run; break;
      case kSizeGiven: break;
      default: sizes[slot] = combine_sizes(step.kind, sizes[step.left], sizes[step.right], &overflowed);
    }
  }
  const Check* check = TENON_RECORDS(Check, plan, frame->checks);
  for (const Check* end = check + frame->checks.count; check != end; ++check) {
    if (check_holds(check->kind, sizes[check->left], sizes[check->right])) continue;
    return tenon_report_marked(message, plan, check->message, sizes[check->left], sizes[check->right],
                               circumstances->inputs + check->input);
  }
  return !overflowed || tenon_report(message, kBadInput, "the inputs are too large: a size overflows 64 bits");
}

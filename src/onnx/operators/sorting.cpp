// Selection by order.
#include "ops/sorting.h"

#include "onnx/operators.h"

namespace tenon::onnx {
namespace {

Results top_k(Call& call) {
  // Elements that may come in any order may come sorted.
  call.ignore({"sorted"});
  const Size count = call.opset() < 10 ? call.integer("k") : call.counts(call.single(1), "k")[0];
  const Sorted top = sort(call.input(), {call.integer("axis", -1), call.flag("largest", true), count});
  return {top.values, top.positions};
}

constexpr Operator kOperators[] = {
    {"TopK", top_k},
};

}  // namespace

std::span<const Operator> sorting_operators() { return kOperators; }

}  // namespace tenon::onnx

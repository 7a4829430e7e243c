// What Loop, Scan and SequenceMap have in common, and how it becomes a loop of the plan.
#pragma once

#include <functional>

#include "onnx/call.h"
#include "ops/control.h"

namespace tenon::onnx {

/// The most times that a body is unrolled.
constexpr int64_t kMaxUnrolled = 1024;

/// Something that is done again and again. Its first results are carried to the next turn, and the rest are stacked.
struct Repetition {
  Size turns;
  Results carried;
  bool has_condition = false;  ///< The first carried value is one.
  std::function<Results(const Size& turn, const Results& carried)> body;
  /// Whether the body does nothing with the carried sequence at a position but append to it.
  std::function<bool(size_t position)> only_appends = [](size_t /*position*/) { return false; };
};

/// The outputs of a body after the `carried` ones, which must be tensors.
Values stacked_outputs(const Results& outputs, size_t carried);

/// The last carried values and then the stacks. Throws `VaryingType` if no one form holds for every turn.
Results as_loop(Graph& graph, const Repetition& repetition);

}  // namespace tenon::onnx

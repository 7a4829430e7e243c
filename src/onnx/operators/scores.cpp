#include "onnx/operators/scores.h"

#include <limits>
#include <vector>

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/neural.h"
#include "support/error.h"

namespace tenon::onnx {

Value as_rows(Value x) {
  if (x.rank() == 0) fail("its input needs an axis of features, but is {}", to_string(x.type()));
  return x.rank() == 1 ? unsqueeze(x, 0) : x;
}

Value reals_value(Call& call, std::string_view name) {
  const std::vector<float> values = call.reals(name);
  return constant(call.graph(), Tensor::of(DType::f32, {std::ssize(values)}, values));
}

Value transform_scores(Value scores, std::string_view transform) {
  if (transform == "NONE") return scores;
  if (transform == "LOGISTIC") return sigmoid(scores);
  if (transform == "SOFTMAX") return softmax(scores, -1);
  if (transform != "SOFTMAX_ZERO") fail("the post_transform '{}' is not supported", transform);
  const Value is_zero = is_equal(scores, 0);
  return where(is_zero, 0, softmax(where(is_zero, -std::numeric_limits<double>::infinity(), scores), -1));
}

}  // namespace tenon::onnx

// Losses over classes.
#include "onnx/operators.h"
#include "ops/elementwise.h"
#include "ops/layers.h"
#include "ops/neural.h"

namespace tenon::onnx {
namespace {

/// The loss for log_probabilities[n, classes, ...] of the targets in the second input, weighted by the third.
Value likelihood_loss(Call& call, Value log_probabilities) {
  LossWeighting weighting;
  if (call.has(2)) weighting.class_weights = widen(call.input(2));
  if (call.has("ignore_index")) weighting.ignored_class = call.integer("ignore_index");
  const std::string_view reduction = call.choice("reduction", {"mean", "sum", "none"});
  if (reduction != "mean") weighting.reduction = reduction == "sum" ? Reduction::sum : Reduction::none;
  return cast(tenon::likelihood_loss(log_probabilities, call.input(1), weighting), call.input().dtype());
}

Results cross_entropy(Call& call) {
  const Value log_probabilities = log_softmax(widen(call.floats()), 1);
  return {likelihood_loss(call, log_probabilities), cast(log_probabilities, call.input().dtype())};
}

constexpr Operator kOperators[] = {
    {"NegativeLogLikelihoodLoss", [](Call& call) { return likelihood_loss(call, widen(call.floats())); }},
    {"SoftmaxCrossEntropyLoss", cross_entropy},
};

}  // namespace

std::span<const Operator> loss_operators() { return kOperators; }

}  // namespace tenon::onnx

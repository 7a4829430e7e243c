// Losses over classes.
#include "onnx/operators.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/neural.h"
#include "ops/reduction.h"

namespace tenon::onnx {
namespace {

/// The loss for log_probabilities[n, classes, ...] of the targets in the second input, weighted by the third.
Value likelihood_loss(Call& call, Value log_probabilities) {
  Graph& graph = call.graph();
  const Value given = cast(call.input(1), DType::i64);
  const Value counts = call.has("ignore_index") ? is_unequal(given, size_value(graph, call.integer("ignore_index")))
                                                : fill(graph, Scalar::of(DType::boolean, 1), given.shape());
  const Value targets = where(counts, given, 0);
  const Value chosen = squeeze(take_along(log_probabilities, unsqueeze(targets, 1), 1), 1);
  const Value weights = call.has(2) ? take(widen(call.input(2)), targets, 0) : fill_like(chosen, 1);
  Value loss = where(counts, -chosen * weights, 0);
  const std::string_view reduction = call.choice("reduction", {"mean", "sum", "none"});
  if (reduction != "none") loss = sum(loss, {all_axes(loss)});
  if (reduction == "mean") loss = loss / sum(where(counts, weights, 0), {all_axes(weights)});
  return cast(loss, call.input().dtype());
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

// The gradients of softmax, the norms and convolution. Other composites are differentiated by their definitions.
#include <algorithm>

#include "autodiff/rules.h"
#include "ops/composite.h"
#include "ops/conv_transpose.h"
#include "ops/elementwise.h"
#include "ops/hints.h"
#include "ops/movement.h"
#include "ops/reduction.h"

namespace tenon::autodiff {
namespace {

/// Differentiates the definition of the call `y` for its operands from `first` on.
void definition_rule(Backward& backward, Value y, Value g, size_t first = 0) {
  Values operands;
  Values wanted;
  Values variables;
  for (size_t position = 0; position < y.node().operands.size(); ++position) {
    operands.push_back(backward.saved(y.operand(position)));
    if (position < first || !backward.wants(y.operand(position))) continue;
    wanted.push_back(y.operand(position));
    variables.push_back(operands.back() = marked(operands.back()));
  }
  if (wanted.empty()) return;
  const Values terms = gradients({expand(y.node(), operands)}, {g}, variables);
  for (size_t position = 0; position < wanted.size(); ++position) backward.add(wanted[position], terms[position]);
}

void softmax_rule(Backward& backward, Value y, Value g) {
  const Value weights = backward.saved(y);
  backward.add(y.operand(), weights * (g - sum(g * weights, {{y.node().axis()}, true})));
}

/// The statistics of a row are found again while it is in the cache.
void norm_rule(Backward& backward, Value y, Value g) {
  const Along row{.keep = true};
  const bool centres = y.node().is(Composite::layer_norm);
  Value x = backward.saved(y.operand());
  if (centres) x = x - mean(x, row);
  const Value scale = 1 / sqrt(mean(x * x, row) + y.node().scalar.to_double());
  const Value along = x * (scale * scale * mean(g * x, row));
  backward.add(y.operand(), ((centres ? g - mean(g, row) : g) - along) * scale);
}

void standardize_rule(Backward& backward, Value y, Value g) {
  Graph& graph = *y.graph;
  const Along along{y.node().integers, true};
  const Value x = backward.saved(y.operand(0));
  // These are written as the definition writes them, and under its origin, so that they merge with the forward pass's.
  const Origin origin = std::exchange(graph.current_origin, backward.saved(y).node().origin);
  const Value centre = mean(x, along);
  const Value deviation = x - centre;
  const Value spread = sqrt(mean(deviation * deviation, along) + y.node().scalar.to_double());
  graph.current_origin = origin;

  const Value centred = x - centre;
  const Value gain_gradient = sum(g * centred, along) / spread;
  backward.give(y.operand(1), [&] { return gain_gradient; });
  backward.give(y.operand(0), [&] {
    const Value count = cast(size_value(graph, floor_div(product(x.shape()), product(centre.shape()))), x.dtype());
    const Value slope = gain_gradient / (spread * count);
    return (g - sum(g, along) / count - centred * slope) * (backward.saved(y.operand(1)) / spread);
  });
}

void conv_rule(Backward& backward, Value y, Value g) {
  const Value x = y.operand(0);
  const Value weights = y.operand(1);
  Convolution convolution = convolution_of(y.node());
  // The transposed convolution would multiply by zeros in all the phases that a stride skips.
  if (product(std::span(weights.shape()).subspan(2)) == 1) return definition_rule(backward, y, g);
  definition_rule(backward, y, g, 1);
  backward.give(x, [&] {
    for (int space = 0; space < x.rank() - 2; ++space) {
      const Size span = (weights.size(2 + space) - 1) * convolution.dilations[space] + 1;
      const Size reached = (y.size(2 + space) - 1) * convolution.strides[space] + span;
      // Where a window fits in the padding alone, x may be empty, which a transposed convolution's result may not.
      const bool may_be_empty = at_most(span, convolution.before[space] + convolution.after[space]) != Truth::no;
      const Size size = may_be_empty ? max(x.size(2 + space), 1) : x.size(2 + space);
      convolution.after[space] = reached - convolution.before[space] - size;
    }
    Value gradient = conv_transpose(g, backward.saved(weights), convolution);
    for (int axis = 2; axis < x.rank(); ++axis) gradient = slice(gradient, axis, {.count = x.size(axis)});
    return gradient;
  });
}

}  // namespace

void call_rule(Backward& backward, Value y, Value g) {
  switch (y.node().composite) {
    case Composite::softmax: return softmax_rule(backward, y, g);
    case Composite::layer_norm:
    case Composite::rms_norm: return norm_rule(backward, y, g);
    case Composite::standardize: return standardize_rule(backward, y, g);
    case Composite::attention: return attention_rule(backward, y, g);
    case Composite::conv: return conv_rule(backward, y, g);
    default: return definition_rule(backward, y, g);
  }
}

}  // namespace tenon::autodiff

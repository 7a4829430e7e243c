// The optimisers of the domain ai.onnx.preview.training.
#include <functional>
#include <vector>

#include "onnx/operators.h"
#include "ops/elementwise.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

/// What one update starts from. The rate and the count of earlier updates have the type of the weights.
struct Update {
  Value rate;
  Value count;
  Value weights;
  Value gradient;  ///< With that of the penalty on the weights' norm.
  std::vector<Value> state;
};

/// Updates each tensor of weights. `rule` gives the new weights, then the `states` tensors of its new state.
Results update_each(Call& call, size_t states, const std::function<std::vector<Value>(const Update&)>& rule) {
  const size_t kinds = 2 + states;
  if (call.input_count() < 2 + kinds || (call.input_count() - 2) % kinds != 0) {
    fail("it needs a rate, a count and {} inputs for each tensor, but has {} inputs", kinds, call.input_count());
  }
  const size_t tensors = (call.input_count() - 2) / kinds;
  Results results((1 + states) * tensors);
  for (size_t tensor = 0; tensor < tensors; ++tensor) {
    const auto operand = [&](size_t kind) { return call.floats(2 + kind * tensors + tensor); };
    const Value weights = operand(0);
    Update update{cast(call.single(0), weights.dtype()), cast(call.single(1), weights.dtype()), weights,
                  call.real("norm_coefficient", 0) * weights + operand(1)};
    for (size_t kind = 2; kind < kinds; ++kind) update.state.push_back(operand(kind));
    const std::vector<Value> updated = rule(update);
    for (size_t kind = 0; kind < updated.size(); ++kind) results[kind * tensors + tensor] = updated[kind];
  }
  return results;
}

Results adagrad(Call& call) {
  return update_each(call, 1, [&](const Update& old) {
    const Value rate = old.rate / (1 + old.count * call.real("decay_factor", 0));
    const Value squares = old.state[0] + old.gradient * old.gradient;
    return std::vector{old.weights - rate * old.gradient / (sqrt(squares) + call.real("epsilon", 1e-6)), squares};
  });
}

Results adam(Call& call) {
  const double alpha = call.real("alpha", 0.9);
  const double beta = call.real("beta", 0.999);
  return update_each(call, 2, [&](const Update& old) {
    const Value mean = alpha * old.state[0] + (1 - alpha) * old.gradient;
    const Value squares = beta * old.state[1] + (1 - beta) * old.gradient * old.gradient;
    const Value correction = sqrt(1 - pow(beta, old.count)) / (1 - pow(alpha, old.count));
    const Value step =
        old.rate * where(old.count > 0, correction, 1) * mean / (sqrt(squares) + call.real("epsilon", 1e-6));
    return std::vector{(1 - call.real("norm_coefficient_post", 0)) * (old.weights - step), mean, squares};
  });
}

Results momentum(Call& call) {
  const double alpha = call.real("alpha");
  const bool looks_ahead = call.choice("mode", {"standard", "nesterov"}) == "nesterov";
  return update_each(call, 1, [&](const Update& old) {
    const Value velocity = alpha * old.state[0] + where(old.count > 0, call.real("beta") * old.gradient, old.gradient);
    return std::vector{old.weights - old.rate * (looks_ahead ? old.gradient + alpha * velocity : velocity), velocity};
  });
}

constexpr Operator kOperators[] = {
    {"ai.onnx.preview.training.Adagrad", adagrad},
    {"ai.onnx.preview.training.Adam", adam},
    {"ai.onnx.preview.training.Momentum", momentum},
};

}  // namespace

std::span<const Operator> training_operators() { return kOperators; }

}  // namespace tenon::onnx

// RNN, GRU and LSTM. The inputs of all the steps are multiplied at once, and a loop does only what the state needs.
#include <algorithm>
#include <cctype>

#include "onnx/malformed.h"
#include "onnx/operators.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/movement.h"

namespace tenon::onnx {
namespace {

using Activation = std::function<Value(Value)>;

struct ActivationKind {
  std::string_view name;
  Value (*apply)(Value x, double alpha, double beta);
  int parameters = 0;
  double alpha = 0;
  double beta = 0;
};

constexpr ActivationKind kActivations[] = {
    {"relu", [](Value x, double, double) { return maximum(x, 0); }},
    {"tanh", [](Value x, double, double) { return tanh(x); }},
    {"sigmoid", [](Value x, double, double) { return sigmoid(x); }},
    {"affine", [](Value x, double a, double b) { return x * a + b; }, 2, 1},
    {"leakyrelu", [](Value x, double a, double) { return where(x < 0, x * a, x); }, 1, 0.01},
    {"thresholdedrelu", [](Value x, double a, double) { return where(x > a, x, 0); }, 1, 1},
    {"scaledtanh", [](Value x, double a, double b) { return tanh(x * b) * a; }, 2, 1, 1},
    {"hardsigmoid", [](Value x, double a, double b) { return minimum(maximum(x * a + b, 0), 1); }, 2, 0.2, 0.5},
    {"elu", [](Value x, double a, double) { return where(x < 0, (exp(x) - 1) * a, x); }, 1, 1},
    {"softsign", [](Value x, double, double) { return x / (abs(x) + 1); }},
    {"softplus", [](Value x, double, double) { return maximum(x, 0) + log(exp(-abs(x)) + 1); }},
};

/// The activations of all the directions. Each takes its parameters from the front of what is left of the two lists.
std::vector<Activation> activations_of(Call& call, const std::vector<std::string_view>& usual, int directions) {
  std::vector<std::string_view> names = call.has("activations") ? call.texts("activations") : usual;
  if (names.size() == usual.size() && directions == 2) std::ranges::copy(std::vector(names), std::back_inserter(names));
  if (names.size() < usual.size() * directions)
    malformed("it needs {} activations, but has {}", usual.size() * directions, names.size());
  const auto listed = [&](std::string_view name) { return call.has(name) ? call.reals(name) : std::vector<float>(); };
  std::vector<float> alphas = listed("activation_alpha");
  std::vector<float> betas = listed("activation_beta");
  const auto take_front = [](std::vector<float>& list, double fallback) -> double {
    if (list.empty()) return fallback;
    const float front = list.front();
    list.erase(list.begin());
    return front;
  };
  std::vector<Activation> activations;
  for (const std::string_view name : names) {
    const auto* kind = std::ranges::find_if(kActivations, [&](const ActivationKind& candidate) {
      return std::ranges::equal(name, candidate.name, {}, [](unsigned char letter) { return std::tolower(letter); });
    });
    if (kind == std::end(kActivations)) malformed("there is no activation '{}'", name);
    const double alpha = kind->parameters > 0 ? take_front(alphas, kind->alpha) : 0;
    const double beta = kind->parameters > 1 ? take_front(betas, kind->beta) : 0;
    activations.emplace_back([=](Value x) { return kind->apply(x, alpha, beta); });
  }
  return activations;
}

/// The weights of one direction, and what a cell does with them.
struct Direction {
  Size hidden;
  Value recurrence;                 ///< [gates * hidden, hidden].
  std::optional<Value> state_bias;  ///< Only where it cannot be added to the inputs' beforehand.
  std::optional<Value> peepholes;
  std::span<const Activation> activations;
  std::optional<double> clip;

  /// `count` gates of `x` along `axis`, from number `first`.
  Value gates(Value x, int first, int count = 1, int axis = -1) const {
    return slice(x, axis, {hidden * first, hidden * count});
  }
  Value recur(Value state, int first, int count) const {
    return matmul(state, transpose(gates(recurrence, first, count, 0)));
  }
  Value activate(int which, Value x) const { return activations[which](clip ? minimum(maximum(x, -*clip), *clip) : x); }
};

/// Gives the next states, of which the first is the output, from a step's share of the inputs' product.
using Cell = std::function<Values(const Direction& direction, Value input, const Values& states)>;

struct Recurrence {
  int gates;
  int states;
  std::vector<std::string_view> activations;
  Cell cell;
  bool keeps_state_bias = false;
};

Value with_shape(Value x, const Shape& shape, std::string_view name) {
  const std::string refusal =
      fmt::format("its input {} must be {}, but is {}", name, to_string(shape), to_string(x.type()));
  if (x.rank() != shape.size()) throw Error(refusal);
  for (int axis = 0; axis < x.rank(); ++axis) x = with_size(x, axis, shape[axis], refusal + ": {0} is not {1}");
  return widen(x);
}

Value part(Value x, int number) { return squeeze(slice(x, 0, {number, 1}), 0); }

class Layer {
 public:
  Layer(Call& call, Recurrence recurrence) : call_(call), recurrence_(std::move(recurrence)) {
    const std::string_view way = call.choice("direction", {"forward", "reverse", "bidirectional"});
    directions_ = way == "bidirectional" ? 2 : 1;
    ends_backwards_ = way != "forward";
    batch_first_ = call.flag("layout");
    x_ = widen(call.floats());
    if (x_.rank() != 3) fail("its input X must have 3 axes, but is {}", to_string(x_.type()));
    if (batch_first_) x_ = move_axis(x_, 0, 1);
    hidden_ = call.has("hidden_size") ? call.integer("hidden_size") : call.input(2).size(-1);
    activations_ = activations_of(call, recurrence_.activations, directions_);
    if (!call.has(4)) return;
    const Value lengths = cast(with_shape(call.input(4), {x_.size(1)}, "sequence_lens"), DType::i64);
    const Value fits = (lengths >= 0) & (lengths <= size_value(call.graph(), x_.size(0)));
    lengths_ = unsqueeze(checked(lengths, fits, "one of its sequence_lens is negative or longer than the input"), -1);
  }

  Results run() {
    std::vector<Values> parts(1 + recurrence_.states);
    for (int direction = 0; direction < directions_; ++direction) {
      const Values outputs = run_direction(direction);
      for (size_t output = 0; output < outputs.size(); ++output)
        parts[output].push_back(unsqueeze(outputs[output], -3));
    }
    Results results;
    for (const Values& halves : parts) {
      const Value whole = concat(halves, -3);
      results.emplace_back(cast(batch_first_ ? move_axis(whole, -2, 0) : whole, call_.input().dtype()));
    }
    return results;
  }

 private:
  Value initial_state(int number, int direction) {
    if (!call_.has(5 + number)) return fill(call_.graph(), Scalar::of(x_.dtype(), 0), {x_.size(1), hidden_});
    const Value given = call_.input(5 + number);
    return part(with_shape(batch_first_ ? move_axis(given, 0, 1) : given, {directions_, x_.size(1), hidden_},
                           number == 0 ? "initial_h" : "initial_c"),
                direction);
  }

  /// Each sample's steps backwards, with its padding left at the end.
  Value reversed(Value x) const {
    if (!lengths_) return flip(x, 0);
    const Value step = iota(*x.graph, x.shape(), 0);
    return take_along(x, where(step < *lengths_, *lengths_ - 1 - step, step), 0);
  }

  /// The output of every step, and then the last states.
  Values run_direction(int number) {
    const Size width = hidden_ * recurrence_.gates;
    const size_t functions = recurrence_.activations.size();
    Direction direction{.hidden = hidden_,
                        .recurrence = part(with_shape(call_.input(2), {directions_, width, hidden_}, "R"), number),
                        .activations = std::span(activations_).subspan(number * functions, functions)};
    if (call_.has("clip")) direction.clip = call_.real("clip");
    if (recurrence_.states == 2 && call_.has(7))
      direction.peepholes = part(with_shape(call_.input(7), {directions_, 3 * hidden_}, "P"), number);
    Value inputs =
        matmul(x_, transpose(part(with_shape(call_.input(1), {directions_, width, x_.size(2)}, "W"), number)));
    if (call_.has(3)) {
      const Value biases = reshape(part(with_shape(call_.input(3), {directions_, 2 * width}, "B"), number), {2, width});
      inputs = inputs + (recurrence_.keeps_state_bias ? part(biases, 0) : part(biases, 0) + part(biases, 1));
      if (recurrence_.keeps_state_bias) direction.state_bias = part(biases, 1);
    }
    Values states;
    for (int state = 0; state < recurrence_.states; ++state) states.push_back(initial_state(state, number));
    const bool backwards = ends_backwards_ && number == directions_ - 1;
    Values outputs = iterate(direction, backwards ? reversed(inputs) : inputs, states);
    if (backwards) outputs[0] = reversed(outputs[0]);
    // As in ONNX Runtime, a sample without steps ends in zeros.
    for (size_t state = 1; lengths_ && state < outputs.size(); ++state)
      outputs[state] = where(*lengths_ > 0, outputs[state], 0);
    return outputs;
  }

  Values iterate(const Direction& direction, Value inputs, const Values& states) const {
    const LoopBody step = [&](const Size& turn, const Values& before) {
      Values after = recurrence_.cell(direction, squeeze(slice(inputs, 0, {turn, 1}), 0), before);
      after.push_back(after[0]);
      if (!lengths_) return after;
      const Value active = size_value(*inputs.graph, turn) < *lengths_;
      for (size_t state = 0; state < before.size(); ++state) after[state] = where(active, after[state], before[state]);
      after.back() = where(active, after.back(), 0);
      return after;
    };
    // A model that is fed a step at a time needs no loop.
    Values results = inputs.size(0) == 1 ? step(0, states) : loop(*inputs.graph, {inputs.size(0), states}, step);
    if (inputs.size(0) == 1) results.back() = unsqueeze(results.back(), 0);
    std::rotate(results.begin(), results.end() - 1, results.end());
    return results;
  }

  Call& call_;
  Recurrence recurrence_;
  int directions_;
  bool ends_backwards_;
  bool batch_first_;
  Value x_;  ///< [steps, batch, features].
  Size hidden_;
  std::vector<Activation> activations_;
  std::optional<Value> lengths_;  ///< [batch, 1].
};

Results simple(Call& call) {
  const Cell cell = [](const Direction& d, Value input, const Values& states) {
    return Values{d.activate(0, d.recur(states[0], 0, 1) + input)};
  };
  return Layer(call, {1, 1, {"Tanh"}, cell}).run();
}

Results gated(Call& call) {
  const bool linear_before_reset = call.flag("linear_before_reset");
  const Cell cell = [=](const Direction& d, Value input, const Values& states) {
    const Value h = states[0];
    Value from_state = d.recur(h, 0, linear_before_reset ? 3 : 2);
    if (d.state_bias) from_state = from_state + *d.state_bias;
    const Value update = d.activate(0, d.gates(from_state, 0) + d.gates(input, 0));
    const Value reset = d.activate(0, d.gates(from_state, 1) + d.gates(input, 1));
    const Value recalled = linear_before_reset ? reset * d.gates(from_state, 2) : d.recur(reset * h, 2, 1);
    return Values{(1 - update) * d.activate(1, recalled + d.gates(input, 2)) + update * h};
  };
  return Layer(call, {3, 1, {"Sigmoid", "Tanh"}, cell, linear_before_reset}).run();
}

Results long_short_term(Call& call) {
  const bool coupled = call.flag("input_forget");
  const Cell cell = [=](const Direction& d, Value input, const Values& states) {
    // The gates are input, output, forget and candidate, and the peepholes are those of the first three.
    const Value sums = d.recur(states[0], 0, 4) + input;
    const auto gate = [&](int which, Value c) {
      return d.activate(0,
                        d.peepholes ? d.gates(sums, which) + d.gates(*d.peepholes, which) * c : d.gates(sums, which));
    };
    const Value admitted = gate(0, states[1]);
    const Value c =
        (coupled ? 1 - admitted : gate(2, states[1])) * states[1] + admitted * d.activate(1, d.gates(sums, 3));
    return Values{gate(1, c) * d.activations[2](c), c};
  };
  return Layer(call, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, cell}).run();
}

constexpr Operator kOperators[] = {
    {"GRU", gated},
    {"LSTM", long_short_term},
    {"RNN", simple},
};

}  // namespace

std::span<const Operator> recurrent_operators() { return kOperators; }

}  // namespace tenon::onnx

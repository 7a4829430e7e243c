#include "fuzz/graph_check.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "autodiff/gradient.h"
#include "common/expectation.h"
#include "common/random.h"
#include "driver/compiled.h"
#include "fuzz/graph_copies.h"
#include "ir/verify.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "reference/interpreter.h"

namespace tenon::test {
namespace {

constexpr rlim_t kMostSeconds = 120;
constexpr double kStep = 1e-6;

/// What the child process tells its parent.
struct Findings {
  std::array<char, 2048> fault;
  int64_t gradients;
  int64_t slopes;
};

/// The weight of an output's element in the sum that is differentiated. It is exact in every type.
double weight_at(int64_t position) { return static_cast<double>(position % 7) - 2.5; }

Value weights_like(Value y) {
  const Value position = reshape(iota(*y.graph, {product(y.shape())}, 0), y.shape());
  return cast(cast(remainder(position, 7), DType::f32) - 2.5, y.dtype());
}

/// The graph with one more output for each input of floats, if it has an output of floats.
Graph with_gradients(Graph graph) {
  Values ys;
  Values weights;
  Values xs;
  for (const Output& output : graph.outputs()) {
    if (is_float(graph[output.node].type.dtype))
      weights.push_back(weights_like(ys.emplace_back(Value{&graph, output.node})));
  }
  for (const Input& input : graph.inputs()) {
    if (is_float(graph[input.node].type.dtype)) xs.push_back({&graph, input.node});
  }
  if (ys.empty() || xs.empty()) return graph;
  for (const Value& slope : gradients(ys, weights, xs))
    graph.add_output(fmt::format("slope{}", graph.outputs().size()), slope.id);
  verify(graph);
  return graph;
}

bool has_loop(const Graph& graph) {
  for (int32_t index = 0; index < graph.size(); ++index) {
    if (graph[{index}].op == Op::loop) return true;
  }
  return false;
}

/// An expectation cannot measure inside a loop, which the gradient of attention is unless its queries are known to be
/// few. So each trial has an oracle for its own sizes, and with many queries only the graph itself is compiled.
std::string compiled_fault(const RandomGraph& made, Findings& findings) {
  Graph graph = with_gradients(made.graph);
  std::vector<Graph> oracles(made.trials.size(), graph);
  for (size_t which = 0; which < oracles.size() && has_loop(graph); ++which)
    oracles[which] = with_gradients(with_sizes(made.graph, made.trials[which].symbols));
  if (std::ranges::any_of(oracles, has_loop)) oracles.assign(oracles.size(), graph = made.graph);
  findings.gradients = std::ssize(graph.outputs()) - std::ssize(made.graph.outputs());

  CompileOptions options = checked_options();
  options.no_cache = true;
  const Model model(graph, options);
  for (size_t which = 0; which < oracles.size(); ++which) {
    const Trial& trial = made.trials[which];
    const std::string fault =
        Expectation(oracles[which], trial.inputs, trial.symbols).fault_in(run_in_order(model, trial.inputs));
    if (!fault.empty()) return fmt::format("compiled code is wrong: trial {}, {}", which, fault);
  }
  return "";
}

/// The floats of `inputs` moved by `step` in the direction that `seed` stands for.
std::vector<Tensor> moved(std::vector<Tensor> inputs, double step, uint64_t seed) {
  Random random(seed);
  for (Tensor& x : inputs) {
    if (!is_float(x.dtype())) continue;
    x = in_f64(x);
    for (int64_t at = 0; at < x.count(); ++at)
      x.set(at, Scalar::of(DType::f64, x.at(at).to_double() + step * random.within(1)));
  }
  return inputs;
}

struct Sum {
  double value = 0;
  double scale = 0;  ///< The sum of the sizes of its terms.
};

Sum weighed(std::span<const Tensor> outputs) {
  Sum sum;
  for (const Tensor& y : outputs) {
    for (int64_t at = 0; is_float(y.dtype()) && at < y.count(); ++at) {
      const double term = y.at(at).to_double() * weight_at(at);
      sum = {sum.value + term, sum.scale + std::abs(term)};
    }
  }
  return sum;
}

/// Whether a value is NaN, which spoils gradients even if no output shows it, or is so large that it swallows a step.
bool meets_extremes(const Graph& graph, const std::vector<Tensor>& inputs) {
  bool found = false;
  interpret(graph, inputs, {}, [&](NodeId id, std::span<const Tensor>, const SymbolValues&, Tensor& value) {
    // A query that sees no key has weights of NaN, which values without columns do not show.
    found |= value.count() == 0 && graph[id].is(Composite::attention);
    for (int64_t at = 0; at < value.count(); ++at) {
      const double size = std::abs(value.at(at).to_double());
      found |= std::isnan(size) || (std::isfinite(size) && size > 1e30);
    }
  });
  return found;
}

/// Holds the gradients in f64 to the difference quotients along one direction, unless those show a corner or a jump.
std::string slope_fault(const Graph& narrow, const Trial& trial, Findings& findings) {
  const Graph graph = in_f64(narrow);
  // The trials like ties, at which slopes jump.
  const std::vector<Tensor> inputs = moved(trial.inputs, 0.01, 1);
  const std::vector<Tensor> results = interpret(with_gradients(graph), inputs);
  const size_t count = graph.outputs().size();
  const Sum here = weighed(std::span(results).first(count));
  const double ahead = (weighed(interpret(graph, moved(inputs, kStep, 2))).value - here.value) / kStep;
  const double behind = (here.value - weighed(interpret(graph, moved(inputs, -kStep, 2))).value) / kStep;

  Random random(2);
  double along = 0;
  for (const Tensor& slope : std::span(results).subspan(count)) {
    for (int64_t at = 0; at < slope.count(); ++at) along += slope.at(at).to_double() * random.within(1);
  }
  const double tolerance = 1e-5 * (1 + std::abs(ahead)) + 1e-7 * here.scale;
  if (!std::isfinite(here.scale) || !(std::abs(ahead - behind) < tolerance)) return "";
  const bool agrees = std::abs(along - ahead) < 10 * tolerance;
  if (!agrees && meets_extremes(graph, inputs)) return "";
  findings.slopes = std::ssize(results) - static_cast<int64_t>(count);
  if (agrees) return "";
  return fmt::format("a gradient is wrong: the slope is {}, but the difference quotient is {}", along, ahead);
}

std::string fault_in(const RandomGraph& made, Findings& findings) {
  try {
    const std::string fault = compiled_fault(made, findings);
    return fault.empty() ? slope_fault(made.graph, made.trials[0], findings) : fault;
  } catch (const Error& error) {
    return fmt::format("it is refused: {}", error.what());
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace

Verdict judge(const RandomGraph& made) {
  void* shared = mmap(nullptr, sizeof(Findings), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  expect(shared != MAP_FAILED, "a page can be mapped");
  Findings& findings = *static_cast<Findings*>(shared);
  const pid_t child = fork();
  if (child == 0) {
    const rlimit seconds{kMostSeconds, kMostSeconds};
    setrlimit(RLIMIT_CPU, &seconds);
    fault_in(made, findings).copy(findings.fault.data(), findings.fault.size() - 1);
    _exit(0);
  }
  int status = 0;
  expect(child > 0 && waitpid(child, &status, 0) == child, "a process can be started");
  Verdict verdict{findings.fault.data(), findings.gradients, findings.slopes};
  if (status != 0) verdict.fault = fmt::format("its process ended with the status {}", status);
  munmap(shared, sizeof(Findings));
  return verdict;
}

}  // namespace tenon::test

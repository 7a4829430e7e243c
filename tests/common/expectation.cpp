#include "common/expectation.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "common/compare.h"
#include "common/random.h"
#include "reference/interpreter.h"

namespace tenon::test {
namespace {

constexpr int kTrials = 4;
/// How many times the largest change that noise made is allowed.
constexpr double kMargin = 8;

/// The relative size of the noise: one unit for the halves, which are only rounded to, and several for the others.
double noise_of(DType dtype) {
  if (is_half(dtype)) return dtype == DType::f16 ? 0x1p-9 : 0x1p-6;
  return dtype == DType::f32 ? 0x1p-20 : 0x1p-49;
}

/// Whether the node's value depends on the order in which floats are combined.
bool depends_on_order(const Node& node) {
  if (!is_float(node.type.dtype)) return false;
  if (node.op == Op::call || node.op == Op::contract) return true;
  const bool rounds = node.function == Function::add || node.function == Function::multiply;
  return (node.op == Op::reduce || node.op == Op::scan) && rounds && !node.strict;
}

/// Whether a pass may put other arithmetic in the node's place, as it does for GELU and for small powers.
bool may_be_rewritten(const Node& node) {
  return !node.strict && (node.is(Function::erf) || node.is(Function::tanh) || node.is(Function::pow));
}

/// Whether the node is a greatest or least element, which its gradient finds again by equality.
bool picks_an_element(const Node& node) {
  return node.op == Op::reduce && (node.function == Function::max || node.function == Function::min);
}

/// Trials come in pairs with opposite noise, so that a value on the edge of a flat stretch leaves it in one of them.
class Noise {
 public:
  explicit Noise(int trial) : random_(trial / 2), sign_(trial % 2 == 0 ? 1 : -1) {}

  Tensor on(const Tensor& x) {
    if (!is_float(x.dtype())) return x;
    Tensor result = Tensor::allocate(x.dtype(), x.extents());
    const double size = sign_ * noise_of(x.dtype());
    for (int64_t position = 0, count = x.count(); position < count; ++position) {
      const double noise = random_.within(0.5);
      const double factor = 1 + size * (noise + std::copysign(0.5, noise));
      result.set(position, Scalar::of(x.dtype(), x.at(position).to_double() * factor));
    }
    return result;
  }

 private:
  Random random_;
  double sign_;
};

/// Every live node's value, with the exact ones taken from `clean` if there is noise.
std::vector<Tensor> node_values(const Graph& graph, const SymbolValues& symbols, std::vector<Tensor> values,
                                Noise* noise) {
  const std::vector<bool> live = live_nodes(graph);
  const std::vector<bool> exact = exact_nodes(graph);
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    if (!live[index] || node.op == Op::input || (noise != nullptr && exact[index])) continue;
    std::vector<Tensor> operands;
    for (const NodeId operand : node.operands) {
      // Noise on a sum's terms shows how much of it cancels. Attention's masks are not terms.
      const bool is_term = noise != nullptr && depends_on_order(node) && operands.size() < 3;
      operands.push_back(is_term ? noise->on(values[operand.index]) : values[operand.index]);
    }
    values[index] = interpret_node(node, operands, symbols);
    if (noise != nullptr && !node.is_view() && !picks_an_element(node)) values[index] = noise->on(values[index]);
  }
  return values;
}

}  // namespace

std::vector<bool> exact_nodes(const Graph& graph) {
  std::vector<bool> exact(graph.size());
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    exact[index] = !depends_on_order(node) && !may_be_rewritten(node) &&
                   std::ranges::all_of(node.operands, [&](NodeId operand) -> bool { return exact[operand.index]; });
  }
  return exact;
}

Expectation::Expectation(const Graph& graph, const std::vector<Tensor>& inputs, const SymbolValues& symbols) {
  std::vector<Tensor> clean(graph.size());
  for (size_t position = 0; position < inputs.size(); ++position) {
    clean[graph.inputs()[position].node.index] = inputs[position];
  }
  clean = node_values(graph, symbols, clean, nullptr);
  for (const Output& output : graph.outputs()) wanted_.push_back({clean[output.node.index]});

  const std::vector<bool> exact = exact_nodes(graph);
  for (int trial = 0; trial < kTrials; ++trial) {
    Noise noise(trial);
    const std::vector<Tensor> noisy = node_values(graph, symbols, clean, &noise);
    for (size_t which = 0; which < wanted_.size(); ++which) {
      const int32_t index = graph.outputs()[which].node.index;
      if (exact[index]) continue;
      Wanted& wanted = wanted_[which];
      // A result that underflows has no relative accuracy.
      wanted.tolerance = std::max(wanted.tolerance, std::pow(noise_of(wanted.value.dtype()), 2));
      for (int64_t position = 0, count = wanted.value.count(); position < count; ++position) {
        const double before = wanted.value.at(position).to_double();
        const double after = noisy[index].at(position).to_double();
        if (std::isfinite(after - before)) {
          wanted.tolerance = std::max(wanted.tolerance, kMargin * std::fabs(after - before));
        } else if (after != before && !(std::isnan(after) && std::isnan(before))) {
          wanted.unstable.push_back(position);
        }
      }
    }
  }
}

std::string Expectation::fault_in(const std::vector<Tensor>& outputs) const {
  if (outputs.size() != wanted_.size()) return fmt::format("there are {} outputs", outputs.size());
  for (size_t which = 0; which < outputs.size(); ++which) {
    const Wanted& wanted = wanted_[which];
    Tensor got = outputs[which].clone();
    if (got.dtype() == wanted.value.dtype() && got.extents() == wanted.value.extents()) {
      for (const int64_t position : wanted.unstable) got.set(position, wanted.value.at(position));
    }
    const std::string fault = difference(got, wanted.value, wanted.tolerance);
    if (!fault.empty()) return fmt::format("output {}: {}", which, fault);
  }
  return "";
}

}  // namespace tenon::test

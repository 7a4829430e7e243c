#include "backend/triton/dialect.h"

#include <fmt/core.h>

#include <algorithm>

#include "backend/torch/expressions.h"
#include "backend/torch/layers.h"
#include "backend/triton/generators.h"
#include "ops/composite.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::triton {
namespace {

using torch::Texts;

bool has_code_for_all(const Graph& graph) {
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    if (node.op == Op::scan || node.op == Op::scatter || node.op == Op::sort || !has_code(node)) return false;
    if (!node.is(Composite::attention)) continue;
    const auto fits = [](const Size& features) { return at_most(features, kMostFeatures) == Truth::yes; };
    if (!fits(node.shape().back()) || !fits(graph.operand(node).shape().back()) || !has_code_for_all(*node.body))
      return false;
  }
  return true;
}

/// The operations of a unit, for a comment.
std::string contents_of(const Graph& graph) {
  Texts names;
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    if (!node.operands.empty() && !node.is_view() && std::ranges::count(names, name_of(node)) == 0)
      names.push_back(name_of(node));
  }
  return names.empty() ? "a copy" : join(names, ", ");
}

std::string definition_of(const std::string& name, const Unit& unit, Lowering& lowering) {
  Texts parameters = {"result"};
  for (const Input& input : unit.graph.inputs()) parameters.push_back(input.name);
  if (!lowering.faults().empty()) parameters.emplace_back("faults");
  for (size_t position = 0; position < unit.parameter_count; ++position)
    parameters.push_back(fmt::format("size{}", position));
  const std::string summary =
      fmt::format("# {}: {}\n", to_string(unit.graph[unit.graph.outputs()[0].node].type), contents_of(unit.graph));
  return fmt::format("@triton.jit\ndef {}({}):\n{}", name, join(parameters, ", "),
                     torch::indented(summary + lowering.kernel().text(), 1));
}

/// The tensor that the kernel fills. An epilogue that ends in a pad writes only its middle.
std::string result_tensor(torch::Body& body, const Call& call) {
  const Node& node = call.unit.graph[call.unit.graph.outputs()[0].node];
  Type type = node.type;
  for (Size& size : type.shape) size = in_model_terms(call, size);
  if (node.op == Op::pad && call.unit.generator != Generator::loops)
    return full(body, type, torch::literal(node.scalar));
  return fmt::format("torch.empty({}, dtype={}, device=device)", torch::tuple(body.sizes(type.shape)),
                     torch::torch_type(torch::carrier_of(type.dtype)));
}

std::optional<torch::Body::Writer> write_kernel(torch::Module& module, const Call& call) {
  const Unit& unit = call.unit;
  const bool sums_integers = unit.generator == Generator::contraction && !is_float(unit.graph[unit.anchor].type.dtype);
  const Generator generator = sums_integers ? Generator::loops : unit.generator;
  if (generator > Generator::attention || !has_code_for_all(unit.graph)) return std::nullopt;
  if (product(unit.graph[unit.anchor].shape()) == 0)
    return [call](torch::Body& body) { return result_tensor(body, call); };

  Lowering lowering(module, unit);
  const Size programs = generator == Generator::loops         ? write_loops(lowering)
                        : generator == Generator::contraction ? write_contraction(lowering, unit.anchor)
                                                              : write_attention(lowering, unit.anchor);
  const std::string name =
      module.function(call.key, fmt::format("{}_kernel", name_of(generator)),
                      [&](const std::string& chosen) { return definition_of(chosen, unit, lowering); });
  return [call, name, programs, faults = lowering.faults()](torch::Body& body) {
    std::string code =
        fmt::format("launch({}, {}, {}, [{}]", name, body.size(in_model_terms(call, programs)),
                    result_tensor(body, call), join(call.arguments, ", ", [&](NodeId id) { return body.tensor(id); }));
    if (!call.parameters.empty()) code += fmt::format(", sizes=[{}]", join(body.sizes(call.parameters), ", "));
    const auto entry = [&](const Fault& fault) {
      return torch::tuple({torch::string_literal(fault.message), body.size(in_model_terms(call, fault.size))});
    };
    if (!faults.empty()) code += fmt::format(", faults=[{}]", join(faults, ", ", entry));
    return code + ")";
  };
}

std::optional<torch::Body::Writer> require_kernel(torch::Module& module, const Call& call) {
  if (std::optional<torch::Body::Writer> writer = write_kernel(module, call)) return writer;
  const Node& anchor = call.unit.graph[call.unit.anchor];
  throw Error(
      locate(anchor.origin, "Triton has no kernel for this " + name_of(anchor) + ", and fallback is switched off"));
}

}  // namespace

Graph decompose_for_triton(const Graph& graph) {
  return torch::decompose_unless(graph, [](const Graph& within, const Node& node) {
    return node.is(Composite::attention) && has_generator(within, node);
  });
}

torch::Dialect dialect(Fallback fallback) {
  return {.name = "triton",
          .imports = "import triton\nimport triton.language as tl\n",
          .source = "triton/python/kernels.py",
          .choose_device = "triton_device",
          .kernels = fallback == Fallback::refused ? require_kernel : write_kernel};
}

}  // namespace tenon::triton

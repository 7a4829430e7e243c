#include "backend/gpu/generators.h"

#include <fmt/core.h>

#include <algorithm>

#include "backend/gpu/emit.h"
#include "backend/gpu/schedules.h"
#include "plan/rows.h"

namespace tenon::gpu {
namespace {

bool has_node(const Graph& graph, const std::function<bool(const Node&)>& test) {
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    if (test(node) || (node.body && has_node(*node.body, test))) return true;
  }
  return false;
}

/// Whether the node rounds as IEEE 754 says only with help, in a language that lets a GPU estimate it.
bool needs_exact_rounding(const Node& node) {
  return node.strict && node.type.dtype == DType::f32 && (node.is(Function::divide) || node.is(Function::sqrt));
}

Kernel kernel_of(const Unit& unit, const Device& device) {
  const Node& anchor = unit.graph[unit.anchor];
  if (product(anchor.shape()) == 0) return {.needs = {.tasks = 0}, .threads = 1};
  if (unit.generator == Generator::contraction) return generate_contraction(unit, device);
  if (unit.generator == Generator::attention) return generate_attention(unit, device);
  if (anchor.op == Op::scan) return generate_scan(unit, device);
  if (anchor.op == Op::scatter) return generate_scatter(unit, device);
  if (anchor.op == Op::sort) return generate_sort(unit, device);
  return has_node(unit.graph, is_row_reduction) ? generate_rows(unit, device) : generate_elements(unit, device);
}

}  // namespace

int usual_threads(const Device& device) { return device.most_threads < 256 ? 128 : 256; }

int memory_lanes(const Unit& unit) {
  const Node& result = unit.graph[unit.graph.outputs()[0].node];
  int widest = std::max(size_of(result.type.dtype), 2);
  for (const Input& input : unit.graph.inputs()) {
    const Node& node = unit.graph[input.node];
    if (estimate(product(node.shape())) >= estimate(product(result.shape())))
      widest = std::max(widest, size_of(node.type.dtype));
  }
  return 16 / widest;
}

bool is_few(const Size& threads, const Device& device) {
  constexpr int kBusyThreads = 512;
  return estimate(threads) < device.multiprocessors * kBusyThreads;
}

std::optional<std::string> refusal(const Unit& unit, const Device& device) {
  if (unit.generator > Generator::attention) return fmt::format("a GPU has no {} generator", name_of(unit.generator));
  if (device.has_f64) return std::nullopt;
  if (has_node(unit.graph, needs_exact_rounding)) return "the device has no f64, which exact quotients and roots need";
  const Kernel kernel = kernel_of(unit, device);
  const auto is_double = [](const kernel::Instruction& instruction) { return instruction.type.element == DType::f64; };
  if (std::ranges::any_of(kernel.instructions, is_double)) return "the device has no f64";
  return std::nullopt;
}

Source generate(const Unit& unit, const Device& device) {
  Kernel kernel = kernel_of(unit, device);
  const Signature signature{.buffers = unit.graph.inputs().size() + unit.graph.outputs().size(),
                            .parameters = unit.parameter_count,
                            .rounds_exactly = has_node(unit.graph, needs_exact_rounding)};
  std::string text = emit(kernel, signature, device);
  return {std::move(text), kernel.threads, kernel.shared_bytes, std::move(kernel.needs), starts_early(device)};
}

std::string print_kernel(const Unit& unit, const Device& device) { return kernel::print(kernel_of(unit, device)); }

}  // namespace tenon::gpu

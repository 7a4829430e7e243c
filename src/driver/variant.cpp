#include "driver/variant.h"

#include <algorithm>
#include <map>
#include <utility>

#include "ir/print.h"
#include "kernel/body.h"
#include "opt/specialize.h"
#include "plan/memory.h"
#include "plan/rows.h"
#include "support/hash.h"

namespace tenon {
namespace {

/// Whether a long product reads its left operand in place through more than reshapes. Its chunks then end with the
/// runs that the generator can prove, and with constant sizes it may prove others.
bool is_chunked_by_runs(const Graph& graph, const Node& node) {
  if (!node.is(Composite::packed_contract)) return false;
  const Node* left = &graph.operand(node);
  const int64_t depth = left->shape().back().constant().value_or(left->op == Op::transpose ? INT64_MAX : 0);
  if (depth <= kernel::kDepthChunk) return false;
  while (left->op == Op::reshape) left = &graph.operand(*left);
  return left->is_view();
}

/// The lengths of the sums that are written in another way, which may round differently, when they are constant.
/// Sums along a row and over attention's keys have one form for every length.
Shape lengths_that_shape_sums(const Graph& graph) {
  Shape lengths;
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    if (node.op == Op::reduce && !is_row_reduction(node)) lengths.push_back(graph.operand(node).shape()[node.axis()]);
    if (node.op == Op::contract || node.is(Composite::packed_contract))
      lengths.push_back(graph.operand(node).shape().back());
  }
  return lengths;
}

/// The unit with each parameter filled in that bears on no rounding, if it has such a one.
std::optional<Call> with_parameters(const Unit& unit, const SymbolValues& values) {
  if (is_chunked_by_runs(unit.graph, unit.graph[unit.anchor])) return std::nullopt;
  const Shape lengths = lengths_that_shape_sums(unit.graph);
  Assumptions assumptions;
  for (size_t position = 0; position < unit.parameter_count; ++position) {
    const std::string name = parameter_name(position);
    const auto has_it = [&](const Size& length) {
      return any_atom(length, [&](const Atom& atom) { return atom.name == name; });
    };
    if (std::ranges::none_of(lengths, has_it)) assumptions.symbols[name] = values.at(name);
  }
  if (assumptions.symbols.empty()) return std::nullopt;
  Call call{.unit = {unit.generator, specialize(unit.graph, assumptions), unit.anchor, unit.parameter_count,
                     unit.weights, unit.in_place}};
  call.key = content_key(print(call.unit.graph, {.origins = false}));
  return call;
}

/// Whether any value of the unit is empty. The plan does not launch a kernel for an empty result.
bool has_empty_value(const Graph& graph, const SymbolValues& values) {
  for (int32_t index = 0; index < graph.size(); ++index) {
    for (const Size& size : graph[{index}].shape()) {
      if (substitute(size, values).constant().value_or(0) <= 0) return true;
    }
  }
  return false;
}

}  // namespace

Variant::Variant(std::shared_ptr<const VariantSource> source, const SymbolValues& values)
    : source_(std::move(source)), substitutes_(source_->launches.size()) {
  std::map<std::pair<int32_t, Extents>, size_t> numbers;
  for (int32_t step = 0; step < std::ssize(source_->launches); ++step) {
    auto [original, parameters] = source_->launches[step];
    for (Size& parameter : parameters) parameter = substitute(parameter, values);
    const std::optional<Extents> extents = static_extents(parameters);
    if (original == kNoKernel || parameters.empty() || !extents) continue;
    const auto [known, is_new] = numbers.try_emplace({original, *extents}, pending_.size());
    if (is_new) pending_.push_back({original, parameters});
    pending_[known->second].launches.push_back(step);
  }
}

bool Variant::compile_next() {
  if (pending_.empty()) return false;
  Kernel kernel = std::move(pending_.back());
  pending_.pop_back();
  if (compile(kernel)) kernels_.push_back(std::move(kernel));
  return !pending_.empty();
}

bool Variant::compile(Kernel& kernel) {
  const auto& [unit, faults] = source_->kernels[kernel.original];
  SymbolValues values = {{thread_count().atom()->name, source_->threads}};
  for (size_t position = 0; position < kernel.parameters.size(); ++position)
    values[parameter_name(position)] = kernel.parameters[position].offset();
  if (has_empty_value(unit.graph, values)) return false;
  const std::optional<Call> call = with_parameters(unit, values);
  if (!call) return false;
  std::vector<Timing> timings;
  const KernelCode code = kernel_code(std::vector{&*call}, source_->target, source_->cache, 1, timings);
  const KernelNeeds& needs = code.needs[0];
  // The plan has the messages for the original's faults, in its order.
  if (needs.faults != faults) return false;
  const int64_t tasks = evaluate({needs.tasks}, values)[0];
  const int64_t scratch = evaluate({round_up(needs.scratch_bytes, kBufferAlignment)}, values)[0];
  kernel.code = std::make_unique<cpu::LoadedCode>(code.objects);
  scratch_bytes_ = std::max(scratch_bytes_, scratch);
  for (const int32_t step : kernel.launches) substitutes_[step] = {kernel.code->kernels()[0], tasks};
  return true;
}

std::vector<std::vector<int32_t>> Variant::launches() const {
  std::vector<std::vector<int32_t>> launches;
  for (const Kernel& kernel : kernels_) launches.push_back(kernel.launches);
  return launches;
}

void Variant::keep(const std::vector<bool>& kept) {
  for (size_t number = 0; number < kernels_.size(); ++number) {
    if (kept[number]) continue;
    for (const int32_t step : kernels_[number].launches) substitutes_[step] = {};
    kernels_[number].code = nullptr;
  }
  std::erase_if(kernels_, [](const Kernel& kernel) { return !kernel.code; });
}

}  // namespace tenon

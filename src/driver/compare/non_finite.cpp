#include "driver/compare/non_finite.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "driver/compare/deviation.h"
#include "support/display.h"
#include "support/text.h"

namespace tenon {
namespace {

struct Occurrences {
  int64_t count = 0;
  int64_t first = 0;
};

/// By the number of each `NonFinite`.
std::array<Occurrences, 2> occurrences_in(const Tensor& tensor) {
  constexpr uint32_t kExponent = 0x7f800000;
  std::array<Occurrences, 2> found{};
  if (!is_float(tensor.dtype()) && !is_small(tensor.dtype())) return found;
  const bool is_single = tensor.dtype() == DType::f32;
  const std::byte* data = tensor.data();
  for (int64_t position = 0, count = tensor.count(); position < count; ++position) {
    uint32_t bits = kExponent;
    if (is_single) std::memcpy(&bits, data + position * sizeof bits, sizeof bits);
    if ((bits & kExponent) != kExponent) continue;
    const double number = tensor.at(position).to_double();
    if (std::isfinite(number)) continue;
    Occurrences& kind = found[static_cast<size_t>(std::isnan(number) ? NonFinite::nan : NonFinite::infinity)];
    if (kind.count++ == 0) kind.first = position;
  }
  return found;
}

std::string explanation(const Node& node, std::span<const Tensor> operands, int64_t position) {
  if (node.op == Op::result) return ", from inside the branch or the loop";
  if (node.op == Op::input) return ", in what was given";
  if (node.operands.empty()) return ", in a constant";
  if (node.op != Op::map) return "";
  const auto element = [&](const Tensor& operand) { return to_string(operand.at(position)); };
  return fmt::format(", from {}({})", name_of(node), join(operands, ", ", element));
}

}  // namespace

void NonFiniteValues::see(NodeId id, std::span<const Tensor> operands, const Tensor& interpreted,
                          const Tensor* compiled) {
  const Tensor& value = compiled != nullptr ? *compiled : interpreted;
  const std::array<Occurrences, 2> all = occurrences_in(value);
  for (const NonFinite kind : {NonFinite::nan, NonFinite::infinity}) {
    const auto [count, first] = all[static_cast<size_t>(kind)];
    if (count == 0) continue;
    carriers_.emplace(kind, id);
    const bool is_expected = compiled == nullptr || occurrences_in(interpreted)[static_cast<size_t>(kind)].count > 0;
    if (is_expected && carrier_for(id, kind).valid()) continue;
    causes_[{kind, id}] = fmt::format(
        "{} of {}, the first at {}{}", count, counted(value.count(), "element"), position_text(first, value.extents()),
        is_expected ? explanation(graph_[id], operands, first) : ", in compiled code alone");
  }
}

NodeId NonFiniteValues::carrier_for(NodeId id, NonFinite kind) const {
  const Node& node = graph_[id].op == Op::result ? graph_.operand(graph_[id]) : graph_[id];
  NodeId last;
  for (const NodeId operand : node.operands) {
    if (carriers_.contains({kind, operand})) last = std::max(last, operand);
  }
  return last;
}

std::optional<NonFiniteValues::Cause> NonFiniteValues::cause_in(NodeId id, NonFinite kind) const {
  if (!carriers_.contains({kind, id})) return std::nullopt;
  while (!causes_.contains({kind, id})) id = carrier_for(id, kind);
  return Cause{id, causes_.at({kind, id})};
}

std::optional<NonFiniteValues::Cause> NonFiniteValues::cause_before(NodeId id, NonFinite kind) const {
  return cause_in(carrier_for(id, kind), kind);
}

std::optional<NonFiniteValues::Cause> NonFiniteValues::first_cause(NonFinite kind) const {
  const auto first = causes_.lower_bound({kind, NodeId{}});
  if (first == causes_.end() || first->first.first != kind) return std::nullopt;
  return Cause{first->first.second, first->second};
}

}  // namespace tenon

// Giving the products of f32 numbers operands of bf16.
#include <algorithm>
#include <map>
#include <ranges>

#include "ir/rewrite.h"
#include "ops/elementwise.h"
#include "ops/linear.h"
#include "opt/passes.h"

namespace tenon {
namespace {

constexpr size_t kLongestViewChain = 32;

/// The views and pads that lead to `value`, from the last back. A slice ends them, as it leaves less to round.
std::vector<Value> arrangement_of(Value value) {
  std::vector<Value> steps;
  for (; steps.size() < kLongestViewChain; value = value.operand()) {
    const Node& node = value.node();
    if (node.op == Op::slice || (!node.is_view() && node.op != Op::pad)) break;
    steps.push_back(value);
  }
  return steps;
}

/// Whether the rows are patches of an odd length, as those of a colour image are. No pair of them could be read in
/// place.
bool has_odd_patches(Value left) {
  return mod(left.size(-1), 2) == 1 &&
         std::ranges::any_of(arrangement_of(left), [](Value step) { return step.node().op == Op::window; });
}

/// Rounds values where they are computed, ahead of their views, so that they are stored as bf16.
class Rounder {
 public:
  Value round(Value value) {
    const std::vector<Value> steps = arrangement_of(value);
    const Value source = steps.empty() ? value : steps.back().operand();
    const bool was_widened = source.node().is(Function::cast) && source.operand().dtype() == DType::bf16;
    if (!rounded_.contains(source.id)) rounded_[source.id] = was_widened ? source.operand() : cast(source, DType::bf16);
    for (const Value step : std::views::reverse(steps)) {
      if (rounded_.contains(step.id)) continue;
      Node node = step.node();
      node.type.dtype = DType::bf16;
      if (node.op == Op::pad) node.scalar = Scalar::of(DType::bf16, node.scalar.to_double());
      rounded_[step.id] = emit(std::move(node), {rounded_.at(step.operand().id)});
    }
    return rounded_.at(value.id);
  }

 private:
  std::map<NodeId, Value> rounded_;
};

}  // namespace

Graph use_bf16_products(const Graph& graph) {
  Rounder rounder;
  return rewrite(graph, [&](Rewriting& rewriting, NodeId id) {
    Node node = rewriting.carry(id);
    if (node.op != Op::contract || node.type.dtype != DType::f32 || node.strict)
      return rewriting.to.add(std::move(node));
    const Value left{&rewriting.to, node.operands[0]};
    if (has_odd_patches(left)) return rewriting.to.add(std::move(node));
    const Value rounded = rounder.round(left);
    return widening_contract(rounded, rounder.round({&rewriting.to, node.operands[1]})).id;
  });
}

}  // namespace tenon

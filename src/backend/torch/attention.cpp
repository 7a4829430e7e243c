// Attention in PyTorch.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "backend/torch/expressions.h"
#include "support/text.h"

namespace tenon::torch {
namespace {

/// A score that is the product times a number, under at most one mask, as PyTorch's attention takes it.
struct PlainScore {
  double scale = 1;
  NodeId mask;         ///< A node of the formula that is added to the score, or is bool.
  bool hides = false;  ///< The mask is true where a key cannot be seen.
};

/// What a node of the formula depends on, at most.
enum class Source : uint8_t { numbers, extras, product };

std::vector<Source> sources_of(const Graph& formula) {
  std::vector<Source> sources;
  for (int32_t index = 0; index < formula.size(); ++index) {
    const Node& node = formula[{index}];
    Source source = node.op != Op::input ? Source::numbers : node.axis() == 0 ? Source::product : Source::extras;
    for (const NodeId operand : node.operands) source = std::max(source, sources[operand.index]);
    sources.push_back(source);
  }
  return sources;
}

std::optional<PlainScore> plain_score(const Graph& formula) {
  const std::vector<Source> sources = sources_of(formula);
  PlainScore plain;
  NodeId score = formula.outputs()[0].node;
  const auto operand = [&](size_t position) { return formula[score].operands[position]; };
  const auto is_number = [&](size_t position) { return formula[operand(position)].op == Op::fill; };
  const auto is_mask = [&](size_t position) { return sources[operand(position).index] == Source::extras; };
  const auto is_hidden = [&](size_t position) {
    return is_number(position) && formula[operand(position)].scalar == Scalar::lowest(formula[score].type.dtype);
  };
  if (formula[score].is(Function::add) && (is_mask(0) || is_mask(1))) {
    plain.mask = operand(is_mask(0) ? 0 : 1);
    score = operand(is_mask(0) ? 1 : 0);
  } else if (formula[score].is(Function::select) && is_mask(0) && (is_hidden(1) || is_hidden(2))) {
    plain = {.mask = operand(0), .hides = is_hidden(1)};
    score = operand(plain.hides ? 2 : 1);
  }
  if ((formula[score].is(Function::multiply) || formula[score].is(Function::divide)) && is_number(1)) {
    const double number = formula[operand(1)].scalar.to_double();
    plain.scale = formula[score].is(Function::divide) ? 1 / number : number;
    score = operand(0);
  }
  const bool is_plain = score == formula.inputs()[0].node && plain.scale > 0 && std::isfinite(plain.scale);
  return is_plain ? std::optional(plain) : std::nullopt;
}

/// The mask, at the least size that its sources broadcast to.
std::string mask_of(Body& body, const Node& node, NodeId mask) {
  const Graph& formula = *node.body;
  const auto extra = [&](const Node& input) {
    const NodeId id = node.operands[2 + input.axis()];
    return body.tensor(body.node(id).op == Op::broadcast ? body.node(id).operands[0] : id);
  };
  if (formula[mask].op == Op::input) return extra(formula[mask]);
  const std::vector<Source> sources = sources_of(formula);
  Graph part;
  std::vector<NodeId> copies(formula.size());
  Texts arguments;
  for (int32_t index = 0; index <= mask.index; ++index) {
    if (sources[index] == Source::product) continue;
    Node step = formula[{index}];
    for (NodeId& operand : step.operands) operand = copies[operand.index];
    if (step.op == Op::input) arguments.push_back(extra(step));
    copies[index] = step.op == Op::input ? part.add_input("", step.type) : part.add(std::move(step));
  }
  part.add_output("", copies[mask.index]);
  return fmt::format("{}({})", formula_function(body.module(), part, "mask"), join(arguments, ", "));
}

}  // namespace

std::string attention_expression(Body& body, const Node& node) {
  const std::string q = body.tensor(node.operands[0]);
  const std::string k = body.tensor(node.operands[1]);
  const std::string v = body.tensor(node.operands[2]);
  const bool nan_as_zero = node.integers[0] != 0;
  const std::optional<PlainScore> plain = plain_score(*node.body);
  if (plain && !nan_as_zero && at_most(1, body.node(node.operands[0]).shape().back()) == Truth::yes) {
    const std::string mask =
        plain->mask.valid() ? (plain->hides ? ", ~" : ", ") + mask_of(body, node, plain->mask) : "";
    return fmt::format("attention({}, {}, {}, {}{})", q, k, v, literal(Scalar::of(node.type.dtype, plain->scale)),
                       mask);
  }
  Texts arguments = {fmt::format("{} @ {}.mT", q, k)};
  for (const NodeId extra : std::span(node.operands).subspan(3)) arguments.push_back(body.tensor(extra));
  return fmt::format("attend({}({}), {}{})", formula_function(body.module(), *node.body, "score"),
                     join(arguments, ", "), v, nan_as_zero ? ", nan_as_zero=True" : "");
}

}  // namespace tenon::torch

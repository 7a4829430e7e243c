// The gradient of attention. It computes the weights again, for a block of queries at a time, so that memory stays
// linear in the sequence.
#include <algorithm>

#include "autodiff/copies.h"
#include "autodiff/rules.h"
#include "ops/composite.h"
#include "ops/elementwise.h"
#include "ops/hints.h"
#include "ops/linear.h"
#include "ops/movement.h"
#include "ops/neural.h"
#include "ops/reduction.h"

namespace tenon::autodiff {
namespace {

constexpr int64_t kMostQueries = 256;
/// The operands before the masks and biases.
enum Role : uint8_t { kQueries, kKeys, kValues, kFirstExtra };

bool has_query_rows(size_t position) { return position != kKeys && position != kValues; }

/// The gradients for the operands at `wanted`. Rows for which `is_real` is false are padding.
Values block_gradients(const Node& node, Values operands, Value g, const std::vector<size_t>& wanted,
                       std::optional<Value> is_real) {
  Values arguments = {contract(operands[kQueries], transpose(operands[kKeys]))};
  Values variables = arguments;
  for (size_t position = kFirstExtra; position < operands.size(); ++position) {
    arguments.push_back(marked(operands[position]));
    if (std::ranges::count(wanted, position) > 0) variables.push_back(arguments.back());
  }
  const Value scores = apply_formula(*node.body, arguments);
  Value weights = softmax(scores, -1);
  if (node.integers[0] != 0) weights = where(is_nan(weights), 0, weights);
  if (is_real) weights = where(*is_real, weights, 0);
  const Value by_weight = contract(g, transpose(operands[kValues]));
  const Values terms =
      gradients({scores}, {weights * (by_weight - sum(by_weight * weights, {.keep = true}))}, variables);

  Values results;
  auto extra = terms.begin();
  for (const size_t position : wanted) {
    if (position == kQueries) results.push_back(contract(terms[0], operands[kKeys]));
    if (position == kKeys) results.push_back(contract(transpose(terms[0]), operands[kQueries]));
    if (position == kValues) results.push_back(contract(transpose(weights), g));
    if (position >= kFirstExtra) results.push_back(*++extra);
  }
  return results;
}

/// Whether the value is a matrix that is made of smaller things, as a causal mask is. A loop must not take it whole.
bool is_spread_out(Value x) {
  const Node& node = x.node();
  const bool is_light = node.is_view() || node.op == Op::map || node.op == Op::iota || node.op == Op::fill;
  return is_light && x.rank() >= 2 && x.size(-1) != 1 && x.size(-2) != 1;
}

/// The same as `block_gradients`, by a loop over blocks of one size.
Values looped_gradients(const Node& node, const Values& operands, Value g, const std::vector<size_t>& wanted) {
  Graph& graph = *g.graph;
  const Size queries = g.size(-2);
  const Size turns = ceil_div(queries, kMostQueries);
  const Size rows = ceil_div(queries, max(turns, 1));
  Loop start{turns};
  for (const size_t position : wanted) {
    if (!has_query_rows(position)) start.carried.push_back(zeros_like(operands[position]));
  }
  const Values results = loop(graph, start, [&](const Size& turn, const Values& carried) {
    const auto block_of = [&](Value x) {
      Shape after(x.rank(), 0);
      after.end()[-2] = max(turns * rows - queries, 0);
      return slice(pad(x, Shape(x.rank(), 0), after, Scalar::of(x.dtype(), 0)), -2, {turn * rows, rows});
    };
    Copier copy(is_spread_out);
    Values parts = {block_of(operands[kQueries]), operands[kKeys], operands[kValues]};
    for (const Value& extra : std::span(operands).subspan(kFirstExtra)) parts.push_back(block_of(copy(extra)));
    const Value is_real = iota(graph, {rows, 1}, 0) < size_value(graph, queries - turn * rows);
    const Values terms = block_gradients(node, parts, block_of(g), wanted, is_real);
    Values next;
    Values stacked;
    for (size_t index = 0; index < wanted.size(); ++index) {
      if (has_query_rows(wanted[index])) {
        stacked.push_back(terms[index]);
      } else {
        next.push_back(carried[next.size()] + terms[index]);
      }
    }
    next.insert(next.end(), stacked.begin(), stacked.end());
    return next;
  });

  Values terms;
  auto sums = results.begin();
  auto stacks = sums + std::ssize(start.carried);
  for (const size_t position : wanted) {
    if (has_query_rows(position)) {
      terms.push_back(slice(merge_axes(move_axis(*stacks++, 0, -3), g.rank() - 2, g.rank()), -2, {.count = queries}));
    } else {
      terms.push_back(*sums++);
    }
  }
  return terms;
}

}  // namespace

void attention_rule(Backward& backward, Value y, Value g) {
  const Node& node = y.node();
  Values operands;
  std::vector<size_t> wanted;
  for (size_t position = 0; position < node.operands.size(); ++position) {
    operands.push_back(backward.saved(y.operand(position)));
    if (backward.wants(y.operand(position))) wanted.push_back(position);
  }
  const bool is_short = at_most(g.size(-2), kMostQueries) == Truth::yes;
  const Values terms =
      is_short ? block_gradients(node, operands, g, wanted, std::nullopt) : looped_gradients(node, operands, g, wanted);
  for (size_t index = 0; index < wanted.size(); ++index) backward.add(y.operand(wanted[index]), terms[index]);
}

}  // namespace tenon::autodiff

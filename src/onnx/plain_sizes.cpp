#include "onnx/plain_sizes.h"

#include <algorithm>
#include <unordered_map>

#include "ir/block.h"
#include "ops/composite.h"
#include "ops/movement.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

/// Each rule is tried on each size, so their number is bounded. Real models have a few.
constexpr size_t kMaxRules = 64;

/// Replaces `side` by `other`, if it is one atom and `other` is no more involved.
std::optional<Substitution> equality_rule(const Size& side, const Size& other) {
  const Atom* replaced = side.atom();
  if (replaced == nullptr || (replaced->kind == Atom::Kind::symbol && depends_on_data(side)) ||
      (replaced->nonnegative && !is_nonnegative(other)))
    return std::nullopt;
  const auto forbids = [&](const Atom& atom) { return atom.hash == replaced->hash || atom.depth > replaced->depth; };
  if (any_atom(other, forbids)) return std::nullopt;
  return [hash = replaced->hash, other](const Atom& atom) {
    return atom.hash == hash ? std::optional(other) : std::nullopt;
  };
}

/// Decides each min and max that can be decided once `slack` is known not to be negative.
Substitution order_rule(const Size& slack) {
  return [slack](const Atom& atom) -> std::optional<Size> {
    if (atom.kind != Atom::Kind::min && atom.kind != Atom::Kind::max) return std::nullopt;
    for (const int lesser : {0, 1}) {
      if (at_most(atom.operands[lesser] + slack, atom.operands[1 - lesser]) != Truth::yes) continue;
      return atom.operands[atom.kind == Atom::Kind::min ? lesser : 1 - lesser];
    }
    return std::nullopt;
  };
}

/// `rule` for only the atoms that cannot be computed before the symbol numbered `latest`, when it is checked.
Substitution once_checked(Substitution rule, int64_t latest) {
  return [rule = std::move(rule), latest](const Atom& atom) {
    const bool is_late =
        std::ranges::any_of(atom.operands, [&](const Size& size) { return latest_symbol(size) >= latest; });
    return is_late ? rule(atom) : std::nullopt;
  };
}

class Simplifier {
 public:
  /// `outer` holds the rules of the graphs around a block.
  Simplifier(const std::vector<Requirement>& requirements, std::vector<Substitution> outer) : rules_(std::move(outer)) {
    for (const Requirement& requirement : requirements) {
      if (rules_.size() == kMaxRules) break;
      if (requirement.relation == Relation::one_or_equal) continue;
      const Size left = apply_rules(requirement.left);
      const Size right = apply_rules(requirement.right);
      std::optional<Substitution> rule =
          requirement.relation == Relation::at_most ? order_rule(right - left) : equality_rule(left, right);
      if (!rule) rule = equality_rule(right, left);
      const int64_t latest = std::max(latest_symbol(requirement.left), latest_symbol(requirement.right));
      if (rule) rules_.push_back(latest == 0 ? *std::move(rule) : once_checked(*std::move(rule), latest));
    }
  }

  const std::vector<Substitution>& rules() const { return rules_; }

  void simplify(Shape& sizes) {
    for (Size& size : sizes) {
      if (size.constant()) continue;
      const auto [entry, is_new] = done_.try_emplace(size.hash());
      if (is_new) entry->second = apply_rules(size);
      size = entry->second;
    }
  }

  /// The first requirement that the rules show cannot hold, in their terms.
  std::optional<Requirement> contradicted(const std::vector<Requirement>& requirements) {
    for (const Requirement& requirement : requirements) {
      Shape sides = {requirement.left, requirement.right};
      simplify(sides);
      Requirement plain{sides[0], requirement.relation, sides[1], requirement.message, requirement.origin};
      if (holds(plain) == Truth::no) return plain;
    }
    return std::nullopt;
  }

 private:
  Size apply_rules(Size size) const {
    for (const Substitution& rule : rules_) size = substitute(size, rule);
    return size;
  }

  std::vector<Substitution> rules_;
  std::unordered_map<uint64_t, Size> done_;
};

/// `x` under another way to write its shape.
Value renamed(Value x, const Shape& shape) {
  for (int axis = 0; axis < x.rank(); ++axis) x = slice(x, axis, {.count = shape[axis]});
  return x;
}

bool changes_nothing(const Graph& graph, const Node& node) {
  if (node.op != Op::broadcast && node.op != Op::reshape && node.op != Op::slice) return false;
  return graph.operand(node).type == node.type && std::ranges::count(node.sizes, Size(0)) == node.sizes.size() &&
         std::ranges::count(node.integers, 1) == node.integers.size();
}

/// Appends `node`, whose operands are already those of `graph`.
NodeId append(Graph& graph, Node node) {
  if (changes_nothing(graph, node)) return node.operands[0];
  if (node.op != Op::call) return graph.add(std::move(node));
  // A composite's type must be the one that its definition gives for the new sizes.
  std::vector<Value> operands;
  for (const NodeId operand : node.operands) operands.push_back({&graph, operand});
  return renamed(call(node, operands), node.shape()).id;
}

/// `outer` is null for the model's own graph.
Graph simplified(const Graph& graph, const std::vector<Substitution>* outer) {
  Graph result;
  for (const Requirement& requirement : graph.requirements()) result.require(requirement);
  Simplifier simplifier(graph.requirements(), outer != nullptr ? *outer : std::vector<Substitution>());
  // Rules that contradict each other would make nodes that reach outside their operands. No run gets past such
  // requirements, but one whose inputs differ in a size of one name gets another draft.
  if (const std::optional<Requirement> broken = simplifier.contradicted(graph.requirements())) {
    if (outer != nullptr) throw Error(locate(broken->origin, explain(*broken)));
    simplifier = Simplifier({}, {});
  }
  const std::vector<bool> live = live_nodes(graph);
  std::vector<NodeId> moved(graph.size());
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& old = graph[{index}];
    if (!live[index] && old.op != Op::input) continue;
    Node node = with_blocks(old, [&](const Graph& block) { return simplified(block, &simplifier.rules()); });
    result.current_origin = node.origin;
    simplifier.simplify(node.type.shape);
    simplifier.simplify(node.sizes);
    for (NodeId& operand : node.operands) operand = moved[operand.index];
    if (node.op == Op::input) {
      const Input& input = graph.inputs()[node.integers[0]];
      moved[index] = renamed({&result, result.add_input(input.name, old.type, input.default_value)}, node.shape()).id;
      if (input.pinned) result.pin_input(node.integers[0]);
    } else {
      moved[index] = append(result, std::move(node));
    }
  }
  result.current_origin = nullptr;
  for (const Output& output : graph.outputs()) result.add_output(output.name, moved[output.node.index]);
  for (const auto& [name, id] : graph.names) {
    if (moved[id.index].valid()) result.names.push_back({name, moved[id.index]});
  }
  return result;
}

}  // namespace

Graph with_plain_sizes(const Graph& graph) { return simplified(graph, nullptr); }

}  // namespace tenon::onnx

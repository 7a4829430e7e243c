// Canonical form. Each rule may assume that its node's operands are already in it.
#include "opt/canonical.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/rewrite.h"
#include "ops/arithmetic.h"
#include "opt/passes.h"
#include "support/error.h"

namespace tenon {
namespace {

/// The most parts of one concat. Its kernel visits them all for every element.
constexpr size_t kMostParts = 32;

bool is_uniform(const Node& node) { return node.op == Op::fill || node.op == Op::size; }

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Shape permuted(const Shape& shape, const std::vector<int64_t>& order) {
  Shape result;
  for (const int64_t axis : order) result.push_back(shape[axis]);
  return result;
}

/// Whether dividing by `value` is exactly multiplying by its reciprocal.
bool has_exact_reciprocal(Scalar value) {
  int exponent = 0;
  return is_float(value.dtype) && std::abs(std::frexp(value.to_double(), &exponent)) == 0.5 && std::abs(exponent) < 100;
}

class Canonicalizer {
 public:
  explicit Canonicalizer(Graph& graph) : graph_(graph) {}

  NodeId add(Node node) {
    if (node.op == Op::constant && node.tensor.count() == 1) return fill(node.tensor.at(0), node.shape());
    if (node.op == Op::size && node.sizes[0].constant())
      return fill(Scalar::of_integer(DType::i64, node.sizes[0].offset()), node.shape());
    if (node.is_view() && is_uniform(graph_.operand(node))) return with_shape(graph_.operand(node), node.shape());
    std::optional<NodeId> simpler;
    if (node.op == Op::map) simpler = map(node);
    if (node.op == Op::reshape) simpler = reshape(node);
    if (node.op == Op::transpose) simpler = transpose(node);
    if (node.op == Op::broadcast) simpler = broadcast(node);
    if (node.op == Op::slice) simpler = slice(node);
    if (node.op == Op::pad) simpler = pad(node);
    if (node.op == Op::check && holds_value(node.operands[1], 1)) simpler = node.operands[0];
    if (node.op == Op::concat) simpler = concat(node);
    return simpler ? *simpler : graph_.add(std::move(node));
  }

 private:
  NodeId fill(Scalar value, const Shape& shape) {
    return graph_.add({.op = Op::fill, .type = {value.dtype, shape}, .scalar = value});
  }

  NodeId with_shape(Node node, const Shape& shape) {
    node.type.shape = shape;
    return add(std::move(node));
  }

  NodeId view(Op op, NodeId x, const Shape& shape) {
    return add({.op = op, .type = {graph_[x].type.dtype, shape}, .operands = {x}});
  }

  NodeId permute(NodeId x, const std::vector<int64_t>& order) {
    const Type& type = graph_[x].type;
    return add(
        {.op = Op::transpose, .type = {type.dtype, permuted(type.shape, order)}, .operands = {x}, .integers = order});
  }

  NodeId multiply(NodeId a, NodeId b) {
    return add({.op = Op::map, .type = graph_[a].type, .operands = {a, b}, .function = Function::multiply});
  }

  /// Whether the node is a fill with exactly the bits of `value`.
  bool holds_value(NodeId id, double value) const {
    const Node& node = graph_[id];
    return node.op == Op::fill && node.scalar == Scalar::of(node.type.dtype, value);
  }

  std::optional<NodeId> reshape(const Node& node) {
    const Node& source = graph_.operand(node);
    if (source.shape() == node.shape()) return node.operands[0];
    if (source.op == Op::reshape) return view(Op::reshape, source.operands[0], node.shape());
    if (source.op != Op::broadcast || without_ones(source.shape()) != without_ones(node.shape())) return std::nullopt;
    Shape inner = node.shape();
    size_t axis = 0;
    for (Size& size : inner) {
      if (size == 1) continue;
      while (source.shape()[axis] == 1) ++axis;
      size = graph_.operand(source).shape()[axis++];
    }
    return view(Op::broadcast, view(Op::reshape, source.operands[0], inner), node.shape());
  }

  std::optional<NodeId> transpose(const Node& node) {
    const Node& source = graph_.operand(node);
    if (source.op == Op::transpose) {
      std::vector<int64_t> order;
      for (const int64_t axis : node.integers) order.push_back(source.integers[axis]);
      return permute(source.operands[0], order);
    }
    if (source.op == Op::broadcast)
      return view(Op::broadcast, permute(source.operands[0], node.integers), node.shape());
    std::vector<int64_t> moved = node.integers;
    std::erase_if(moved, [&](int64_t axis) { return source.shape()[axis] == 1; });
    return std::ranges::is_sorted(moved) ? std::optional(view(Op::reshape, node.operands[0], node.shape()))
                                         : std::nullopt;
  }

  std::optional<NodeId> broadcast(const Node& node) {
    const Node& source = graph_.operand(node);
    if (source.shape() == node.shape()) return node.operands[0];
    return source.op == Op::broadcast ? std::optional(view(Op::broadcast, source.operands[0], node.shape()))
                                      : std::nullopt;
  }

  std::optional<NodeId> slice(Node node) {
    const Node& source = graph_.operand(node);
    const auto rank = static_cast<int64_t>(node.sizes.size());
    if (source.shape() == node.shape() && std::ranges::count(node.sizes, 0) == rank &&
        std::ranges::count(node.integers, 1) == rank) {
      return node.operands[0];
    }
    if (source.op != Op::slice && source.op != Op::broadcast) return std::nullopt;
    const Shape shape = node.shape();
    node.operands = source.operands;
    for (int64_t axis = 0; axis < rank; ++axis) {
      if (source.op == Op::slice) {
        node.sizes[axis] = source.sizes[axis] + node.sizes[axis] * source.integers[axis];
        if (__builtin_mul_overflow(node.integers[axis], source.integers[axis], &node.integers[axis]))
          return std::nullopt;
      } else if (graph_.operand(source).shape()[axis] == 1) {
        std::tie(node.sizes[axis], node.type.shape[axis], node.integers[axis]) = std::tuple(0, 1, 1);
      } else if (graph_.operand(source).shape()[axis] != source.shape()[axis]) {
        return std::nullopt;
      }
    }
    return view(Op::broadcast, add(std::move(node)), shape);
  }

  std::optional<NodeId> pad(Node node) {
    const Node& source = graph_.operand(node);
    if (source.op != Op::pad || source.scalar != node.scalar) return std::nullopt;
    for (size_t axis = 0; axis < node.sizes.size(); ++axis) node.sizes[axis] = node.sizes[axis] + source.sizes[axis];
    node.operands = source.operands;
    return add(std::move(node));
  }

  /// Drops empty parts, and joins very many in stages, whose kernels are small and mostly the same.
  std::optional<NodeId> concat(Node& node) {
    const auto length = [&](NodeId part) { return graph_[part].shape()[node.axis()]; };
    const auto is_empty = [&](NodeId part) { return length(part) == 0; };
    if (!std::ranges::all_of(node.operands, is_empty)) std::erase_if(node.operands, is_empty);
    if (node.operands.size() == 1) return node.operands[0];
    if (node.operands.size() <= kMostParts) return std::nullopt;

    const std::vector<NodeId> parts = std::exchange(node.operands, {});
    Node stage = node;
    for (size_t first = 0; first < parts.size(); first += kMostParts) {
      stage.operands.assign(parts.begin() + first, parts.begin() + std::min(first + kMostParts, parts.size()));
      Size& total = stage.type.shape[node.axis()] = 0;
      for (const NodeId part : stage.operands) total = total + length(part);
      node.operands.push_back(add(stage));
    }
    return add(node);
  }

  std::optional<NodeId> map(const Node& node) {
    for (const auto rule : {&Canonicalizer::of_fills, &Canonicalizer::without_effect, &Canonicalizer::cheaper,
                            &Canonicalizer::before_broadcast, &Canonicalizer::before_transpose}) {
      if (const std::optional<NodeId> result = (this->*rule)(node)) return result;
    }
    return std::nullopt;
  }

  std::optional<NodeId> of_fills(const Node& node) {
    std::vector<Scalar> values;
    for (const NodeId operand : node.operands) {
      if (graph_[operand].op != Op::fill) return std::nullopt;
      values.push_back(graph_[operand].scalar);
    }
    const bool divides = node.is(Function::divide) || node.is(Function::remainder);
    if (divides && is_integer(node.type.dtype) && values[1].bits == 0) return std::nullopt;
    return fill(compute(node.function, node.type.dtype, values), node.shape());
  }

  std::optional<NodeId> without_effect(const Node& node) {
    const NodeId first = node.operands.front();
    const NodeId last = node.operands.back();
    const auto if_last_is = [&](double value) {
      return holds_value(last, value) ? std::optional(first) : std::nullopt;
    };
    const auto if_either_is = [&](double value) {
      return holds_value(first, value) ? std::optional(last) : if_last_is(value);
    };
    const bool logical = node.type.dtype == DType::boolean;
    switch (node.function) {
      case Function::add: return if_either_is(-0.0);  // Adding +0 would turn -0 into +0.
      case Function::subtract: return if_last_is(0);
      case Function::multiply: return if_either_is(1);
      case Function::divide: return if_last_is(1);
      case Function::bit_and: return logical ? if_either_is(1) : std::nullopt;
      case Function::bit_or: return if_either_is(0);
      case Function::bit_not:
        return graph_[first].is(Function::bit_not) ? std::optional(graph_[first].operands[0]) : std::nullopt;
      case Function::cast: return graph_[first].type == node.type ? std::optional(first) : std::nullopt;
      case Function::select:
        return graph_[first].op == Op::fill ? std::optional(node.operands[holds_value(first, 1) ? 1 : 2])
                                            : std::nullopt;
      default: return std::nullopt;
    }
  }

  std::optional<NodeId> cheaper(const Node& node) {
    const NodeId x = node.operands.front();
    const Node& last = graph_[node.operands.back()];
    if (node.is(Function::cast) && last.is(Function::cast) && graph_.operand(last).type.dtype == DType::boolean) {
      return add({.op = Op::map, .type = node.type, .operands = last.operands, .function = Function::cast});
    }
    if (last.op != Op::fill) return std::nullopt;
    const double number = last.scalar.to_double();
    if (node.is(Function::divide) && has_exact_reciprocal(last.scalar))
      return multiply(x, fill(Scalar::of(node.type.dtype, 1 / number), node.shape()));
    if (!node.is(Function::pow) || node.strict || (number != 1 && number != 2 && number != 3)) return std::nullopt;
    return number == 1 ? x : multiply(number == 2 ? x : multiply(x, x), x);
  }

  /// Computes a map of broadcasts at the smallest shape that holds all their sources.
  std::optional<NodeId> before_broadcast(const Node& node) {
    Shape inner(node.shape().size(), 1);
    for (const NodeId id : node.operands) {
      if (is_uniform(graph_[id])) continue;
      if (graph_[id].op != Op::broadcast) return std::nullopt;
      for (size_t axis = 0; axis < inner.size(); ++axis) {
        const Size& size = graph_.operand(graph_[id]).shape()[axis];
        if (size != 1) inner[axis] = inner[axis] == 1 || inner[axis] == size ? size : node.shape()[axis];
      }
    }
    if (inner == node.shape()) return std::nullopt;
    Node small = node;
    for (NodeId& id : small.operands) id = with_shape(graph_[id], inner);
    return view(Op::broadcast, with_shape(std::move(small), inner), node.shape());
  }

  /// Computes a map of transposed values before the transposition, where it may meet and cancel another.
  std::optional<NodeId> before_transpose(const Node& node) {
    const Node* transposed = nullptr;
    for (const NodeId id : node.operands) {
      const Node& operand = graph_[id];
      if (is_uniform(operand) || operand.op == Op::broadcast) continue;
      if (operand.op != Op::transpose || (transposed != nullptr && operand.integers != transposed->integers))
        return std::nullopt;
      transposed = &operand;
    }
    if (transposed == nullptr) return std::nullopt;
    std::vector<int64_t> inverse(transposed->integers.size());
    for (int64_t axis = 0; axis < inverse.size(); ++axis) inverse[transposed->integers[axis]] = axis;
    Node plain = node;
    for (NodeId& id : plain.operands) id = permute(id, inverse);
    return permute(with_shape(std::move(plain), graph_.operand(*transposed).shape()), transposed->integers);
  }

  Graph& graph_;
};

}  // namespace

NodeId add_canonical(Graph& graph, Node node) { return Canonicalizer(graph).add(std::move(node)); }

Graph canonicalize(const Graph& graph) {
  return rewrite(graph,
                 [](Rewriting& rewriting, NodeId id) { return add_canonical(rewriting.to, rewriting.carry(id)); });
}

}  // namespace tenon

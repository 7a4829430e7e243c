#include "backend/torch/layers.h"

#include <fmt/core.h>

#include <algorithm>
#include <numbers>

#include "backend/torch/expressions.h"
#include "ir/rewrite.h"
#include "ops/composite.h"
#include "ops/linear.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::torch {
namespace {

using Code = std::optional<std::string>;

bool is_positive(const Size& size) { return at_most(1, size) == Truth::yes; }

bool has_layer(const Graph& graph, const Node& node) {
  if (node.strict) return false;
  if (node.is(Composite::standardize)) return !node.integers.empty();
  if (!node.is(Composite::conv)) return node.composite < Composite::conv;
  // PyTorch refuses a convolution without channels or filters.
  return is_float(node.type.dtype) && node.type.rank() <= 5 &&
         std::ranges::none_of(graph.operand(node, 1).shape(), [](const Size& size) { return size == 0; });
}

/// Whether the node repeats one vector along all of its axes but `axis`.
bool is_vector_along(const Body& body, NodeId id, int axis) {
  const Unexpanded source = unexpanded(body, id);
  const Size& length = body.node(id).shape()[axis];
  return !fill_value(body, source.id) && source.shape[axis] == length && product(source.shape) == length;
}

/// A comma, and that vector.
std::string vector_argument(Body& body, NodeId id) {
  const NodeId source = unexpanded(body, id).id;
  const Node& node = body.node(source);
  if (node.op == Op::constant) return ", " + body.weight(node.tensor.reshaped({node.tensor.count()}));
  return ", " + body.tensor(source) + (node.type.rank() == 1 ? "" : ".flatten()");
}

/// Whether the product's right operand is the transpose of a matrix, which is how `F.linear` takes it.
bool is_linear(const Body& body, const Node& node) {
  if (node.op != Op::contract || !is_float(node.type.dtype)) return false;
  const Node& right = body.node(node.operands[1]);
  return right.type.dtype == node.type.dtype && right.op == Op::transpose && right.integers == Extents{1, 0};
}

std::string linear(Body& body, const Node& node, const std::string& bias) {
  return fmt::format("F.linear({}, {}{})", body.tensor(node.operands[0]),
                     body.tensor(body.node(node.operands[1]).operands[0]), bias);
}

std::string contract(Body& body, const Node& node) {
  if (is_linear(body, node)) return linear(body, node, "");
  const Type& left = body.node(node.operands[0]).type;
  const int batch = body.node(node.operands[1]).type.rank() - 2;
  const bool regroups = batch > 0 && left.rank() != batch + 2;
  std::string a = body.tensor(node.operands[0]);
  const std::string b = body.tensor(node.operands[1]);
  if (regroups) a += left.rank() == batch + 1 ? ".unsqueeze(-2)" : fmt::format(".flatten({}, -2)", batch);
  const std::string code = !is_float(left.dtype) ? fmt::format("integer_matmul({}, {}).to({})", a, b,
                                                               torch_type(carrier_of(node.type.dtype)))
                           : is_half(left.dtype) ? fmt::format("{}.float() @ {}.float()", a, b)
                                                 : fmt::format("{} @ {}", a, b);
  return regroups ? fmt::format("{}.reshape({})", bracketed(code), join(body.sizes(node.shape()), ", ")) : code;
}

std::string conv(Body& body, const Node& node, const std::string& bias) {
  const Convolution convolution = convolution_of(node);
  const std::string widening = is_half(node.type.dtype) ? ".float()" : "";
  std::string x = body.tensor(node.operands[0]) + widening;
  std::string options;
  const auto option = [&](std::string_view name, const Shape& values, int64_t usual) {
    if (values != Shape(values.size(), usual)) options += fmt::format(", {}={}", name, tuple(body.sizes(values)));
  };
  option("stride", shape_of(convolution.strides), 1);
  if (convolution.before == convolution.after && std::ranges::all_of(convolution.before, is_nonnegative)) {
    option("padding", convolution.before, 0);
  } else {
    Shape amounts;
    for (size_t axis = convolution.before.size(); axis-- > 0;)
      amounts.insert(amounts.end(), {convolution.before[axis], convolution.after[axis]});
    x = fmt::format("F.pad({}, {})", x, tuple(body.sizes(amounts)));
  }
  option("dilation", shape_of(convolution.dilations), 1);
  if (convolution.groups != 1) options += fmt::format(", groups={}", convolution.groups);
  return fmt::format("F.conv{}d({}, {}{}{}{}){}", node.type.rank() - 2, x, body.tensor(node.operands[1]), widening,
                     bias, options, widening.empty() ? "" : ".to(" + torch_type(node.type.dtype) + ")");
}

std::string norm(Body& body, const Node& node, const std::string& affine) {
  return fmt::format("F.{}({}, ({},){}, eps={})", name_of(node), body.tensor(node.operands[0]),
                     body.size(node.shape().back()), affine, literal(node.scalar));
}

/// The other operand of a map of two, if it is `function` and one of them is `number`.
std::optional<NodeId> beside(const Body& body, NodeId id, Function function, double number) {
  const Node& node = body.node(id);
  const bool holds =
      node.is(function) && !node.strict && fill_value(body, node.operands[1]) == Scalar::of(node.type.dtype, number);
  return holds ? std::optional(node.operands[0]) : std::nullopt;
}

/// GELU as ops/neural.h writes it: x / 2 * gate + x / 2.
Code match_gelu(Body& body, const Node& node) {
  if (!node.is(Function::fma) || node.operands[0] != node.operands[2]) return std::nullopt;
  const std::optional<NodeId> x = beside(body, node.operands[0], Function::multiply, 0.5);
  const Node& gate = body.node(node.operands[1]);
  if (x && gate.is(Function::erf) && beside(body, gate.operands[0], Function::multiply, 1 / std::numbers::sqrt2) == x)
    return fmt::format("F.gelu({})", body.tensor(*x));
  return std::nullopt;
}

/// A norm times a gain along its rows, and then with `bias` if that is valid.
Code match_affine_norm(Body& body, const Node& scaled, NodeId bias) {
  if (!scaled.is(Function::multiply) || !body.is_private(scaled.operands[0])) return std::nullopt;
  const Node& inner = body.node(scaled.operands[0]);
  if (!inner.is(Composite::layer_norm) && !(inner.is(Composite::rms_norm) && !bias.valid())) return std::nullopt;
  const int last = inner.type.rank() - 1;
  if (!is_vector_along(body, scaled.operands[1], last) || (bias.valid() && !is_vector_along(body, bias, last)))
    return std::nullopt;
  const std::string gain = vector_argument(body, scaled.operands[1]);
  return norm(body, inner, bias.valid() ? gain + vector_argument(body, bias) : gain);
}

Code match_bias(Body& body, NodeId layer, NodeId bias) {
  const Node& inner = body.node(layer);
  if (!body.is_private(layer)) return std::nullopt;
  if (inner.is(Composite::conv) && is_vector_along(body, bias, 1))
    return conv(body, inner, vector_argument(body, bias));
  if (is_linear(body, inner) && is_vector_along(body, bias, inner.type.rank() - 1))
    return linear(body, inner, vector_argument(body, bias));
  return match_affine_norm(body, inner, bias);
}

/// The greatest of each window over an image, as ops/pooling.h writes it.
Code match_max_pool(Body& body, const Node& node) {
  if (node.op != Op::reshape || node.type.rank() != 4 || !is_float(node.type.dtype)) return std::nullopt;
  const Node* step = &node;
  std::set<int> reduced;
  while (reduced.size() < 2) {
    step = &body.node(step->operands[0]);
    if (step->op != Op::reduce || step->function != Function::max || step->strict ||
        !reduced.insert(step->axis()).second)
      return std::nullopt;
  }
  const Node& across = body.node(step->operands[0]);
  if (reduced != std::set{3, 5} || across.op != Op::window || across.axis() != 4) return std::nullopt;
  const Node& down = body.node(across.operands[0]);
  const Shape& split = across.shape();
  if (down.op != Op::window || down.axis() != 2 || node.shape() != Shape{split[0], split[1], split[2], split[4]} ||
      !is_positive(split[1]))
    return std::nullopt;
  const auto pair = [&](int position) {
    return fmt::format("({}, {})", down.integers[position], across.integers[position]);
  };
  return fmt::format("F.max_pool2d({}, {}, stride={}{})", body.tensor(down.operands[0]),
                     tuple(body.sizes(Shape{split[3], split[5]})), pair(1),
                     pair(2) == "(1, 1)" ? "" : ", dilation=" + pair(2));
}

}  // namespace

std::optional<std::string> match_layer(Body& body, const Node& node) {
  if (node.strict) return std::nullopt;
  if (node.is(Function::add)) {
    const Code code = match_bias(body, node.operands[0], node.operands[1]);
    return code ? code : match_bias(body, node.operands[1], node.operands[0]);
  }
  if (node.is(Function::multiply)) return match_affine_norm(body, node, {});
  return node.op == Op::reshape ? match_max_pool(body, node) : match_gelu(body, node);
}

std::string layer_expression(Body& body, const Node& node) {
  if (node.op == Op::contract) return contract(body, node);
  switch (node.composite) {
    case Composite::softmax: return fmt::format("{}.softmax({})", body.tensor(node.operands[0]), node.axis());
    case Composite::layer_norm:
    case Composite::rms_norm: return norm(body, node, "");
    case Composite::standardize:
      return fmt::format("standardize({}, {}, {}, {})", body.tensor(node.operands[0]), body.tensor(node.operands[1]),
                         tuple(body.sizes(shape_of(node.integers))), literal(node.scalar));
    case Composite::attention: return attention_expression(body, node);
    case Composite::conv: return conv(body, node, "");
    default: throw Error(locate(node.origin, "PyTorch has no " + name_of(node) + ", so the pass decompose is needed"));
  }
}

Graph decompose_unless(const Graph& graph, bool (*stays)(const Graph&, const Node&)) {
  bool changed = false;
  Graph result = rewrite(graph, [&](Rewriting& rewriting, NodeId id) {
    Node node = rewriting.carry(id);
    if (node.op != Op::call || stays(rewriting.to, node)) return rewriting.to.add(std::move(node));
    changed = true;
    std::vector<Value> operands;
    for (const NodeId operand : node.operands) operands.push_back({&rewriting.to, operand});
    return expand(node, operands).id;
  });
  return changed ? decompose_unless(result, stays) : result;
}

Graph decompose_for_torch(const Graph& graph) { return decompose_unless(graph, has_layer); }

}  // namespace tenon::torch

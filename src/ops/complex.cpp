#include "ops/complex.h"

#include <algorithm>

#include "ir/block.h"
#include "ir/complex.h"
#include "ops/complex_math.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "support/error.h"

namespace tenon {
namespace {

Complex unpair(Value pairs) { return {squeeze(slice(pairs, -1, {0, 1}), -1), squeeze(slice(pairs, -1, {1, 1}), -1)}; }

Value pair(Complex z) { return concat({unsqueeze(z.real, -1), unsqueeze(z.imaginary, -1)}, -1); }

/// Holds the parts of each node. A node that is not complex has only a real part.
class Lowering {
 public:
  explicit Lowering(const Graph& from) : from_(from), parts_(from.size()) {}

  Graph run() && {
    for (const Input& input : from_.inputs()) add_input(input);
    for (const Requirement& requirement : from_.requirements()) to_.require(requirement);
    const std::vector<bool> live = live_nodes(from_);
    for (int32_t index = 0; index < from_.size(); ++index) {
      const Node& node = from_[{index}];
      if (!live[index] || node.op == Op::input) continue;
      mark_as(node);
      if (node.control) lower_control({index});
      if (node.op < Op::bind) parts_[index] = lower(node);
    }
    for (const Output& output : from_.outputs()) {
      mark_as(from_[output.node]);
      to_.add_output(output.name, whole(output.node).id);
    }
    mark_as({});
    for (const auto& [name, id] : from_.names) {
      if (live[id.index] && !has_complex_type(id)) to_.names.push_back({name, parts_[id.index].real.id});
    }
    return std::move(to_);
  }

 private:
  bool has_complex_type(NodeId id) const { return is_complex(from_[id].type.dtype); }
  const Complex& operand(const Node& node, size_t position = 0) const { return parts_[node.operands[position].index]; }

  /// The node's value as memory holds it.
  Value whole(NodeId id) { return has_complex_type(id) ? pair(parts_[id.index]) : parts_[id.index].real; }

  void lower_control(NodeId id) {
    Node node = with_blocks(from_[id], lower_complex);
    for (NodeId& operand : node.operands) operand = whole(operand).id;
    const NodeId control = to_.add(std::move(node));
    const std::vector<NodeId> results = results_of(from_, id);
    for (const NodeId result : results) {
      Node pairs = from_[result];
      if (has_complex_type(result)) pairs.type.shape.emplace_back(2);
      pairs.type.dtype = part_type(pairs.type.dtype);
      pairs.operands = {control};
      parts_[result.index] = {{&to_, to_.add(std::move(pairs))}};
    }
    for (const NodeId result : results) {
      if (has_complex_type(result)) parts_[result.index] = unpair(parts_[result.index].real);
    }
  }

  void mark_as(const Node& node) {
    to_.current_origin = node.origin;
    to_.current_strict = node.strict;
  }

  void add_input(const Input& input) {
    mark_as(from_[input.node]);
    Type type = from_[input.node].type;
    std::optional<Tensor> default_value = input.default_value;
    if (has_complex_type(input.node)) {
      type.dtype = part_type(type.dtype);
      type.shape.emplace_back(2);
      if (default_value) default_value = as_pairs(*default_value);
    }
    const Value x{&to_, to_.add_input(input.name, std::move(type), std::move(default_value))};
    if (input.pinned) to_.pin_input(to_.inputs().size() - 1);
    parts_[input.node.index] = has_complex_type(input.node) ? unpair(x) : Complex{x};
  }

  /// `node` with `values` in place of its first operands, and the real parts of the others.
  Value copy(Node node, const std::vector<Value>& values = {}) {
    for (size_t position = 0; position < node.operands.size(); ++position) {
      node.operands[position] = (position < values.size() ? values[position] : operand(node, position).real).id;
    }
    node.type.dtype = part_type(node.type.dtype);
    return {&to_, to_.add(std::move(node))};
  }

  Complex lower(const Node& node) {
    const bool reads_complex = std::ranges::any_of(node.operands, [&](NodeId id) { return has_complex_type(id); });
    if (!reads_complex && !is_complex(node.type.dtype)) return {copy(node)};
    if (node.op == Op::constant) return unpair(constant(to_, as_pairs(node.tensor)));
    if (node.op == Op::map) return lower_map(node);
    if (node.op == Op::contract || node.is(Composite::conv)) {
      return bilinear(operand(node), operand(node, 1), [&](Value a, Value b) { return copy(node, {a, b}); });
    }
    if (node.op == Op::call) throw Error(locate(node.origin, name_of(node) + " is not defined for complex numbers"));
    return node.function == Function::multiply ? lower_product(node) : part_by_part(node);
  }

  /// Sums and movements treat the two parts alike, but that padding is real. Indices and conditions serve both.
  Complex part_by_part(Node node) {
    const Value real_part = copy(node);
    node.scalar.bits = 0;
    std::vector<Value> imaginary_parts;
    for (const NodeId id : node.operands) {
      imaginary_parts.push_back(has_complex_type(id) ? parts_[id.index].imaginary : parts_[id.index].real);
    }
    return {real_part, copy(node, imaginary_parts)};
  }

  /// The primitives combine only real numbers, so a product multiplies magnitudes and adds angles.
  Complex lower_product(const Node& node) {
    const bool scatters = node.op == Op::scatter;
    const auto combine = [&](Function function, Value x) {
      Node combination = node;
      combination.function = function;
      combination.type.dtype = x.dtype();
      if (!scatters) return copy(std::move(combination), {x});
      return copy(std::move(combination), {fill(to_, identity_of(function, x.dtype()), node.shape()), x});
    };
    const Polar factors = to_polar(cast(operand(node, scatters ? 1 : 0), DType::f64));
    const Polar total{combine(Function::multiply, factors.magnitude), combine(Function::add, factors.quarters),
                      combine(Function::add, factors.angle)};
    const Complex product = cast(from_polar(total), part_type(node.type.dtype));
    if (!scatters) return product;
    const Value untouched = is_equal(product.real, 1) & is_equal(product.imaginary, 0);
    return where(untouched, operand(node), operand(node) * product);
  }

  static Complex convert(const Complex& x, DType from, DType to) {
    if (!is_complex(from)) return on_real_axis(cast(x.real, part_type(to)));
    if (is_complex(to)) return cast(x, part_type(to));
    return {to == DType::boolean ? cast(x.real, to) | cast(x.imaginary, to) : cast(x.real, to)};
  }

  Complex lower_map(const Node& node) {
    const Complex& x = operand(node);
    const Complex& y = operand(node, node.operands.size() - 1);
    switch (node.function) {
      case Function::real: return {x.real};
      case Function::imaginary: return {x.imaginary};
      case Function::complex: return {x.real, y.real};
      case Function::cast: return convert(x, from_.operand(node).type.dtype, node.type.dtype);
      case Function::equal: return {is_equal(x.real, y.real) & is_equal(x.imaginary, y.imaginary)};
      case Function::not_equal: return {is_unequal(x.real, y.real) | is_unequal(x.imaginary, y.imaginary)};
      case Function::select:
      case Function::negate:
      case Function::add:
      case Function::subtract: return part_by_part(node);
      case Function::multiply: return x * y;
      case Function::divide: return x / y;
      case Function::abs: return {magnitude(x)};
      case Function::sqrt: return sqrt(x);
      case Function::exp: return exp(x);
      case Function::log: return log(x);
      case Function::tanh: return tanh(x);
      case Function::sigmoid: return sigmoid(x);
      case Function::sin: return sin(x);
      case Function::cos: return cos(x);
      case Function::pow: return pow(x, y);
      default: unreachable("every function that accepts complex numbers has a lowering");
    }
  }

  const Graph& from_;
  Graph to_;
  std::vector<Complex> parts_;
};

}  // namespace

Value real(Value x) { return is_complex(x.dtype()) ? map(Function::real, {x}) : x; }

Value imaginary(Value x) { return is_complex(x.dtype()) ? map(Function::imaginary, {x}) : fill_like(x, 0); }

Value make_complex(Value real_part, Value imaginary_part) {
  return map(Function::complex, {real_part, imaginary_part});
}

Value conjugate(Value x) { return is_complex(x.dtype()) ? make_complex(real(x), -imaginary(x)) : x; }

Graph lower_complex(Graph graph) {
  for (int32_t index = 0; index < graph.size(); ++index) {
    if (is_complex(graph[{index}].type.dtype)) return Lowering(graph).run();
  }
  return graph;
}

}  // namespace tenon

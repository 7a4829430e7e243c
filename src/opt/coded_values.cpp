#include "opt/coded_values.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "ops/arithmetic.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "opt/canonical.h"

namespace tenon {
namespace {

constexpr size_t kLongestChain = 32;

/// The step `node` applied to `operand` instead of its own, in canonical form.
Value restep(Node node, Value operand, const Shape& shape) {
  node.operands = {operand.id};
  node.type = {operand.dtype(), shape};
  return {operand.graph, add_canonical(*operand.graph, std::move(node))};
}

Value uniform(Value like, Scalar value) { return fill(*like.graph, value, Shape(like.rank(), 1)); }

/// `value` without its repeats.
Value unrepeated(Value value) {
  if (value.node().op == Op::fill) return uniform(value, value.node().scalar);
  return value.node().op == Op::broadcast ? value.operand() : value;
}

/// Whether `zero` is known to be a number that `byte` holds.
bool lies_in(Value zero, DType byte) {
  while (zero.node().is_view()) zero = zero.operand();
  if (zero.node().op != Op::fill) return zero.node().is(Function::cast) && zero.operand().dtype() == byte;
  const double number = zero.node().scalar.to_double();
  return Scalar::of(byte, number).to_double() == number;
}

/// The zero points for codes whose signs are flipped from those of `byte`.
Value flipped_zero(Value zero, DType byte) {
  const int shift = byte == DType::u8 ? -128 : 128;
  if (zero.node().op == Op::fill)
    return uniform(zero, Scalar::of_integer(DType::i32, zero.node().scalar.to_integer() + shift));
  Value bytes = zero;
  while (bytes.node().op == Op::reshape) bytes = bytes.operand();
  if (!bytes.node().is(Function::cast)) return zero + shift;
  return reshape(cast(flip_signs(bytes.operand()), DType::i32), zero.shape());
}

/// A zero point or a scale after the view, if that does not need it written out.
std::optional<Value> through_view(const Node& view, const Shape& before, Value parameter) {
  Shape shape(view.type.rank(), 1);
  if (view.op == Op::broadcast) return parameter;
  if (view.op == Op::transpose) {
    std::ranges::transform(view.integers, shape.begin(), [&](int64_t axis) { return parameter.size(axis); });
    return restep(view, parameter, shape);
  }
  if (product(parameter.shape()) != 1) {
    const bool keeps_columns = view.op == Op::reshape && !shape.empty() && view.shape().back() == before.back();
    if (!keeps_columns || product(parameter.shape()) != parameter.size(-1)) return std::nullopt;
    shape.back() = parameter.size(-1);
  }
  return restep({.op = Op::reshape}, parameter, shape);
}

/// Matches the steps from the outermost in: views anywhere, one scale, a cast to f32, one zero point, and the bytes.
class Decoding {
 public:
  explicit Decoding(DType byte) : byte_(byte) {}

  std::optional<Coded> match(Value value) {
    const Node& node = value.node();
    if (node.strict || ++steps_ > kLongestChain || (value.dtype() != DType::i32 && value.dtype() != DType::f32))
      return std::nullopt;
    if (node.is_view()) return view(node, value.operand());
    if (node.is(Function::cast) && is_byte(value.operand().dtype())) return bytes(value.operand());
    if (node.is(Function::cast)) return value.dtype() == DType::f32 ? match(value.operand()) : std::nullopt;
    if (node.is(Function::subtract) && value.dtype() == DType::i32) return less_zero(value);
    if (!node.is(Function::multiply) || value.dtype() != DType::f32 || std::exchange(is_scaled_, true))
      return std::nullopt;
    std::optional<Coded> coded = match(value.operand(0));
    if (coded) coded->scale = unrepeated(value.operand(1));
    return coded;
  }

 private:
  std::optional<Coded> bytes(Value codes) {
    stored_ = codes.dtype();
    const Value zero = uniform(codes, Scalar::of(DType::i32, 0));
    const Value one = uniform(codes, Scalar::of(DType::f32, 1));
    if (stored_ == byte_) return Coded{codes, zero, one};
    return Coded{flip_signs(codes), flipped_zero(zero, stored_), one};
  }

  std::optional<Coded> less_zero(Value difference) {
    if (std::exchange(is_shifted_, true)) return std::nullopt;
    std::optional<Coded> coded = match(difference.operand(0));
    const Value zero = unrepeated(difference.operand(1));
    if (!coded || !lies_in(zero, stored_)) return std::nullopt;
    coded->zero = stored_ == byte_ ? zero : flipped_zero(zero, stored_);
    return coded;
  }

  std::optional<Coded> view(const Node& node, Value operand) {
    const std::optional<Coded> inner = match(operand);
    if (!inner) return std::nullopt;
    const std::optional<Value> zero = through_view(node, operand.shape(), inner->zero);
    const std::optional<Value> scale = through_view(node, operand.shape(), inner->scale);
    if (!zero || !scale) return std::nullopt;
    return Coded{restep(node, inner->codes, node.shape()), *zero, *scale};
  }

  DType byte_;
  DType stored_ = DType::u8;
  size_t steps_ = 0;
  bool is_scaled_ = false;
  bool is_shifted_ = false;
};

using Steps = std::vector<const Node*>;

/// Moves `value` back over the steps that pass the test, and gives them in the order in which they are taken.
Steps walk_back(Value& value, const std::function<bool(const Node&)>& passes) {
  Steps steps;
  while (steps.size() < kLongestChain && !value.node().strict && passes(value.node())) {
    steps.insert(steps.begin(), &value.node());
    value = value.operand();
    if (is_byte(value.dtype())) break;
  }
  return steps;
}

/// What maps whose other operands are fills make of `x`.
Scalar apply_maps(const Graph& graph, const Steps& maps, Scalar x) {
  for (const Node* node : maps) {
    std::vector<Scalar> operands = {x};
    for (const NodeId id : std::span(node->operands).subspan(1)) operands.push_back(graph[id].scalar);
    x = compute(node->function, node->type.dtype, operands);
  }
  return x;
}

/// Whether decoding gives finite numbers in the order of the codes, and encoding gives the codes back.
bool are_inverse(const Graph& graph, const Steps& decode, const Steps& encode, DType byte) {
  double previous = -HUGE_VAL;
  for (int64_t number = Scalar::lowest(byte).to_integer(); number <= Scalar::highest(byte).to_integer(); ++number) {
    const Scalar code = Scalar::of_integer(byte, number);
    const Scalar real = apply_maps(graph, decode, code);
    if (!std::isfinite(real.to_double()) || std::exchange(previous, real.to_double()) >= real.to_double() ||
        apply_maps(graph, encode, real) != code)
      return false;
  }
  return true;
}

}  // namespace

bool is_fixed(Value value) {
  const Graph& graph = *value.graph;
  std::set<NodeId> reached = {value.id};
  for (auto next = reached.rbegin(); next != reached.rend(); ++next) {
    const Node& node = graph[*next];
    if (node.op == Op::input || node.op > Op::concat || !static_extents(node.shape()) || !static_extents(node.sizes) ||
        reached.size() > kLongestChain)
      return false;
    reached.insert(node.operands.begin(), node.operands.end());
  }
  return true;
}

Value flip_signs(Value codes) {
  const DType other = codes.dtype() == DType::u8 ? DType::i8 : DType::u8;
  if (codes.node().op != Op::constant) return bitcast(codes, other) ^ fill(*codes.graph, Scalar{other, 0x80});
  const Tensor& source = codes.node().tensor;
  Tensor flipped = Tensor::allocate(other, source.extents());
  std::transform(source.data(), source.data() + source.bytes(), flipped.mutable_data(),
                 [](std::byte code) { return code ^ std::byte{0x80}; });
  source.evict(0, source.bytes());
  return constant(*codes.graph, std::move(flipped));
}

std::optional<Coded> as_coded(Value value, DType byte) { return Decoding(byte).match(value); }

std::optional<Value> with_integer_rounding(Value value) {
  const DType byte = value.dtype();
  if (!is_byte(byte) || !value.node().is(Function::cast) || value.operand().dtype() != DType::f32) return std::nullopt;
  const Value moved = value.operand();
  const bool has_zero = moved.node().is(Function::add);
  const Value rounded = has_zero ? moved.operand(0) : moved;
  if (!rounded.node().is(Function::round) || value.node().strict || (has_zero && !lies_in(moved.operand(1), byte)))
    return std::nullopt;
  // The last place of this number is 1, so adding it rounds, and leaves the result in the low bits of the sum.
  const Scalar shifter = Scalar::of(DType::f32, 0x1.8p23);
  constexpr double kBelowEveryCode = -512;
  const Value x = rounded.operand();
  Value bits = bitcast(where(kBelowEveryCode < x, x, kBelowEveryCode) + shifter.to_double(), DType::i32);
  if (has_zero) bits = bits + cast(moved.operand(1), DType::i32);
  const auto bits_for = [&](double code) { return static_cast<double>(shifter.bits) + code; };
  bits =
      minimum(maximum(bits, bits_for(Scalar::lowest(byte).to_double())), bits_for(Scalar::highest(byte).to_double()));
  return cast(byte == DType::u8 ? bits : where(is_nan(x), 0, bits), byte);
}

std::optional<Value> without_round_trip(Value value) {
  const Graph& graph = *value.graph;
  const DType byte = value.dtype();
  if (!is_byte(byte) || !value.node().is(Function::cast)) return std::nullopt;
  const auto is_unary = [&](const Node& node) {
    const bool divides_integers =
        is_integer(node.type.dtype) && (node.is(Function::divide) || node.is(Function::remainder));
    return node.op == Op::map && !divides_integers &&
           std::all_of(node.operands.begin() + 1, node.operands.end(),
                       [&](NodeId id) { return graph[id].op == Op::fill; });
  };
  const Steps encode = walk_back(value, is_unary);
  // Padding below every number is taken by a maximum only where there is nothing else.
  const auto moves_codes = [&](const Node& node) {
    if (node.op == Op::pad)
      return node.scalar.to_double() == -HUGE_VAL && apply_maps(graph, encode, node.scalar) == Scalar::lowest(byte);
    return node.is_view() || (node.op == Op::reduce && node.function == Function::max &&
                              at_most(1, graph.operand(node).shape()[node.axis()]) == Truth::yes);
  };
  const Steps moves = is_byte(value.dtype()) ? Steps{} : walk_back(value, moves_codes);
  const Steps decode = is_byte(value.dtype()) ? Steps{} : walk_back(value, is_unary);
  if (value.dtype() != byte || !are_inverse(graph, decode, encode, byte)) return std::nullopt;
  for (const Node* move : moves) {
    Node node = *move;
    if (node.op == Op::pad) node.scalar = Scalar::lowest(byte);
    value = restep(std::move(node), value, move->shape());
  }
  return value;
}

}  // namespace tenon

#include "ops/known.h"

#include <algorithm>

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "support/error.h"
#include "support/hash.h"

namespace tenon {
namespace {

/// Larger tensors are data, which constant folding deals with in bulk.
constexpr int64_t kMaxSettled = 2 * kMaxRank;
constexpr int64_t kMaxSettledFloats = 8;
/// Bounds the evaluator's memory, and with it its time: so many elements, and so many more for each node.
constexpr size_t kBaseBudget = 1 << 17;
constexpr size_t kBudgetPerNode = 16;

KnownElement element_of(const Tensor& tensor, const Position& position) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < position.size(); ++axis) {
    const int64_t coordinate = position[axis].constant().value_or(-1);
    if (coordinate < 0 || coordinate >= tensor.extents()[axis]) return {};
    offset = offset * tensor.extents()[axis] + coordinate;
  }
  return {.scalar = tensor.at(offset)};
}

/// The number of elements, if it is fixed and at most `limit`.
std::optional<int64_t> small_count(const Shape& shape, int64_t limit) {
  int64_t count = 1;
  for (const Size& size : shape) {
    if (!size.constant() || size.offset() > limit) return std::nullopt;
    count *= size.offset();
    if (count > limit) return std::nullopt;
  }
  return count;
}

bool is_size_or_fill(const Node& node) { return node.op == Op::size || node.op == Op::fill; }

bool is_settled(const Graph& graph, const Node& node) {
  if (node.op == Op::constant) return node.tensor.count() != 1;
  const auto is_leaf = [&](NodeId operand) { return is_size_or_fill(graph[operand]); };
  const auto is_size = [&](NodeId operand) { return graph[operand].op == Op::size; };
  if (node.op != Op::concat) return is_size_or_fill(node);
  return std::ranges::all_of(node.operands, is_leaf) && std::ranges::any_of(node.operands, is_size);
}

Value size_everywhere(Graph& graph, const Size& size, Shape shape) {
  if (size.constant()) return fill(graph, Scalar::of_integer(DType::i64, size.offset()), std::move(shape));
  return {&graph, graph.add({.op = Op::size, .type = {DType::i64, std::move(shape)}, .sizes = {size}})};
}

}  // namespace

Value sizes_value(Graph& graph, const Shape& sizes) {
  if (sizes.size() == 1) return size_everywhere(graph, sizes[0], {1});
  if (const std::optional<Extents> values = static_extents(sizes)) {
    return constant(graph, Tensor::of(DType::i64, {std::ssize(sizes)}, *values));
  }
  std::vector<Value> parts;
  for (const Size& size : sizes) parts.push_back(size_everywhere(graph, size, {1}));
  return concat(std::move(parts), 0);
}

std::optional<Shape> Known::sizes(Value x) {
  const auto found = elements(x, kMaxKnownElements);
  if (!found) return std::nullopt;
  Shape result;
  for (const KnownElement& element : *found) {
    const std::optional<Size> size = element.whole();
    if (!size) return std::nullopt;
    result.push_back(*size);
  }
  for (const KnownElement& element : *found) {
    for (const Requirement& condition : element.conditions) graph_.require(condition);
  }
  return result;
}

std::optional<Size> Known::size_at(Value x, int64_t offset) {
  const KnownElement element = is_opaque(x.id) ? KnownElement{} : evaluate({x.id, unflatten(offset, x.shape())});
  if (!element.known() || !element.whole()) return std::nullopt;
  for (const Requirement& condition : element.conditions) graph_.require(condition);
  return element.whole();
}

std::optional<std::vector<Scalar>> Known::scalars(Value x) {
  const auto found = elements(x, kMaxKnownElements);
  if (!found) return std::nullopt;
  std::vector<Scalar> result;
  for (const KnownElement& element : *found) {
    if (!element.scalar || !element.conditions.empty()) return std::nullopt;
    result.push_back(*element.scalar);
  }
  return result;
}

Value Known::settle(Value x) {
  if (is_opaque(x.id) || is_settled(graph_, x.node())) return x;
  const auto found = elements(x, is_float(x.dtype()) ? kMaxSettledFloats : kMaxSettled);
  const auto unconditional = [](const KnownElement& element) { return element.conditions.empty(); };
  if (!found || !std::ranges::all_of(*found, unconditional)) return x;
  if (std::ranges::all_of(*found, [](const KnownElement& element) { return element.scalar.has_value(); })) {
    if (found->size() == 1) return fill(graph_, *found->front().scalar, x.shape());
    Tensor tensor = Tensor::allocate(x.dtype(), *static_extents(x.shape()));
    for (int64_t offset = 0; offset < tensor.count(); ++offset) tensor.set(offset, *(*found)[offset].scalar);
    return constant(graph_, std::move(tensor));
  }
  if (x.dtype() != DType::i64 && x.dtype() != DType::boolean) return x;
  Shape values;
  for (const KnownElement& element : *found) values.push_back(*element.whole());
  if (values.size() == 1) return cast(size_everywhere(graph_, values[0], x.shape()), x.dtype());
  return cast(reshape(sizes_value(graph_, values), x.shape()), x.dtype());
}

size_t Known::PlaceHash::operator()(const Place& place) const {
  uint64_t hash = place.node.index;
  for (const Size& coordinate : place.position) hash = hash_combine(hash, coordinate.hash());
  return hash;
}

bool Known::is_opaque(NodeId id) {
  while (std::ssize(opaque_) <= id.index) {
    opaque_.push_back(hides_everything(graph_[{static_cast<int32_t>(opaque_.size())}]));
  }
  return opaque_[id.index];
}

bool Known::hides_everything(const Node& node) const {
  const auto opaque = [&](NodeId operand) -> bool { return opaque_[operand.index]; };
  if (is_complex(node.type.dtype) || hints_of(node.origin).preserve) return true;
  switch (node.op) {
    case Op::input: {
      const std::optional<Tensor>& value = graph_.inputs()[node.integers[0]].default_value;
      return defaults_ == Defaults::ignore || !value || shape_of(value->extents()) != node.shape();
    }
    case Op::result: return true;
    case Op::concat: return std::ranges::all_of(node.operands, opaque);
    case Op::map:
      if (node.function != Function::select) return std::ranges::any_of(node.operands, opaque);
      return opaque(node.operands[0]) || (opaque(node.operands[1]) && opaque(node.operands[2]));
    case Op::reduce:
    case Op::scan:
      // The order of a sum of floats is for the interpreter and the back ends to fix.
      return opaque(node.operands[0]) || (is_float(node.type.dtype) && node.function <= Function::multiply);
    case Op::pad:
    case Op::gather: return std::ranges::any_of(node.operands, opaque);
    default: return node.is_view() ? opaque(node.operands[0]) : !node.operands.empty();
  }
}

std::optional<std::vector<KnownElement>> Known::elements(Value x, int64_t limit) {
  const std::optional<int64_t> count = small_count(x.shape(), limit);
  if (!count || (is_opaque(x.id) && *count > 0)) return std::nullopt;
  std::vector<KnownElement> result;
  for (int64_t offset = 0; offset < *count; ++offset) {
    result.push_back(evaluate({x.id, unflatten(offset, x.shape())}));
    if (!result.back().known()) return std::nullopt;
  }
  return result;
}

KnownElement Known::evaluate(const Place& place) {
  pending_.clear();
  if (std::optional<KnownElement> element = find(place.node, place.position)) return *std::move(element);
  while (!pending_.empty()) {
    if (evaluated_.size() + pending_.size() > kBaseBudget + kBudgetPerNode * graph_.size()) return {};
    Place next = pending_.back();
    if (!evaluated_.contains(next)) {
      std::optional<KnownElement> element = attempt(graph_[next.node], next.position);
      if (!element) continue;
      evaluated_.emplace(std::move(next), *std::move(element));
    }
    pending_.pop_back();
  }
  return evaluated_.at(place);
}

std::optional<KnownElement> Known::find(NodeId node, const Position& position) {
  if (opaque_[node.index]) return KnownElement{};
  if (graph_[node].operands.empty()) return attempt(graph_[node], position);
  Place place{node, position};
  if (const auto found = evaluated_.find(place); found != evaluated_.end()) return found->second;
  pending_.push_back(std::move(place));
  return std::nullopt;
}

std::optional<KnownElement> Known::attempt(const Node& node, const Position& position) {
  switch (node.op) {
    case Op::input:
      graph_.pin_input(node.integers[0]);
      return element_of(*graph_.inputs()[node.integers[0]].default_value, position);
    case Op::constant: return element_of(node.tensor, position);
    case Op::fill: return KnownElement{.scalar = node.scalar};
    case Op::size: return known_size(node.sizes[0]);
    case Op::iota: return known_size(position[node.axis()]);
    case Op::map: return attempt_map(node, position);
    case Op::concat: return attempt_concat(node, position);
    case Op::pad: return attempt_pad(node, position);
    case Op::reduce:
    case Op::scan: return attempt_combination(node, position);
    case Op::gather: return attempt_gather(node, position);
    default: return find(node.operands[0], source_position(node, graph_.operand(node).shape(), position));
  }
}

std::optional<KnownElement> Known::attempt_map(const Node& node, const Position& position) {
  std::vector<KnownElement> operands;
  for (const NodeId operand : node.operands) {
    std::optional<KnownElement> element = find(operand, position);
    if (!element) return std::nullopt;
    operands.push_back(*std::move(element));
  }
  return compute_known(node.function, graph_[node.operands.back()].type.dtype, node.type.dtype, operands);
}

std::optional<KnownElement> Known::attempt_concat(const Node& node, Position position) {
  Size& coordinate = position[node.axis()];
  for (const NodeId part : node.operands) {
    const Size& length = graph_[part].shape()[node.axis()];
    const Truth beyond = at_most(length, coordinate);
    if (beyond == Truth::no) return find(part, position);
    if (beyond == Truth::unknown) break;
    coordinate = coordinate - length;
  }
  return KnownElement{};
}

std::optional<KnownElement> Known::attempt_pad(const Node& node, Position position) {
  for (size_t axis = 0; axis < position.size(); ++axis) {
    position[axis] = position[axis] - node.sizes[axis];
    for (const Truth inside :
         {at_most(0, position[axis]), at_most(position[axis] + 1, graph_.operand(node).shape()[axis])}) {
      if (inside == Truth::no) return KnownElement{.scalar = node.scalar};
      if (inside == Truth::unknown) return KnownElement{};
    }
  }
  return find(node.operands[0], position);
}

std::optional<KnownElement> Known::attempt_combination(const Node& node, Position position) {
  const Size count = node.op == Op::scan ? position[node.axis()] + 1 : graph_.operand(node).shape()[node.axis()];
  if (!count.constant() || count.offset() > kMaxSettled) return KnownElement{};
  std::vector<KnownElement> terms;
  for (int64_t index = 0; index < count.offset(); ++index) {
    position[node.axis()] = index;
    if (std::optional<KnownElement> term = find(node.operands[0], position)) terms.push_back(*std::move(term));
  }
  if (std::ssize(terms) < count.offset()) return std::nullopt;
  const DType dtype = node.type.dtype;
  KnownElement total = terms.empty() ? KnownElement{.scalar = identity_of(node.function, dtype)} : terms[0];
  for (size_t index = 1; index < terms.size(); ++index) {
    total = compute_known(node.function, dtype, dtype, std::vector{total, terms[index]});
  }
  return total;
}

std::optional<KnownElement> Known::attempt_gather(const Node& node, const Position& position) {
  Position source;
  size_t next = 1;
  for (const int64_t axis : node.integers) {
    if (axis != kIndexed) {
      source.push_back(position[axis]);
      continue;
    }
    const std::optional<KnownElement> element = find(node.operands[next++], position);
    if (!element) return std::nullopt;
    const Size& length = graph_.operand(node).shape()[source.size()];
    std::optional<Size> index = element->conditions.empty() ? element->whole() : std::nullopt;
    if (index && at_most(0, *index) == Truth::no) index = *index + length;
    if (!index || !is_nonnegative(*index) || at_most(length, *index) != Truth::no) return KnownElement{};
    source.push_back(*index);
  }
  return find(node.operands[0], source);
}

}  // namespace tenon

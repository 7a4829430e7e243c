#include "kernel/body.h"

#include <algorithm>
#include <set>
#include <utility>

#include "plan/rows.h"
#include "support/error.h"
#include "support/hash.h"

namespace tenon::kernel {
namespace {

uint64_t key_of(const Access& access, NodeId id, const Position& position) {
  uint64_t key = hash_combine(access.conditions(), id.index);
  for (const Size& coordinate : position) key = hash_combine(key, coordinate.hash());
  return key;
}

/// Short sums, such as those over the taps of a window, are written out up to this many terms in all.
constexpr int64_t kMostUnrolled = 25;
/// The same for a filter, whose weights several positions can then share.
constexpr int64_t kMostUnrolledTaps = 72;
/// The most that the maps of a row may cost, summed over the parts of a concat that each get a copy of them.
constexpr int64_t kCostliestParts = 256;

void move_to_source(const Graph& graph, const Node& view, std::vector<Position>& positions) {
  for (Position& position : positions) position = source_position(view, graph.operand(view).shape(), position);
}

}  // namespace

bool is_filter(const Graph& graph, const Node& sum) {
  if (sum.op != Op::reduce || sum.strict) return false;
  const Node* terms = &sum;
  while (terms->is_view() || (terms->op == Op::reduce && terms->function == Function::add))
    terms = &graph.operand(*terms);
  if (!terms->is(Function::multiply) || terms->strict || !is_float(terms->type.dtype)) return false;
  const Node* source = &graph.operand(*terms);
  while (source->is_view() && source->op != Op::window) source = &graph.operand(*source);
  return source->op == Op::window;
}

Reg Body::evaluate(NodeId id, const Position& position) {
  // A run of maps may be as long as a formula, so it is walked with a stack of nodes and their next operands.
  std::vector<std::pair<NodeId, size_t>> path = {{id, 0}};
  Reg result;
  while (!path.empty()) {
    const NodeId current = path.back().first;
    const Node& node = graph_[current];
    const uint64_t key = key_of(access_, current, position);
    if (const auto known = known_.find(key); known != known_.end()) {
      result = known->second;
    } else if (const auto supplier = supplied_.find(current); supplier != supplied_.end()) {
      result = known_[key] = supplier->second(access_, position);
    } else if (node.op == Op::map && path.back().second < node.operands.size()) {
      path.emplace_back(node.operands[path.back().second++], 0);
      continue;
    } else {
      result = known_[key] = compute(current, position);
    }
    path.pop_back();
  }
  return result;
}

void Body::store_result(const Position& position) {
  const NodeId id = graph_.outputs()[0].node;
  const Reg value = evaluate(id, position);
  access_.store(k_.result(), flatten(position, graph_[id].shape()), value);
}

Reg Body::compute(NodeId id, const Position& position) {
  const Node& node = graph_[id];
  if (std::ranges::count(node.shape(), 0) > 0) return k_.constant(node.type.dtype, 0);
  if (node.is_view()) return evaluate(node.operands[0], source_position(node, graph_.operand(node).shape(), position));
  switch (node.op) {
    case Op::input:
      return access_.load(k_.buffer(node.integers[0]), flatten(position, node.shape()), product(node.shape()));
    case Op::fill: return k_.constant(node.scalar);
    case Op::size: return k_.value(node.sizes[0]);
    case Op::iota: return access_.value(position[node.axis()]);
    case Op::map: return map(id, position);
    case Op::pad: return pad(node, position);
    case Op::concat: return concat(node, position);
    case Op::reduce:
    case Op::contract: return accumulate(node, position);
    case Op::gather: {
      // After a fault an index is 0, which only empty data lacks.
      const Reg has_data = k_.survives_faults() ? inside(0, product(graph_.operand(node).shape())) : Reg{};
      return evaluate_where(has_data, node.operands[0], indexed_position(id, position, 1));
    }
    case Op::check:
      access_.fault_if(k_.apply(Function::bit_not, {evaluate(node.operands[1], position)}), id);
      return evaluate(node.operands[0], position);
    default: unreachable("a node that has its own generator is not inside a body");
  }
}

Reg Body::map(NodeId id, const Position& position) {
  const Node& node = graph_[id];
  Regs operands;
  for (const NodeId operand : node.operands) operands.push_back(evaluate(operand, position));
  const DType dtype = node.type.dtype;
  if (node.is(Function::cast) || node.is(Function::bitcast)) return k_.convert(node.function, operands[0], dtype);
  if (is_integer(dtype) && (node.is(Function::divide) || node.is(Function::remainder))) {
    const Node& divisor = graph_.operand(node, 1);
    if (divisor.op != Op::fill || divisor.scalar.bits == 0) {
      const Reg is_zero = k_.apply(Function::equal, {operands[1], k_.constant(dtype, 0)});
      access_.fault_if(is_zero, id);
      operands[1] = k_.apply(Function::select, {is_zero, k_.constant(dtype, 1), operands[1]});
    }
  }
  return k_.apply(node.function, std::move(operands));
}

Reg Body::inside(const Size& coordinate, const Size& size) const {
  Reg condition;
  for (const Size& margin : {coordinate, size - 1 - coordinate}) {
    if (!is_nonnegative(margin)) condition = k_.both(condition, access_.is_nonnegative(margin));
  }
  return condition;
}

Reg Body::evaluate_where(Reg condition, NodeId id, const Position& position) {
  if (!condition.valid()) return evaluate(id, position);
  const Access outer = std::exchange(access_, access_.only_where(condition));
  const Reg result = evaluate(id, position);
  access_ = outer;
  return result;
}

Reg Body::pad(const Node& node, const Position& position) {
  Position source = position;
  Reg condition;
  for (size_t axis = 0; axis < source.size(); ++axis) {
    const Size& size = graph_.operand(node).shape()[axis];
    source[axis] = source[axis] - node.sizes[axis];
    if (size != node.shape()[axis]) condition = k_.both(condition, inside(source[axis], size));
  }
  const Reg value = evaluate_where(condition, node.operands[0], source);
  return condition.valid() ? k_.apply(Function::select, {condition, value, k_.constant(node.scalar)}) : value;
}

Reg Body::concat(const Node& node, const Position& position) {
  Position source = position;
  Size& coordinate = source[node.axis()];
  Reg result = k_.constant(node.type.dtype, 0);
  bool first = true;
  for (const NodeId part : node.operands) {
    const Size& size = graph_[part].shape()[node.axis()];
    if (at_most(0, coordinate) != Truth::no && at_most(size, coordinate) != Truth::yes) {
      const Reg condition = inside(coordinate, size);
      const Reg value = evaluate_where(condition, part, source);
      result = std::exchange(first, false) || !condition.valid()
                   ? value
                   : k_.apply(Function::select, {condition, value, result});
    }
    coordinate = coordinate - size;
  }
  return result;
}

void Body::sum_filters(NodeId id, const std::vector<Position>& positions) {
  // A node is followed only along the first path to it.
  std::map<NodeId, std::vector<Position>> waiting = {{id, positions}};
  while (!waiting.empty()) {
    auto next = waiting.extract(std::prev(waiting.end()));
    const Node& node = graph_[next.key()];
    if (supplied_.contains(next.key()) || std::ranges::count(node.shape(), 0) > 0) continue;
    if (node.is_view()) move_to_source(graph_, node, next.mapped());
    if (node.is_view() || node.op == Op::map) {
      for (const NodeId operand : node.operands) waiting.emplace(operand, next.mapped());
    } else if (is_filter(graph_, node) && is_unrolled(node)) {
      const Regs sums = unroll(node, next.mapped());
      for (size_t each = 0; each < sums.size(); ++each)
        known_[key_of(access_, next.key(), next.mapped()[each])] = sums[each];
    }
  }
}

Body Body::with(Supplied supplied) const {
  Body copy = *this;
  copy.supplied_ = std::move(supplied);
  return copy;
}

Regs Body::add_taps(NodeId id, std::vector<Position> positions, Regs totals) {
  const Node& node = graph_[id];
  if (node.is_view()) move_to_source(graph_, node, positions);
  if (node.is_view() || (node.op == Op::reduce && graph_.operand(node).shape() == node.shape()))
    return add_taps(node.operands[0], std::move(positions), std::move(totals));
  if (node.op == Op::reduce && positions.size() > 1) sum_filters(id, positions);
  for (size_t each = 0; each < totals.size(); ++each) {
    const Position& at = positions[each];
    totals[each] =
        node.op == Op::reduce
            ? k_.apply(Function::add, {totals[each], evaluate(id, at)})
            : k_.apply(Function::fma, {evaluate(node.operands[0], at), evaluate(node.operands[1], at), totals[each]});
  }
  return totals;
}

bool Body::is_unrolled(const Node& node) const {
  if (node.op != Op::reduce || node.strict) return false;
  const int64_t length = graph_.operand(node).shape()[node.axis()].constant().value_or(0);
  return length > 0 && length <= (is_filter(graph_, node) ? kMostUnrolledTaps : kMostUnrolled) / unrolled_;
}

Regs Body::unroll(const Node& node, std::vector<Position> positions) {
  const int64_t length = graph_.operand(node).shape()[node.axis()].offset();
  const bool filters = is_filter(graph_, node);
  unrolled_ *= length;
  // Only a sum changes by starting from its identity: it turns -0 into 0.
  Regs totals(positions.size(), node.function == Function::add ? k_.constant(node.type.dtype, 0) : Reg{});
  for (int64_t step = 0; step < length; ++step) {
    for (Position& position : positions) position[node.axis()] = step;
    if (filters && totals[0].valid()) {
      totals = add_taps(node.operands[0], positions, std::move(totals));
      continue;
    }
    for (size_t each = 0; each < totals.size(); ++each) {
      const Reg term = evaluate(node.operands[0], positions[each]);
      totals[each] = totals[each].valid() ? k_.apply(node.function, {totals[each], term}) : term;
    }
  }
  unrolled_ /= length;
  return totals;
}

Reg Body::accumulate(const Node& node, const Position& position) {
  const bool product = node.op == Op::contract;
  const Function function = product ? Function::add : node.function;
  const int axis = product ? node.type.rank() - 1 : node.axis();
  const Size& length = graph_.operand(node).shape()[axis];

  if (is_unrolled(node)) return unroll(node, {position})[0];

  const auto add_term = [&](const Size& step, Reg total) {
    Body inner = *this;
    Position source = position;
    source[axis] = k_.index(k_.value(step), length);
    if (is_filter(graph_, node)) return inner.add_taps(node.operands[0], {source}, {total})[0];
    const Reg left = k_.convert(Function::cast, inner.evaluate(node.operands[0], source), node.type.dtype);
    if (!product) return k_.apply(function, node.strict ? Regs{left, total} : Regs{total, left});
    Position other(position.begin(), position.begin() + (graph_.operand(node, 1).type.rank() - 2));
    other.insert(other.end(), {source[axis], position.back()});
    const Reg right = k_.convert(Function::cast, inner.evaluate(node.operands[1], other), node.type.dtype);
    if (is_float(node.type.dtype)) return k_.apply(Function::fma, {left, right, total});
    return k_.apply(Function::add, {total, k_.apply(Function::multiply, {left, right})});
  };
  const Regs identity = {k_.constant(identity_of(function, node.type.dtype), lanes_)};
  const auto in_order = [&](const Span& span) {
    return k_.fold(span.length, identity,
                   [&](const Size& step, const Regs& total) { return Regs{add_term(span.start + step, total[0])}; })[0];
  };
  if (node.strict || at_most(length, kDepthChunk) == Truth::yes) return in_order({length});
  return k_.fold(ceil_div(length, kDepthChunk), identity, [&](const Size& chunk, const Regs& total) {
    return Regs{k_.apply(function, {total[0], in_order(piece_of(length, kDepthChunk, chunk))})};
  })[0];
}

Position Body::indexed_position(NodeId id, const Position& position, size_t first) {
  const Node& node = graph_[id];
  Position source;
  for (const int64_t followed : node.integers) {
    if (followed != kIndexed) {
      source.push_back(position[followed]);
      continue;
    }
    const Reg index = evaluate(node.operands[first++], position);
    source.push_back(access_.checked_index(index, graph_.operand(node).shape()[source.size()], id));
  }
  return source;
}

void for_row_vectors(Builder& k, const Graph& graph, NodeId id, int lanes,
                     const std::function<void(const Lanes&, const Size&)>& body) {
  const Size& length = graph[id].shape().back();
  Shape parts;
  int64_t cost = 0;
  for (std::set<NodeId> waiting = {id}; !waiting.empty();) {
    const Node& node = graph[waiting.extract(std::prev(waiting.end())).value()];
    if (node.op != Op::call) waiting.insert(node.operands.begin(), node.operands.end());
    if (node.op == Op::concat && node.axis() == node.type.rank() - 1 && node.shape().back() == length) {
      parts.clear();
      for (const NodeId part : node.operands) parts.push_back(graph[part].shape().back());
    }
    if (node.op != Op::pad && node.op != Op::concat) cost += cost_of(node);
  }
  if (parts.empty() || !static_extents(parts) || cost * std::ssize(parts) > kCostliestParts) parts = {length};
  Size start = 0;
  for (const Size& part : parts) {
    for_vectors(k, {part}, lanes, [&](const Lanes& at) { body(at, start + at.position); });
    start = start + part;
  }
}

std::optional<Location> locate_element(const Graph& graph, NodeId id, Position position) {
  for (; graph[id].is_view(); id = graph[id].operands[0]) {
    position = source_position(graph[id], graph.operand(graph[id]).shape(), position);
  }
  if (graph[id].op != Op::input) return std::nullopt;
  return Location{static_cast<size_t>(graph[id].integers[0]), flatten(position, graph[id].shape())};
}

void prefetch_sources(Builder& k, const Graph& graph, NodeId id, const Position& position, const Size& moving) {
  // A node is followed only along the first path to it.
  std::map<NodeId, Position> waiting = {{id, position}};
  while (!waiting.empty() && moving.atom() != nullptr) {
    const auto next = waiting.extract(std::prev(waiting.end()));
    const Node& node = graph[next.key()];
    if (node.is_view())
      waiting.emplace(node.operands[0], source_position(node, graph.operand(node).shape(), next.mapped()));
    for (size_t operand = 0; node.op == Op::map && operand < node.operands.size(); ++operand)
      waiting.emplace(node.operands[operand], next.mapped());
    if (node.op != Op::input) continue;
    const Size offset = flatten(next.mapped(), node.shape());
    if (any_atom(offset, [&](const Atom& atom) { return atom.hash == moving.atom()->hash; }))
      k.prefetch(k.advance(k.buffer(node.integers[0]), offset));
  }
}

}  // namespace tenon::kernel

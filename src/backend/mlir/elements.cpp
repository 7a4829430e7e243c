#include "backend/mlir/elements.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "backend/mlir/spelling.h"
#include "support/error.h"
#include "support/hash.h"

namespace tenon::mlir {

Ssa Elements::at(NodeId id, const Position& position) {
  uint64_t key = 0;
  for (const Size& coordinate : position) key = hash_combine(key, coordinate.hash());
  return w_.kept(fmt::format("node {} at {}", id.index, key), [&] {
    const Origin outer = w_.origin;
    if (graph_[id].origin) w_.origin = graph_[id].origin;
    Ssa result = compute(id, position);
    w_.origin = outer;
    return result;
  });
}

Ssa Elements::compute(NodeId id, const Position& position) {
  const Node& node = graph_[id];
  const DType dtype = node.type.dtype;
  const auto zero = [&] { return w_.constant({dtype, 0}); };
  if (std::ranges::count(node.shape(), 0) > 0) return zero();
  if (const auto found = stored.find(id); found != stored.end()) {
    const Stored& whole = found->second;
    const std::optional<Ssa> argument = argument_for ? argument_for(whole, position) : std::nullopt;
    return cast(w_, argument ? *argument : extract(whole.tensor, whole.type.dtype, position), whole.type.dtype, dtype);
  }
  if (node.is_view()) return at(node.operands[0], source_position(node, graph_.operand(node).shape(), position));
  switch (node.op) {
    case Op::fill: return w_.constant(node.scalar);
    case Op::size: return w_.convert("arith.index_cast", w_.size(node.sizes[0]), "i64");
    case Op::iota: return w_.convert("arith.index_cast", w_.size(position[node.axis()]), "i64");
    case Op::map: return map(id, position);
    case Op::pad: return pad(node, position);
    case Op::concat: return concat(node, position, 0, node.operands.size());
    case Op::gather:
      return at_indexed(id, position, 1, [&](const Position& source) { return at(node.operands[0], source); }, zero);
    case Op::check: on_fault_(at(node.operands[1], position), id, {}); return at(node.operands[0], position);
    default: unreachable("a node that is computed whole has been stored");
  }
}

Ssa Elements::map(NodeId id, const Position& position) {
  const Node& node = graph_[id];
  Ssas operands;
  for (const NodeId operand : node.operands) operands.push_back(at(operand, position));
  const Node& last = graph_[node.operands.back()];
  const DType dtype = last.type.dtype;
  const bool divides = is_integer(dtype) && (node.is(Function::divide) || node.is(Function::remainder));
  if (divides && (last.op != Op::fill || last.scalar.bits == 0)) {
    const Ssa holds = w_.compare("ne", operands[1], w_.constant({dtype, 0}));
    on_fault_(holds, id, {});
    operands[1] = w_.select(holds, operands[1], w_.constant({dtype, 1}));
  }
  return apply(node, operands, dtype);
}

Ssa Elements::apply(const Node& node, const Ssas& operands, DType dtype) {
  return apply_function(w_, node.function, operands, dtype, node.op == Op::map ? node.type.dtype : dtype,
                        node.strict ? Fidelity::exact : fidelity_);
}

Ssa Elements::pad(const Node& node, const Position& position) {
  const Shape& inner = graph_.operand(node).shape();
  Position source = position;
  std::optional<Ssa> is_inside;
  for (size_t axis = 0; axis < inner.size(); ++axis) {
    if (inner[axis] == node.shape()[axis]) continue;
    const Ssa coordinate = w_.size(position[axis] - node.sizes[axis]);
    const Ssa fits = w_.compare("ult", coordinate, w_.size(inner[axis]));
    is_inside = is_inside ? w_.apply("arith.andi", {*is_inside, fits}) : fits;
    source[axis] = w_.index(inner[axis], coordinate);
  }
  if (!is_inside) return at(node.operands[0], source);
  return w_.choose(
      *is_inside, [&] { return Ssas{at(node.operands[0], source)}; },
      [&] { return Ssas{w_.constant(node.scalar)}; })[0];
}

/// A search among the parts from `first` up to `end`, at the start of which the position counts from 0.
Ssa Elements::concat(const Node& node, const Position& position, size_t first, size_t end) {
  const int axis = node.axis();
  Position source = position;
  if (end == first + 1) {
    source[axis] = w_.index(graph_.operand(node, first).shape()[axis], w_.size(position[axis]));
    return at(node.operands[first], source);
  }
  const size_t middle = (first + end) / 2;
  Size before = 0;
  for (size_t part = first; part < middle; ++part) before = before + graph_.operand(node, part).shape()[axis];
  source[axis] = position[axis] - before;
  const Ssa coordinate = w_.size(position[axis]);
  return w_.choose(
      w_.compare("slt", coordinate, w_.size(before)), [&] { return Ssas{concat(node, position, first, middle)}; },
      [&] { return Ssas{concat(node, source, middle, end)}; })[0];
}

Ssa Elements::at_indexed(NodeId id, const Position& position, size_t first,
                         const std::function<Ssa(const Position&)>& found, const std::function<Ssa()>& missing) {
  const Node& node = graph_[id];
  Position source;
  std::optional<Ssa> all_fit;
  for (const int64_t followed : node.integers) {
    if (followed != kIndexed) {
      source.push_back(position[followed]);
      continue;
    }
    const Size& extent = graph_.operand(node).shape()[source.size()];
    const Ssa index = at(node.operands[first++], position);
    const Ssa size = w_.convert("arith.index_cast", w_.size(extent), "i64");
    const Ssa is_negative = w_.compare("slt", index, w_.constant({DType::i64, 0}));
    const Ssa wrapped = w_.select(is_negative, w_.apply("arith.addi", {index, size}), index);
    const Ssa fits = w_.compare("ult", wrapped, size);
    on_fault_(fits, id, {index, size});
    all_fit = all_fit ? w_.apply("arith.andi", {*all_fit, fits}) : fits;
    source.push_back(w_.index(extent, w_.convert("arith.index_cast", wrapped, "index")));
  }
  if (!all_fit) return found(source);
  return w_.choose(*all_fit, [&] { return Ssas{found(source)}; }, [&] { return Ssas{missing()}; })[0];
}

std::string Elements::subscript(const Position& position) {
  Ssas coordinates;
  for (const Size& coordinate : position) coordinates.push_back(w_.size(coordinate));
  return "[" + names_of(coordinates) + "]";
}

Ssa Elements::extract(const Ssa& tensor, DType dtype, const Position& position) {
  return w_.pure(element_type(dtype),
                 fmt::format("tensor.extract {}{} : {}", tensor.name, subscript(position), tensor.type));
}

Ssa Elements::insert(const Ssa& element, const Ssa& tensor, const Position& position) {
  return w_.add(tensor.type, fmt::format("tensor.insert {} into {}{} : {}", element.name, tensor.name,
                                         subscript(position), tensor.type));
}

}  // namespace tenon::mlir

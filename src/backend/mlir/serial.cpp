#include "backend/mlir/serial.h"

#include <utility>

namespace tenon::mlir {
namespace {

using Visit = std::function<Ssas(const Position&, const Ssas& carried)>;

/// The carried values after `visit` has had each position of `shape`, in row-major order.
Ssas for_positions(Writer& w, const Shape& shape, const Ssas& carried, const Visit& visit, Position outer = {}) {
  if (outer.size() == shape.size()) return visit(outer, carried);
  const Size& extent = shape[outer.size()];
  return w.repeat(w.size(extent), carried, [&](const Ssa& turn, const Ssas& current) {
    outer.push_back(w.index(extent, turn));
    return for_positions(w, shape, current, visit, outer);
  });
}

/// Sorts the places of one row of keys. Runs of twice the length go from one row of the spare tensor to the other.
class RowSort {
 public:
  RowSort(Writer& w, Elements& elements, const Node& node, const Stored& keys, Position row)
      : w_(w), elements_(elements), node_(node), keys_(keys), row_(std::move(row)), length_(keys.type.shape.back()) {}

  /// The spare tensor and the destination afterwards.
  Ssas write(const Ssa& spare, const Ssa& destination) {
    Ssa order = for_positions(w_, {length_}, {spare}, [&](const Position& at, const Ssas& places) {
      return Ssas{elements_.insert(w_.convert("arith.index_cast", w_.size(at[0]), "i64"), places[0], {0, at[0]})};
    })[0];
    const Ssa zeros = w_.apply("math.ctlz", {w_.convert("arith.index_cast", w_.size(max(length_ - 1, 0)), "i64")});
    const Ssa rounds = w_.apply("arith.subi", {w_.size(64), w_.convert("arith.index_cast", zeros, "index")});
    order = w_.repeat(rounds, {order},
                      [&](const Ssa& round, const Ssas& places) { return Ssas{merge(round, places[0])}; })[0];
    const Size side = side_of(rounds);
    const Ssa result =
        for_positions(w_, {node_.shape().back()}, {destination}, [&](const Position& at, const Ssas& filled) {
          return Ssas{elements_.insert(elements_.extract(order, DType::i64, {side, at[0]}), filled[0], in_row(at[0]))};
        })[0];
    return {order, result};
  }

 private:
  Size side_of(const Ssa& round) { return w_.index(2, w_.apply("arith.andi", {round, w_.size(1)})); }

  Position in_row(const Size& column) const {
    Position position = row_;
    position.push_back(column);
    return position;
  }

  Ssa place_at(const Ssa& order, const Size& side, const Ssa& slot) {
    const Size within = w_.index(length_, w_.apply("arith.minui", {slot, w_.size(length_ - 1)}));
    return elements_.extract(order, DType::i64, {side, within});
  }

  Ssa key_at(const Ssa& place) {
    const Size column = w_.index(length_, w_.convert("arith.index_cast", place, "index"));
    return elements_.extract(keys_.tensor, keys_.type.dtype, in_row(column));
  }

  /// Each turn fills one slot, and carries how many have been taken from the left run of the pair at hand.
  Ssa merge(const Ssa& round, const Ssa& order) {
    const auto add = [&](const Ssa& a, const Ssa& b) { return w_.apply("arith.addi", {a, b}); };
    const Ssa width = w_.apply("arith.shli", {w_.size(1), round});
    const Ssa length = w_.size(length_);
    const Size side = side_of(round);
    return w_.repeat(length, {order, w_.size(0)}, [&](const Ssa& slot, const Ssas& carried) {
      const Ssa filled = w_.apply("arith.remui", {slot, add(width, width)});
      const Ssa taken = w_.select(w_.compare("eq", filled, w_.size(0)), filled, carried[1]);
      const Ssa start = w_.apply("arith.subi", {slot, filled});
      const Ssa right_taken = w_.apply("arith.subi", {filled, taken});
      const Ssa right = add(add(start, width), right_taken);
      const Ssa first = place_at(carried[0], side, add(start, taken));
      const Ssa second = place_at(carried[0], side, right);
      Ssas pair = {key_at(first), key_at(second)};
      if (node_.function == Function::min) std::swap(pair[0], pair[1]);
      const Ssa is_better = is_before(w_, pair[0], pair[1], keys_.type.dtype);
      const Ssa has_right =
          w_.apply("arith.andi", {w_.compare("ult", right_taken, width), w_.compare("ult", right, length)});
      const Ssa takes_right =
          w_.apply("arith.andi", {has_right, w_.apply("arith.ori", {w_.compare("eq", taken, width), is_better})});
      return Ssas{
          elements_.insert(w_.select(takes_right, second, first), carried[0], {1 - side, w_.index(length_, slot)}),
          w_.select(takes_right, taken, add(taken, w_.size(1)))};
    })[0];
  }

  Writer& w_;
  Elements& elements_;
  const Node& node_;
  const Stored& keys_;
  Position row_;
  Size length_;
};

}  // namespace

Ssa write_scan(Writer& w, Elements& elements, const Node& node, const Ssa& destination) {
  Shape others = node.shape();
  const Size length = std::exchange(others[node.axis()], 1);
  const Ssa identity = w.constant(identity_of(node.function, node.type.dtype));
  return for_positions(w, others, {destination}, [&](Position position, const Ssas& line) {
    return Ssas{for_positions(w, {length}, {line[0], identity}, [&](const Position& step, const Ssas& carried) {
      position[node.axis()] = step[0];
      const Ssa total = elements.apply(node, {carried[1], elements.at(node.operands[0], position)}, node.type.dtype);
      return Ssas{elements.insert(total, carried[0], position), total};
    })[0]};
  })[0];
}

Ssa write_scatter(Writer& w, Elements& elements, const Graph& graph, NodeId id, const Ssa& destination) {
  const Node& node = graph[id];
  const DType dtype = node.type.dtype;
  return for_positions(w, graph.operand(node, 1).shape(), {destination},
                       [&](const Position& position, const Ssas& data) {
                         const auto put = [&](const Position& target) {
                           Ssa update = elements.at(node.operands[1], position);
                           if (node.function != Function::select)
                             update = elements.apply(node, {elements.extract(data[0], dtype, target), update}, dtype);
                           return elements.insert(update, data[0], target);
                         };
                         return Ssas{elements.at_indexed(id, position, 2, put, [&] { return data[0]; })};
                       })[0];
}

Ssa write_sort(Writer& w, Elements& elements, const Node& node, const Stored& keys, const Ssa& spare,
               const Ssa& destination) {
  const Shape rows(node.shape().begin(), node.shape().end() - 1);
  return for_positions(w, rows, {spare, destination}, [&](const Position& row, const Ssas& carried) {
    return RowSort(w, elements, node, keys, row).write(carried[0], carried[1]);
  })[1];
}

}  // namespace tenon::mlir

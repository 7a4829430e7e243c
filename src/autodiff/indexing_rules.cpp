// The gradients of gather and scatter, each of which is mostly the other.
#include <algorithm>

#include "autodiff/rules.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace tenon::autodiff {
namespace {

/// The places that a gather or a scatter visits.
class Places {
 public:
  Places(Backward& backward, Value y) : sources_(y.node().integers) {
    const size_t first = y.node().op == Op::gather ? 1 : 2;
    shape_ = first == 1 ? y.shape() : y.operand(1).shape();
    for (size_t position = first; position < y.node().operands.size(); ++position)
      indices_.push_back(backward.saved(y.operand(position)));
  }

  Value read(Value data) const {
    return emit({.op = Op::gather, .type = {data.dtype(), shape_}, .integers = sources_}, with_indices({data}));
  }

  Value write(Function function, Value data, Value updates) const {
    const Node node{.op = Op::scatter, .type = widen(data).type(), .function = function, .integers = sources_};
    return cast(emit(node, with_indices({widen(data), widen(updates)})), data.dtype());
  }

  /// If one element is picked from each row of `data`, as a loss picks a class, whether each is that one.
  std::optional<Value> picked(Value data) const {
    if (indices_.size() != 1 || shape_.size() != sources_.size()) return std::nullopt;
    const int64_t along = std::ranges::find(sources_, kIndexed) - sources_.begin();
    for (int axis = 0; axis < data.rank(); ++axis) {
      if (axis == along ? shape_[axis] != 1 : sources_[axis] != axis || shape_[axis] != data.size(axis))
        return std::nullopt;
    }
    const Value index = where(indices_[0] < 0, indices_[0] + size_value(*data.graph, data.size(along)), indices_[0]);
    return is_equal(iota(*data.graph, data.shape(), along), index);
  }

 private:
  Values with_indices(Values operands) const {
    operands.insert(operands.end(), indices_.begin(), indices_.end());
    return operands;
  }

  std::vector<int64_t> sources_;
  Shape shape_;
  Values indices_;
};

/// Each element of the result is the data's or one update's: the last of those that could be it.
void choice_rule(Backward& backward, Value y, Value g, const Places& places) {
  Graph& graph = *y.graph;
  const Value updates = y.operand(1);
  const Value numbers = reshape(iota(graph, {product(updates.shape())}, 0), updates.shape());
  Value candidates = numbers;
  if (y.node().function != Function::select)
    candidates = where(is_equal(backward.saved(updates), places.read(backward.saved(y))), numbers, -1);
  const Value winners =
      places.write(Function::max, fill(graph, Scalar::of_integer(DType::i64, -1), y.shape()), candidates);
  backward.give(y.operand(0), [&] { return where(winners < 0, g, 0); });
  backward.give(updates, [&] { return where(is_equal(places.read(winners), numbers), places.read(g), 0); });
}

void product_rule(Backward& backward, Value y, Value g, const Places& places) {
  const Value updates = backward.saved(y.operand(1));
  backward.give(y.operand(0), [&] { return places.write(Function::multiply, g, updates); });
  backward.give(y.operand(1), [&] {
    const Value is_zero = cast(is_equal(updates, 0), y.dtype());
    const Value mended = updates + is_zero;
    const Value others =
        places.read(g * places.write(Function::multiply, backward.saved(y.operand(0)), mended)) / mended;
    return where(is_equal(places.read(places.write(Function::add, zeros_like(y), is_zero)), is_zero), others, 0);
  });
}

}  // namespace

void gather_rule(Backward& backward, Value y, Value g) {
  const Value data = y.operand();
  const Places places(backward, y);
  const std::optional<Value> picked = places.picked(data);
  backward.add(data, picked ? where(*picked, g, 0) : places.write(Function::add, zeros_like(data), g));
}

void scatter_rule(Backward& backward, Value y, Value g) {
  const Places places(backward, y);
  if (y.node().function == Function::multiply) return product_rule(backward, y, g, places);
  if (y.node().function != Function::add) return choice_rule(backward, y, g, places);
  backward.give(y.operand(0), [&] { return g; });
  backward.give(y.operand(1), [&] { return places.read(g); });
}

}  // namespace tenon::autodiff

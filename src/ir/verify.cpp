#include "ir/verify.h"

#include <algorithm>
#include <utility>

#include "ir/block.h"
#include "ir/complex.h"
#include "ir/print.h"
#include "support/error.h"

namespace tenon {
namespace {

bool possible(Truth truth) { return truth != Truth::no; }

class NodeVerifier {
 public:
  NodeVerifier(const Graph& graph, NodeId id) : graph_(graph), id_(id), node_(graph[id]), shape_(node_.shape()) {}

  void run() const {
    for (const NodeId operand : node_.operands) check(operand.valid() && operand < id_, "operands come first");
    for (const Size& size : shape_) check(possible(at_most(0, size)), "no size is negative");
    if (node_.op <= Op::iota) return leaf();
    if (node_.op >= Op::bind) return control();
    if (node_.op == Op::external) return check(node_.external != nullptr, "it has a function");
    check(!node_.operands.empty(), "it has operands");
    if (node_.op == Op::map) return map();
    if (node_.op == Op::call) return node_.body ? verify(*node_.body) : void();
    if (node_.op == Op::sort) return sort();
    if (node_.op == Op::contract) return contract();
    check(operand(0).dtype == node_.type.dtype, "it keeps the element type");
    const bool is_unary = node_.op <= Op::scan && node_.op != Op::concat;
    check(!is_unary || node_.operands.size() == 1, "it has one operand");
    switch (node_.op) {
      case Op::reshape: return check(possible(equal(product(shape_), product(operand(0).shape))), "counts agree");
      case Op::window: return window();
      case Op::concat: return concat();
      case Op::reduce:
      case Op::scan: return combination();

      case Op::check:
        return check(
            node_.operands.size() == 2 && operand(0) == node_.type && operand(1) == Type{DType::boolean, shape_},
            "it has a condition for each element");
      case Op::gather: return indexing(shape_, 1);
      case Op::scatter:
        check(node_.operands.size() >= 2 && shape_ == operand(0).shape, "it has the data's shape");
        check(operand(1).dtype == node_.type.dtype && accepts(node_.function, node_.type.dtype), "updates combine");
        return indexing(operand(1).shape, 2);
      default: return axis_by_axis();
    }
  }

 private:
  void check(bool condition, std::string_view rule) const {
    if (!condition) unreachable(fmt::format("`{}` breaks the rule that {}", print_node(graph_, id_), rule));
  }
  const Type& operand(size_t position) const { return graph_.operand(node_, position).type; }
  void check_axis(int rank) const {
    check(!node_.integers.empty() && node_.axis() >= 0 && node_.axis() < rank, "its axis exists");
  }

  void control() const {
    if (node_.op == Op::result) {
      const bool follows = node_.operands.size() == 1 && node_.operands[0].index + node_.axis() + 1 == id_.index;
      return check(follows && graph_.operand(node_).control, "it follows its branch or loop");
    }
    check(node_.control != nullptr, "it has a control");
    if (node_.op == Op::bind)
      return check(operand(0) == Type{DType::i64, {std::ssize(node_.control->symbols)}},
                   "it has an i64 for each symbol");
    const std::vector<NodeId> results = results_of(graph_, id_);
    const auto alike = [](const Type& one, const Type& other) {
      return one.dtype == other.dtype && one.rank() == other.rank();
    };
    for (size_t number = 0; number < node_.control->blocks.size(); ++number) {
      const Graph& block = node_.control->blocks[number];
      // A body that never runs may read at its turn along an empty axis.
      if (node_.op != Op::loop || at_most(node_.sizes[0], 0) != Truth::yes) verify(block);
      check(block.outputs().size() == results.size(), "its blocks give its results");
      const std::span<const NodeId> operands = block_operands(node_, number);
      for (size_t position = 0; position < operands.size(); ++position)
        check(alike(graph_[operands[position]].type, block[block.inputs()[position].node].type),
              "its blocks take its operands");
    }
  }

  void leaf() const {
    check(node_.operands.empty(), "it has no operands");
    if (node_.op == Op::input) check(graph_.inputs().at(node_.integers.at(0)).node == id_, "the graph lists it");
    if (node_.op == Op::constant) {
      check(node_.type == Type{node_.tensor.dtype(), shape_of(node_.tensor.extents())}, "it has its data's type");
    }
    if (node_.op == Op::fill) check(node_.scalar.dtype == node_.type.dtype, "it has its value's type");
    if (node_.op == Op::size) check(node_.sizes.size() == 1, "it holds one size");
    if (node_.op == Op::iota) check_axis(node_.type.rank());
    if (node_.op >= Op::size) check(node_.type.dtype == DType::i64, "it is i64");
  }

  void map() const {
    const Function function = node_.function;
    check(node_.operands.size() == traits(function).arity, "it has its function's operands");
    const DType dtype = operand(node_.operands.size() - 1).dtype;
    check(accepts(function, dtype), "its function takes the element type");
    for (size_t position = 0; position < node_.operands.size(); ++position) {
      const bool condition = function == Function::select && position == 0;
      check(operand(position) == Type{condition ? DType::boolean : dtype, shape_}, "its operands agree");
    }
    if (function == Function::cast) return;
    if (function == Function::bitcast) return check(size_of(dtype) == size_of(node_.type.dtype), "widths agree");
    check(node_.type.dtype == result_type(function, dtype), "it has its function's type");
  }

  void axis_by_axis() const {
    const Shape& source = operand(0).shape;
    check(source.size() == shape_.size(), "it keeps the rank");
    const bool has_integers = node_.op == Op::transpose || node_.op == Op::slice;
    const bool has_sizes = node_.op == Op::pad || node_.op == Op::slice;
    check(node_.integers.size() == (has_integers ? shape_.size() : 0), "it has an integer for each axis");
    check(node_.sizes.size() == (has_sizes ? shape_.size() : 0), "it has a size for each axis");
    check(node_.op != Op::pad || node_.scalar.dtype == part_type(node_.type.dtype), "it has its value's type");
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      if (node_.op == Op::transpose) {
        const auto from = static_cast<size_t>(node_.integers[axis]);
        check(from < source.size() && std::ranges::count(node_.integers, from) == 1, "it has a permutation");
        check(shape_[axis] == source[from], "sizes follow their axes");
      } else if (node_.op == Op::broadcast) {
        check(possible(holds({source[axis], Relation::one_or_equal, shape_[axis]})), "only a size of 1 stretches");
      } else if (node_.op == Op::pad) {
        check(possible(at_most(0, node_.sizes[axis])), "padding is not negative");
        check(possible(at_most(node_.sizes[axis] + source[axis], shape_[axis])), "the operand fits");
      } else if (at_most(1, shape_[axis]) == Truth::yes) {
        for (const Size& end : {node_.sizes[axis], node_.sizes[axis] + (shape_[axis] - 1) * node_.integers[axis]}) {
          check(possible(at_most(0, end)) && possible(at_most(end + 1, source[axis])), "it stays inside its operand");
        }
      }
    }
  }

  void window() const {
    Shape source = operand(0).shape;
    check_axis(operand(0).rank());
    check(node_.integers.size() == 3 && shape_.size() == source.size() + 1, "it adds an axis");
    const int axis = node_.axis();
    const Size reach = (shape_[axis] - 1) * node_.integers[1] + (shape_[axis + 1] - 1) * node_.integers[2];
    check(possible(at_most(reach + 1, source[axis])), "it stays inside its operand");
    source[axis] = shape_[axis + 1];
    source.insert(source.begin() + axis, shape_[axis]);
    check(source == shape_, "it keeps the other sizes");
  }

  void concat() const {
    check_axis(node_.type.rank());
    Size total = 0;
    for (size_t position = 0; position < node_.operands.size(); ++position) {
      Type part = operand(position);
      check(part.rank() == node_.type.rank(), "it keeps the rank");
      total = total + std::exchange(part.shape[node_.axis()], shape_[node_.axis()]);
      check(part == node_.type, "its operands agree off the axis");
    }
    check(total == shape_[node_.axis()], "the sizes add up");
  }

  void combination() const {
    Shape expected = operand(0).shape;
    check_axis(operand(0).rank());
    check(accepts(node_.function, identity_of(node_.function, node_.type.dtype).dtype), "its function takes the type");
    if (node_.op == Op::reduce) expected[node_.axis()] = 1;
    check(expected == shape_, "it keeps the other sizes");
  }

  void sort() const {
    Shape source = operand(0).shape;
    check(node_.operands.size() == 1 && !source.empty() && !shape_.empty(), "it has one operand with rows");
    check(node_.function == Function::min || node_.function == Function::max, "it takes the least or the greatest");
    check(accepts(node_.function, operand(0).dtype) && node_.type.dtype == DType::i64, "it gives places in an order");
    check(possible(at_most(shape_.back(), std::exchange(source.back(), shape_.back()))), "it stays inside its operand");
    check(source == shape_, "it keeps the other sizes");
  }

  void contract() const {
    check(node_.operands.size() == 2, "it has two operands");
    const auto multiplies = [&](DType left, DType right, DType sum) {
      return operand(0).dtype == left && operand(1).dtype == right && node_.type.dtype == sum;
    };
    check(multiplies(node_.type.dtype, node_.type.dtype, node_.type.dtype) ||
              multiplies(DType::u8, DType::i8, DType::i32) || multiplies(DType::bf16, DType::bf16, DType::f32) ||
              multiplies(DType::f16, DType::f16, DType::f32),
          "its operands have its type, or are narrow ones that it widens");
    check(accepts(Function::add, node_.type.dtype), "its elements can be added");
    Shape left = operand(0).shape;
    const Shape& right = operand(1).shape;
    check(right.size() >= 2 && left.size() >= right.size() - 1, "its operands have batch and inner axes");
    check(std::equal(right.begin(), right.end() - 2, left.begin()), "batch sizes agree");
    check(std::exchange(left.back(), right.back()) == right[right.size() - 2], "inner sizes agree");
    check(left == shape_, "it has the outer sizes");
  }

  void indexing(const Shape& visited, size_t first_indices) const {
    const Shape& data = operand(0).shape;
    check(node_.integers.size() == data.size(), "each axis of the data has a source");
    check(first_indices + std::ranges::count(node_.integers, kIndexed) == node_.operands.size(), "indices are given");
    for (size_t position = first_indices; position < node_.operands.size(); ++position) {
      check(operand(position) == Type{DType::i64, visited}, "indices are i64 of the visited shape");
    }
    for (size_t axis = 0; axis < data.size(); ++axis) {
      if (node_.integers[axis] == kIndexed) continue;
      const auto followed = static_cast<size_t>(node_.integers[axis]);
      check(followed < visited.size(), "each axis of the data has a source");
      check(possible(at_most(visited[followed], data[axis])), "it stays inside the data");
    }
  }

  const Graph& graph_;
  NodeId id_;
  const Node& node_;
  const Shape& shape_;
};

}  // namespace

void verify(const Graph& graph) {
  for (int32_t index = 0; index < graph.size(); ++index) NodeVerifier(graph, {index}).run();
  for (const Output& output : graph.outputs()) {
    expect(output.node.valid() && output.node.index < graph.size(), "each output is a node");
  }
}

}  // namespace tenon

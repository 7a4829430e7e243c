#include "kernel/key_range.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "kernel/body.h"
#include "ops/composite.h"

namespace tenon::kernel {
namespace {

/// How many nodes one search may look at.
constexpr int kMostVisits = 512;
/// A number within this of zero cannot wrap when a key's position is added to it.
constexpr int64_t kFar = int64_t{1} << 60;

/// What a value is to be outside a range.
enum class Outside : uint8_t { no, yes, hidden };

bool has_infinity(DType dtype) { return dtype == DType::f32 || dtype == DType::f64 || is_half(dtype); }

class Search {
 public:
  Search(Builder& k, const Graph& graph, Size key) : k_(k), graph_(graph), key_(std::move(key)) {}

  /// A range of keys outside which `id` at `position` is `wanted`, or nothing if it is that everywhere.
  std::optional<KeyRange> range(NodeId id, const Position& position, Outside wanted) {
    const Node& node = graph_[id];
    if (++visits_ > kMostVisits) return KeyRange{};
    if (node.is_view())
      return range(node.operands[0], source_position(node, graph_.operand(node).shape(), position), wanted);
    if (node.op == Op::fill) {
      const double value = node.scalar.to_double();
      const bool is_wanted =
          wanted == Outside::hidden ? std::isinf(value) && value < 0 : (value != 0) == (wanted == Outside::yes);
      return is_wanted ? std::nullopt : std::optional(KeyRange{});
    }
    if (node.op != Op::map) return KeyRange{};
    if (node.is(Function::select)) {
      const auto side = [&](size_t operand, Outside otherwise) {
        const std::optional<KeyRange> own = range(node.operands[operand], position, wanted);
        return own ? common(own, range(node.operands[0], position, otherwise)) : own;
      };
      const std::optional<KeyRange> chosen = side(1, Outside::no);
      return hull(chosen, side(2, Outside::yes));
    }
    return wanted == Outside::hidden ? of_score(node, position) : of_condition(node, position, wanted);
  }

 private:
  std::optional<KeyRange> of_score(const Node& node, const Position& position) {
    const auto operand = [&](size_t number) { return range(node.operands[number], position, Outside::hidden); };
    if (node.is(Function::add)) {
      const std::optional<KeyRange> first = operand(0);
      return common(first, operand(1));
    }
    if (node.is(Function::cast) && has_infinity(node.type.dtype) && has_infinity(graph_.operand(node).type.dtype))
      return operand(0);
    if (!node.is(Function::multiply) && !node.is(Function::divide)) return KeyRange{};
    const Node& factor = graph_.operand(node, 1);
    const bool scales =
        factor.op == Op::fill && factor.scalar.to_double() > 0 && std::isfinite(factor.scalar.to_double());
    return scales ? operand(0) : KeyRange{};
  }

  std::optional<KeyRange> of_condition(const Node& node, const Position& position, Outside wanted) {
    if (node.is(Function::bit_not))
      return range(node.operands[0], position, wanted == Outside::no ? Outside::yes : Outside::no);
    if (node.is(Function::bit_and) || node.is(Function::bit_or)) {
      const std::optional<KeyRange> first = range(node.operands[0], position, wanted);
      const std::optional<KeyRange> second = range(node.operands[1], position, wanted);
      return node.is(Function::bit_and) == (wanted == Outside::no) ? common(first, second) : hull(first, second);
    }
    const bool is_strict = node.is(Function::less);
    if ((!is_strict && !node.is(Function::less_equal)) || graph_.operand(node).type.dtype != DType::i64)
      return KeyRange{};
    return wanted == Outside::no ? where_below(node.operands[0], node.operands[1], position, is_strict ? 1 : 0)
                                 : where_below(node.operands[1], node.operands[0], position, is_strict ? 0 : 1);
  }

  /// The keys for which `lower + gap <= upper`.
  KeyRange where_below(NodeId lower, NodeId upper, const Position& position, int gap) {
    const std::optional<int64_t> lower_slope = slope(lower, position);
    const std::optional<int64_t> upper_slope = slope(upper, position);
    if (!lower_slope || !upper_slope || std::abs(*lower_slope) + std::abs(*upper_slope) != 1) return {};
    Position origin;
    for (const Size& coordinate : position) origin.push_back(at_first_key(coordinate));
    Body body(k_, graph_, {});
    Reg is_near;
    const auto start_of = [&](NodeId id) {
      const Reg value = body.evaluate(id, origin);
      is_near = k_.both(is_near, k_.apply(Function::less, {k_.value(-kFar), value}));
      is_near = k_.both(is_near, k_.apply(Function::less, {value, k_.value(kFar)}));
      return value;
    };
    const Reg least = k_.apply(Function::add, {start_of(lower), k_.value(gap)});
    const Reg room = k_.apply(Function::subtract, {start_of(upper), least});
    if (*lower_slope < *upper_slope)
      return {.first = k_.apply(Function::select, {is_near, k_.apply(Function::negate, {room}), k_.value(0)})};
    return {.end = k_.apply(Function::select, {is_near, k_.apply(Function::add, {room, k_.value(1)}), k_.value(kFar)})};
  }

  /// How much the integer `id` grows from each key to the next, if that is a constant.
  std::optional<int64_t> slope(NodeId id, const Position& position) {
    const Node& node = graph_[id];
    const auto is_fixed = [&](const Size& coordinate) { return at_first_key(coordinate) == coordinate; };
    if (node.op == Op::fill || node.op == Op::size || std::ranges::all_of(position, is_fixed)) return 0;
    if (++visits_ > kMostVisits) return std::nullopt;
    if (node.is_view()) return slope(node.operands[0], source_position(node, graph_.operand(node).shape(), position));
    if (node.op == Op::iota) {
      const Size& coordinate = position[node.axis()];
      if (is_fixed(coordinate)) return 0;
      return coordinate - at_first_key(coordinate) == key_ ? std::optional(1) : std::nullopt;
    }
    if (node.op != Op::map) return std::nullopt;
    std::vector<int64_t> slopes;
    for (const NodeId operand : node.operands) {
      const std::optional<int64_t> known = slope(operand, position);
      if (!known) return std::nullopt;
      slopes.push_back(*known);
    }
    if (node.is(Function::add)) return slopes[0] + slopes[1];
    if (node.is(Function::subtract)) return slopes[0] - slopes[1];
    if (node.is(Function::negate)) return -slopes[0];
    return std::ranges::count(slopes, 0) == std::ssize(slopes) ? std::optional(0) : std::nullopt;
  }

  Size at_first_key(const Size& coordinate) const {
    if (key_.atom() == nullptr) return coordinate;
    return substitute(coordinate, [&](const Atom& atom) {
      return atom.hash == key_.atom()->hash ? std::optional(Size(0)) : std::nullopt;
    });
  }

  std::optional<KeyRange> common(const std::optional<KeyRange>& a, const std::optional<KeyRange>& b) {
    if (!a || !b) return std::nullopt;
    const auto tighter = [&](Function function, Reg x, Reg y) {
      if (!x.valid() || !y.valid()) return x.valid() ? x : y;
      return k_.apply(function, {x, y});
    };
    return KeyRange{tighter(Function::max, a->first, b->first), tighter(Function::min, a->end, b->end)};
  }

  std::optional<KeyRange> hull(const std::optional<KeyRange>& a, const std::optional<KeyRange>& b) {
    if (!a || !b) return a ? a : b;
    const auto looser = [&](Function function, Reg x, Reg y) {
      return x.valid() && y.valid() ? k_.apply(function, {x, y}) : Reg{};
    };
    return KeyRange{looser(Function::min, a->first, b->first), looser(Function::max, a->end, b->end)};
  }

  Builder& k_;
  const Graph& graph_;
  Size key_;
  int visits_ = 0;
};

}  // namespace

KeyRanges::KeyRanges(const Unit& unit) : graph_(unit.graph) {
  const Node& attention = unit.graph[unit.anchor];
  Type products = attention.type;
  products.shape.back() = graph_.operand(attention, 1).shape().end()[-2];
  // The search neither looks into nor evaluates a product, so this one needs no operands.
  std::vector<Value> arguments = {{&graph_, graph_.add({.op = Op::contract, .type = std::move(products)})}};
  for (const NodeId extra : std::span(attention.operands).subspan(3)) arguments.push_back({&graph_, extra});
  score_ = apply_formula(*attention.body, arguments).id;
}

KeyRange KeyRanges::visible(Builder& k, Position position) const {
  const Size key = Size::index("$key", graph_[score_].shape().back());
  position.push_back(key);
  return Search(k, graph_, key).range(score_, position, Outside::hidden).value_or(KeyRange{.end = k.value(0)});
}

}  // namespace tenon::kernel

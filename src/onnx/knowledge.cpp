#include "onnx/knowledge.h"

#include <algorithm>

#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace tenon::onnx {
namespace {

/// Beyond any real size, yet far enough from the limits of int64 to compute with.
constexpr double kEndless = 0x1p56;

}  // namespace

Value Knowledge::with_fixed_count(Value x, std::string_view what) {
  const int64_t count = value_of(product(x.shape()), fmt::format("number of elements in its {}", what));
  if (count > kMaxKnownElements)
    fail("its {} may have {} elements at most, but has {}", what, kMaxKnownElements, count);
  return static_extents(x.shape()) ? x : reshape(x, {count});
}

// Operators that are given one number by different routes must get one symbol for it.
Knowledge::Place Knowledge::source_of(Value x, int64_t offset) const {
  for (;;) {
    const Node& node = x.node();
    const bool widens = node.is(Function::cast) && node.type.dtype == DType::i64;
    if (widens || node.op == Op::reshape) {
      x = x.operand();
    } else if (node.op == Op::slice && x.rank() == 1 && node.sizes[0].constant()) {
      offset = node.sizes[0].offset() + offset * node.integers[0];
      x = x.operand();
    } else if (node.op == Op::concat && x.rank() == 1 && x.size(0).constant()) {
      size_t part = 0;
      for (; offset >= x.operand(part).size(0).offset(); ++part) offset -= x.operand(part).size(0).offset();
      x = x.operand(part);
    } else {
      return {x.id, offset};
    }
  }
}

std::vector<std::optional<Size>> Knowledge::known_sizes(Value x, std::string_view what) {
  for (Known* known : {&known_, &by_defaults_}) {
    if (const std::optional<Shape> result = known->sizes(x)) return {result->begin(), result->end()};
  }
  x = with_fixed_count(x, what);
  std::vector<std::optional<Size>> result;
  for (int64_t offset = 0; offset < product(x.shape()).offset(); ++offset) {
    // A symbol that was bound inside a block is gone with it.
    const auto bound = bound_.find(source_of(x, offset));
    const bool is_bound = bound != bound_.end() && graph_[bound->second.binder].op == Op::bind;
    result.push_back(is_bound ? bound->second.size : known_.size_at(x, offset));
  }
  return result;
}

Shape Knowledge::sizes(Value x, Sign sign, std::string_view what) {
  const std::vector<std::optional<Size>> known = known_sizes(x, what);
  Shape result;
  std::vector<int64_t> open;
  Values parts;
  for (const std::optional<Size>& size : known) {
    if (!size) {
      open.push_back(std::ssize(result));
      parts.push_back(slice(reshape(x, {std::ssize(known)}), 0, {open.back(), 1}));
    }
    result.push_back(size.value_or(0));
  }
  if (open.empty()) return result;
  Value values = cast(concat(parts, 0), DType::i64);
  // No symbol is negative, so a number that may be is the difference of two.
  if (sign == Sign::any) values = concat({maximum(values, 0), -maximum(minimum(values, 0), -kEndless)}, 0);
  const Shape symbols =
      bind_sizes(sign == Sign::any ? minimum(values, kEndless) : values, fmt::format("its {} cannot hold {{0}}", what));
  for (size_t position = 0; position < open.size(); ++position) {
    result[open[position]] = symbols[position] - (sign == Sign::any ? symbols[open.size() + position] : 0);
    bound_[source_of(x, open[position])] = {result[open[position]], {graph_.size() - 1}};
  }
  return result;
}

Tensor Knowledge::ask(const Subject& subject, const std::string& reason) const {
  const auto answer = std::ranges::find(answers_, subject, &Answers::value_type::first);
  if (answer != answers_.end()) return answer->second;
  throw Unanswered{subject, graph_.current_origin ? graph_.current_origin->label + ": " + reason : reason};
}

int64_t Knowledge::value_of(const Size& size, std::string_view what) {
  if (size.constant()) return size.offset();
  return ask({.size = size}, fmt::format("its structure rests on the {}, which sizes decide", what)).at(0).to_integer();
}

std::vector<Scalar> Knowledge::scalars(Value x, std::string_view what) {
  for (Known* known : {&known_, &by_defaults_}) {
    if (std::optional<std::vector<Scalar>> result = known->scalars(x)) return *std::move(result);
  }
  x = with_fixed_count(x, what);
  std::vector<Scalar> result;
  if (const std::optional<Shape> formulas = known_.sizes(x)) {
    for (const Size& size : *formulas) result.push_back(Scalar::of_integer(x.dtype(), value_of(size, what)));
    return result;
  }
  while (x.node().op == Op::reshape) x = x.operand();
  const Tensor answer = ask({x.id}, fmt::format("its structure rests on the {}, which data decides", what));
  for (int64_t offset = 0; offset < answer.count(); ++offset) result.push_back(answer.at(offset));
  return result;
}

}  // namespace tenon::onnx

// Non-maximum suppression. Each class that has candidates takes them in order of score, a batch at a time: the batch is
// compared with the boxes chosen so far, and then with itself.
#include <cstdint>

#include "onnx/operators.h"
#include "onnx/operators/selection.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "ops/sorting.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

constexpr int64_t kBatch = 64;
/// At first, twice as many candidates are sorted as may be chosen, and this many times more whenever they run out.
constexpr int64_t kReach = 8;

/// The rows of a matrix of boxes, which has one in each column.
enum Field : uint8_t { top, left, bottom, right };

Value field(Value boxes, int64_t which) { return slice(boxes, 0, {which, 1}); }

/// The boxes[n, 4] of the operator in that form.
Value corners(Value given, bool is_centred) {
  const Value first = slice(transpose(given), 0, {0, 2});
  const Value second = slice(transpose(given), 0, {2, 2});
  if (is_centred) return concat({first - second / 2, first + second / 2}, 0);
  return concat({minimum(first, second), maximum(first, second)}, 0);
}

/// 1 where the box of `rows` overlaps that of `columns` by more than `threshold`, else 0.
Value overlaps(Value rows, Value columns, Value threshold) {
  const auto row = [&](Field which) { return transpose(field(rows, which)); };
  const auto column = [&](Field which) { return field(columns, which); };
  const auto area = [](const auto& box) { return (box(bottom) - box(top)) * (box(right) - box(left)); };
  const Value height = minimum(row(bottom), column(bottom)) - maximum(row(top), column(top));
  const Value width = minimum(row(right), column(right)) - maximum(row(left), column(left));
  const Value shared = height * width;
  return cast((height > 0) & (width > 0) & (shared / (area(row) + area(column) - shared) > threshold), DType::f32);
}

Value truth(Graph& graph) { return fill(graph, Scalar::of(DType::boolean, 1)); }
Value no_positions(Graph& graph) { return fill(graph, Scalar::of(DType::i64, 0), {0}); }

/// Of the `free` boxes, marked by 1, those that overlap no earlier one that stays. Each turn settles at least one more.
Value survivors(Value boxes, Value free, Value threshold) {
  Graph& graph = *boxes.graph;
  const Shape pairs = {boxes.size(1), boxes.size(1)};
  const Value beats = where(iota(graph, pairs, 0) < iota(graph, pairs, 1), overlaps(boxes, boxes, threshold), 0);
  return loop(graph, {kBatch, {truth(graph), free}, true}, [&](const Size& /*turn*/, const Values& before) {
    const Value stays = where(sum(beats * unsqueeze(before[1], 1), {{0}}) > 0, 0, free);
    return Values{sum(abs(stays - before[1]), {}) > 0, stays};
  })[1];
}

/// The positions of the boxes that stay, which come best first, until there are at least `most`.
Value choose_in_order(Value boxes, const Size& most, Value threshold) {
  Graph& graph = *boxes.graph;
  const Size& count = boxes.size(1);
  const Value padded = pad(boxes, {0, 0}, {0, kBatch}, Scalar::of(DType::f32, 0));
  const Loop start{ceil_div(count, kBatch), {truth(graph), no_positions(graph), slice(boxes, 1, {0, 0})}, true};
  return loop(graph, start, [&](const Size& turn, const Values& before) {
    const Value batch = slice(padded, 1, {turn * kBatch, kBatch});
    const Value exists = iota(graph, {kBatch}, 0) < size_value(graph, count - turn * kBatch);
    const Value free = exists & is_equal(sum(overlaps(before[2], batch, threshold), {{0}}), 0);
    const Value picks = positions_where(survivors(batch, cast(free, DType::f32), threshold) > 0);
    const Value chosen = concat({before[1], picks + size_value(graph, turn * kBatch)}, 0);
    return Values{size_value(graph, chosen.size(0)) < size_value(graph, most), chosen,
                  concat({before[2], take(batch, picks, 1)}, 1)};
  })[1];
}

/// What is asked of each class.
struct Rule {
  Size most;
  Value threshold;
  bool is_centred = false;
};

/// The `rule.most` boxes that are chosen from the `count` with the best scores, padded with -1.
Value choose(Value boxes, Value scores, Value count, const Rule& rule) {
  Graph& graph = *boxes.graph;
  const Value most = size_value(graph, rule.most);
  const Loop start{.carried = {truth(graph), most * 2, no_positions(graph)}, .has_condition = true};
  const Value chosen = loop(graph, start, [&](const Size& /*turn*/, const Values& before) {
    const Value reach = minimum(before[1], count);
    const Value order = argsort(scores, {.descending = true, .count = bind_sizes(reach, "")[0]});
    const Value picks = choose_in_order(corners(take(boxes, order, 0), rule.is_centred), rule.most, rule.threshold);
    return Values{(reach < count) & (size_value(graph, picks.size(0)) < most), reach * kReach, take(order, picks, 0)};
  })[2];
  return pad(chosen, {0}, {rule.most - chosen.size(0)}, Scalar::of(DType::i64, -1));
}

Value box_input(Call& call, size_t position) {
  const Value x = call.floats(position);
  if (x.rank() != 3) fail("its input {} must have 3 axes, but is {}", position + 1, to_string(x.type()));
  return cast(x, DType::f32);
}

Value suppress(Call& call) {
  Graph& graph = call.graph();
  Value boxes = with_size(box_input(call, 0), 2, 4, "a box has {0} coordinates, but must have {1}");
  Value scores = box_input(call, 1);
  boxes = with_size(boxes, 0, scores.size(0), "the boxes have a batch of {0}, but the scores have {1}");
  boxes = with_size(boxes, 1, scores.size(2), "there are {0} boxes, but scores for {1}");
  const auto optional = [&](size_t position, DType dtype) {
    return call.has(position) ? cast(call.single(position), dtype) : fill(graph, Scalar::of(dtype, 0));
  };
  const Value threshold = optional(3, DType::f32);
  demand((threshold >= 0) & (threshold <= 1), "its iou_threshold must lie between 0 and 1");

  const Size classes = max(scores.size(1), 1);
  scores = merge_axes(scores, 0, 2);
  const Value passes = call.has(4) ? scores > optional(4, DType::f32) : broadcast_to(truth(graph), scores.shape());
  const Value counts = cast(sum(cast(passes, DType::i32), {}), DType::i64);
  const Value limit = minimum(optional(2, DType::i64), reduce(Function::max, counts, {}));
  const Rule rule{bind_sizes(maximum(limit, 0), "")[0], threshold, call.flag("center_point_box")};
  const Value rows = positions_where(minimum(counts, limit) > 0);

  const Value chosen = loop(graph, {rows.size(0)}, [&](const Size& turn, const Values& /*carried*/) {
    const Size row = bind_sizes(slice(rows, 0, {turn, 1}), "")[0];
    const auto at = [](Value x, const Size& position) { return squeeze(slice(x, 0, {position, 1}), 0); };
    Value own = at(scores, row);
    // NaN passes no threshold, but would be sorted first.
    if (call.has(4)) own = where(is_nan(own), fill(graph, Scalar::lowest(DType::f32)), own);
    return Values{choose(at(boxes, floor_div(row, classes)), own, at(counts, row), rule)};
  })[0];
  const Value places = unsqueeze(positions_where(chosen >= 0), 1);
  const Value row = take(rows, places / size_value(graph, max(rule.most, 1)), 0);
  const Value per_image = size_value(graph, classes);
  return concat({row / per_image, remainder(row, per_image), take(flatten(chosen), places, 0)}, 1);
}

constexpr Operator kOperators[] = {
    {"NonMaxSuppression", suppress},
};

}  // namespace

std::span<const Operator> suppression_operators() { return kOperators; }

}  // namespace tenon::onnx

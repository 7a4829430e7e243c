#include "backend/triton/generators.h"

#include <fmt/core.h>

#include <algorithm>

#include "plan/rows.h"

namespace tenon::triton {
namespace {

/// The least side of a tile that `tl.dot` takes.
constexpr int64_t kLeastDot = 16;
constexpr int64_t kProductTile = 64;
constexpr int64_t kProductDepth = 32;
constexpr int64_t kAttentionTile = 32;
/// The columns of a tile when their number is known only at run time.
constexpr int64_t kUnknownWidth = 256;
/// A smaller result gets smaller tiles, so that it still has this many programs.
constexpr int64_t kEnoughPrograms = 128;

const Scalar kZero{DType::f32, 0};

Position joined(Position front, std::initializer_list<Size> back) {
  front.insert(front.end(), back);
  return front;
}

Reach tile_of(const Lanes& rows, const Lanes& columns) { return Reach(rows.reach) |= columns.reach; }

std::string dot(const std::string& left, const std::string& right, const std::string& total) {
  return fmt::format(R"(tl.dot({}, {}, {}, input_precision="ieee"))", left, right, total);
}

}  // namespace

Size write_loops(Lowering& lowering) {
  const Graph& graph = lowering.graph();
  KernelText& kernel = lowering.kernel();
  const NodeId result = graph.outputs()[0].node;
  Shape leading = graph[result].shape();
  const Size columns = leading.empty() ? 1 : leading.back();
  if (!leading.empty()) leading.pop_back();
  const Size rows = product(leading);

  const auto width_of = [](const Size& extent) {
    return width_for(extent, 1, extent.constant() ? kTileElements : kUnknownWidth);
  };
  const int64_t width = width_of(columns);
  int64_t widest = width;
  bool has_row_reductions = false;
  for (int32_t index = 0; index < graph.size(); ++index) {
    if (!is_row_reduction(graph[{index}])) continue;
    has_row_reductions = true;
    widest = std::max(widest, width_of(graph.operand(graph[{index}]).shape().back()));
  }
  const int64_t height = width_for(rows, 1, kTileElements / widest);

  const Shape grid = {ceil_div(rows, height), has_row_reductions ? 1 : ceil_div(columns, width)};
  const Position tile = unflatten(kernel.program(product(grid)), grid);
  const Lanes row = kernel.lanes(Axis::rows, tile[0] * height, height, rows);
  const auto store_from = [&](const Size& start) {
    const Lanes column = kernel.lanes(Axis::columns, start, width, columns);
    Position position = joined(unflatten(row.index, leading), {column.index});
    position.resize(graph[result].type.rank());
    lowering.store(position, lowering.at(result, position), tile_of(row, column));
  };
  if (has_row_reductions) {
    kernel.for_tiles(columns, width, store_from);
  } else {
    store_from(tile[1] * width);
  }
  return product(grid);
}

Size write_contraction(Lowering& lowering, NodeId anchor) {
  KernelText& kernel = lowering.kernel();
  const Node& node = lowering.graph()[anchor];
  const Type& right = lowering.graph().operand(node, 1).type;
  const Shape batch(right.shape.begin(), right.shape.end() - 2);
  const Shape leading(node.shape().begin() + std::ssize(batch), node.shape().end() - 1);
  const Size& depth = right.shape.end()[-2];
  const Size& columns = right.shape.back();
  const bool is_small = estimate(product(node.shape())) < kEnoughPrograms * kProductTile * kProductTile;
  const int64_t side = is_small ? kProductTile / 2 : kProductTile;
  const int64_t height = width_for(product(leading), kLeastDot, side);
  const int64_t width = width_for(columns, kLeastDot, side);
  const int64_t step = width_for(depth, kLeastDot, kProductDepth);

  const Shape grid = {product(batch), ceil_div(product(leading), height), ceil_div(columns, width)};
  const Position tile = unflatten(kernel.program(product(grid)), grid);
  const Lanes row = kernel.lanes(Axis::rows, tile[1] * height, height, product(leading));
  const Lanes column = kernel.lanes(Axis::columns, tile[2] * width, width, columns);
  const Position matrix = unflatten(tile[0], batch);
  Position line = matrix;
  for (const Size& coordinate : unflatten(row.index, leading)) line.push_back(coordinate);

  const Element total{kernel.variable("total", filled(kZero, tile_of(row, column))), tile_of(row, column)};
  kernel.for_tiles(depth, step, [&](const Size& start) {
    const Lanes across = kernel.lanes(Axis::columns, start, step, depth);
    const Lanes down = kernel.lanes(Axis::rows, start, step, depth);
    const std::string a = lowering.tile_at(node.operands[0], joined(line, {across.index}), tile_of(row, across));
    const std::string b =
        lowering.tile_at(node.operands[1], joined(matrix, {down.index, column.index}), tile_of(down, column));
    kernel.line(
        total.code + " = " +
        (right.dtype == DType::bf16 ? fmt::format("dot_bf16({}, {}, {})", a, b, total.code) : dot(a, b, total.code)));
  });
  lowering.finish(anchor, joined(line, {column.index}), total);
  return product(grid);
}

Size write_attention(Lowering& lowering, NodeId anchor) {
  KernelText& kernel = lowering.kernel();
  const Node& node = lowering.graph()[anchor];
  const Shape batch(node.shape().begin(), node.shape().end() - 2);
  const Size& queries = node.shape().end()[-2];
  const Size& keys = lowering.graph().operand(node, 1).shape().end()[-2];
  const Size& features = lowering.graph().operand(node).shape().back();
  const int64_t height = width_for(queries, kLeastDot, kAttentionTile);
  const int64_t block = width_for(keys, kLeastDot, kAttentionTile);
  const auto whole = [&](Axis axis, const Size& extent) {
    return kernel.lanes(axis, 0, width_for(extent, kLeastDot, kMostFeatures), extent);
  };

  const Shape grid = {product(batch), ceil_div(queries, height)};
  const Position tile = unflatten(kernel.program(product(grid)), grid);
  const Position head = unflatten(tile[0], batch);
  const auto operand = [&](size_t position, const Lanes& first, const Lanes& second) {
    return lowering.tile_at(node.operands[position], joined(head, {first.index, second.index}), tile_of(first, second));
  };
  const Lanes query = kernel.lanes(Axis::rows, tile[1] * height, height, queries);
  const Lanes column = whole(Axis::columns, node.shape().back());
  const Lanes feature = whole(Axis::rows, features);
  const std::string q = operand(0, query, whole(Axis::columns, features));
  const std::string lowest = filled(Scalar::lowest(DType::f32));
  kernel.line("highest = " + filled(Scalar::lowest(DType::f32), query.reach));
  kernel.line("mass = " + filled(kZero, query.reach));
  kernel.line("total = " + filled(kZero, tile_of(query, column)));

  kernel.for_tiles(keys, block, [&](const Size& start) {
    const Lanes key = kernel.lanes(Axis::columns, start, block, keys);
    const Reach pairs = tile_of(query, key);
    std::vector<Element> arguments = {
        {kernel.variable("products", dot(q, operand(1, key, feature), filled(kZero, pairs))), pairs}};
    for (const NodeId extra : std::span(node.operands).subspan(3))
      arguments.push_back(lowering.at(extra, joined(head, {query.index, key.index})));
    const Element score = lowering.maps().apply(*node.body, arguments);
    kernel.line(fmt::format("scores = tl.where({}, {}, {})", kernel.mask(pairs), score.code, lowest));
    kernel.line("raised = tl.maximum(highest, tl.max(scores, 1)[:, None])");
    kernel.line(fmt::format("shift = tl.where(raised == {}, 0.0, raised)", lowest));
    kernel.line("weights = tl.exp(scores - shift)\ndecay = tl.exp(highest - shift)\nhighest = raised");
    kernel.line("mass = mass * decay + tl.sum(weights, 1)[:, None]");
    kernel.line("total = " +
                dot("weights", operand(2, kernel.lanes(Axis::rows, start, block, keys), column), "total * decay"));
  });
  std::string result = "tl.div_rn(total, mass)";
  if (node.integers[0] != 0) {
    result = fmt::format("tl.where(mass > 0, {}, 0.0)", result);
  } else if (at_most(1, keys) != Truth::yes) {
    result = fmt::format("tl.where({} > 0, {}, 0.0)", kernel.tile(keys), result);
  }
  lowering.finish(anchor, joined(head, {query.index, column.index}), {kernel.let(result), tile_of(query, column)});
  return product(grid);
}

}  // namespace tenon::triton

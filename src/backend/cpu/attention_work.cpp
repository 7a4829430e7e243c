#include "backend/cpu/attention_work.h"

#include <algorithm>

#include "backend/cpu/tile.h"
#include "ops/linear.h"
#include "plan/attention.h"

namespace tenon::cpu {

using namespace kernel;

namespace {

/// How many elements of a row are asked for, and how many rows before they are staged.
constexpr int64_t kLongestPrefetch = 128;
constexpr int64_t kRowsAhead = 8;

/// Whether neighbouring rows of `id` come from neighbouring elements of the first input that it is computed from.
bool is_stored_transposed(const Graph& graph, NodeId id) {
  Position position(graph[id].type.rank(), 0);
  const Size row = Size::index("$row", graph[id].shape().end()[-2]);
  position.end()[-2] = row;
  for (; graph[id].is_view() || graph[id].op == Op::map; id = graph[id].operands[0]) {
    if (graph[id].is_view()) position = source_position(graph[id], graph.operand(graph[id]).shape(), position);
  }
  return row != 0 && graph[id].op == Op::input && (flatten(position, graph[id].shape()) - row).constant();
}

}  // namespace

AttentionWork::AttentionWork(Builder& builder, const Unit& unit, const Target& processor)
    : k(builder),
      graph(unit.graph),
      node(graph[unit.anchor]),
      target(processor),
      lanes(target.lanes()),
      heads(shared_heads(graph, node)),
      rows(node.shape().end()[-2] * heads),
      keys(graph.operand(node, kKeys).shape().end()[-2]),
      features(graph.operand(node).shape().back().offset()),
      outputs(node.shape().back().offset()),
      feature_stride(round_up(features, kPanelWidth).offset()),
      value_tile(std::min<int64_t>(tile_vectors(target) * lanes, round_up(outputs, kPanelWidth).offset())),
      output_stride(round_up(outputs, value_tile).offset()),
      has_keys_along_rows(is_stored_transposed(graph, node.operands[kKeys])) {}

Position AttentionWork::row_position(const Size& row, const Size& column) const {
  Position position = batch;
  if (heads > 1) position.back() = position.back() * heads + k.index(k.value(mod(row, heads)), heads);
  position.insert(position.end(), {k.index(k.value(floor_div(row, heads)), node.shape().end()[-2]), column});
  return position;
}

Position AttentionWork::position_in(Operand operand, const Size& row, const Size& column) const {
  if (operand == kQueries) return row_position(row, column);
  Position position = batch;
  if (heads > 1) position.back() = position.back() * heads;
  position.insert(position.end(), {row, column});
  return position;
}

Reg AttentionWork::element(Operand operand, const Lanes& at, const Size& row, const Size& column) const {
  return k.splat(Body(k, graph, at).evaluate(node.operands[operand], position_in(operand, row, column)), at.count);
}

void AttentionWork::prefetch(Operand operand, const Size& row, const Size& column, int64_t count) const {
  const Size source = k.index(k.value(row), operand == kQueries ? rows : keys);
  Position position = position_in(operand, source, column);
  for (int64_t step = 0; step < std::min(count, kLongestPrefetch); step += kPanelWidth) {
    position.back() = column + step;
    prefetch_sources(k, graph, node.operands[operand], position, position.end()[-2]);
  }
}

void AttentionWork::stage(Operand operand, const Span& span, const Size& count,
                          const std::function<Reg(const Size&, const Size&)>& place) const {
  const int64_t columns = operand == kValues ? outputs : features;
  k.for_each(count, [&](const Size& row) {
    const Size source = k.index(k.value(span.start + min(row, span.length - 1)), span.extent);
    // Rows lie too far apart for the processor to guess.
    prefetch(operand, span.start + row + kRowsAhead, 0, columns);
    for_vectors(k, {columns}, lanes,
                [&](const Lanes& at) { k.store(place(row, at.position), element(operand, at, source, at.position)); });
  });
}

Reg AttentionWork::score_address(const Size& row, const Size& key) const {
  return k.advance(scores, row * kScoreStride + key);
}

void AttentionWork::add_to_sums(const Size& row, const Size& column, Reg sum) const {
  const Reg address = k.advance(sums, (group.start + row) * output_stride + column);
  const Reg rescale = k.load(k.advance(rescales, row), 1);
  k.store(address, k.apply(Function::fma, {k.load(address, lanes), rescale, sum}));
}

Reg in_panels(Builder& k, Reg panels, int64_t depth, const Size& row, const Size& column) {
  return k.advance(panels, (floor_div(column, kPanelWidth) * depth + row) * kPanelWidth + mod(column, kPanelWidth));
}

}  // namespace tenon::cpu

// The contraction generator. A workgroup multiplies one tile, adds up its slices in shared memory, and takes the rows
// from there through the epilogue. The left operand is read through its views, so a convolution is an implicit GEMM.
#include "backend/gpu/schedules.h"
#include "backend/gpu/tile.h"

namespace tenon::gpu {
namespace {

/// Keeps neighbouring rows of sums in different banks.
constexpr int kGap = 4;
/// The vectors that a thread takes through the epilogue at once.
constexpr int kVectorsAtOnce = 2;

/// The panels that `pack` makes.
Factor panels_of(Workgroup& k, NodeId id, const Position& batch, DType left) {
  const Shape& shape = k.graph()[id].shape();
  const Size& width = shape.back();
  const auto read = [&k, id, batch, width](const Lanes& at, const Size& column, const Size& word) {
    Position position = batch;
    position.insert(position.end(), {floor_div(column, width), word, mod(column, width)});
    return Body(k, k.graph(), at).evaluate(id, position);
  };
  return {shape.end()[-3] * width, shape.end()[-2], read, width == 1, left == DType::u8 ? DType::i8 : left};
}

}  // namespace

Kernel generate_contraction(const Unit& unit, const Device& device) {
  const Graph& graph = unit.graph;
  const Node& node = graph[unit.anchor];
  const Type& left_type = graph.operand(node).type;
  const bool is_packed = node.op == Op::call;
  const auto first_row_axis = node.shape().begin() + (graph.operand(node, 1).type.rank() - (is_packed ? 3 : 2));
  const Shape batches(node.shape().begin(), first_row_axis);
  const Shape row_shape(first_row_axis, node.shape().end() - 1);
  const Size rows = product(row_shape);
  const Size& columns = node.shape().back();
  const Tiling tiling = choose_tiling(device, is_half(left_type.dtype) ? left_type.dtype : node.type.dtype,
                                      product(batches), rows, columns, left_type.shape.back());

  // Tiles that run together should share the larger operand, which is then read from memory once.
  const bool by_rows = estimate(rows) > estimate(columns);
  Shape grid = {product(batches), ceil_div(rows, tiling.height()), ceil_div(columns, tiling.width())};
  if (!by_rows) std::swap(grid[1], grid[2]);
  Workgroup k(unit, device, tiling.threads(), product(grid));
  const Position task = k.split(k.task(), grid);
  const Position batch = k.split(task[0], batches);
  const Size first_row = task[by_rows ? 1 : 2] * tiling.height();
  const Size first_column = task[by_rows ? 2 : 1] * tiling.width();
  const auto position_of = [&](const Size& row, const Size& last) {
    Position position = batch;
    for (Size& coordinate : unflatten(row, row_shape)) position.push_back(std::move(coordinate));
    position.push_back(last);
    return position;
  };

  const Factor left{rows, left_type.shape.back(), [&](const Lanes& at, const Size& row, const Size& step) {
                      return Body(k, graph, at).evaluate(node.operands[0], position_of(row, step));
                    }};
  const Factor right = is_packed ? panels_of(k, node.operands[1], batch, left_type.dtype)
                                 : factor_of(k, unit, node.operands[1], batch, static_cast<int>(batch.size()));
  Tile tile(k, tiling);
  const Reg sums = tiling.stages > 0
                       ? tile.accumulate_in_stages(left, first_row, right, first_column)
                       : tile.accumulate(tile.zeros(), left, first_row, right, first_column, tiling.slices);

  const int stride = tiling.width() + kGap;
  const int slice_size = tiling.height() * stride;
  const Reg memory = k.claim_shared(node.type.dtype, int64_t{slice_size} * tiling.slices);
  tile.store(sums, k.advance(memory, tile.slice() * slice_size), stride);
  k.barrier();

  const int lanes = dividing_lanes(columns, std::clamp(tiling.height() * tiling.width() / k.threads(), 1, 4));
  const Shape vectors = {tiling.height(), tiling.width() / lanes};
  k.for_turns(ceil_div(product(vectors), k.threads()), kVectorsAtOnce, [&](const Size& turn) {
    const Place vector = k.place(turn * k.threads() + k.thread(), product(vectors));
    const Position own = k.split(vector.at.position, vectors);
    const Reg first = k.advance(memory, own[0] * stride + own[1] * lanes);
    Reg total = k.load(first, lanes);
    for (int slice = 1; slice < tiling.slices; ++slice)
      total = k.apply(Function::add, {total, k.load(k.advance(first, int64_t{slice} * slice_size), lanes)});
    const Place row = k.place(first_row + own[0], rows);
    Place column = k.place(floor_div(first_column, lanes) + own[1], columns, lanes);
    column.inside = k.both(k.both(column.inside, row.inside), vector.inside);
    k.store_through_epilogue(column, position_of(row.at.position, column.at.position), total);
  });
  return k.complete();
}

}  // namespace tenon::gpu

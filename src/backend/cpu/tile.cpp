#include "backend/cpu/tile.h"

#include "ops/linear.h"

namespace tenon::cpu {

using namespace kernel;

int tile_vectors(const Target& target) { return (target.vector_registers - 1) / (kTileRows + 1); }

void multiply_tile(Builder& k, const TileOperands& operands, const std::function<void(int, int, Reg)>& use) {
  const auto& [rows, vectors, lanes, depth, unroll, prefetches, prefetch_stride] = operands;
  const Regs zeros(rows.size() * vectors.size(), k.constant(DType::f32, 0, lanes));
  const Regs sums = k.fold(floor_div(depth, unroll), zeros, [&](const Size& turn, Regs partial) {
    for (const Reg address : operands.prefetches)
      k.prefetch(k.advance(address, turn * operands.unroll * operands.prefetch_stride));
    for (int part = 0; part < operands.unroll; ++part) {
      const Size step = turn * operands.unroll + part;
      Regs right;
      for (const Reg vector : operands.vectors)
        right.push_back(k.load(k.advance(vector, step * kPanelWidth), operands.lanes));
      Reg* sum = partial.data();
      for (const Reg row : operands.rows) {
        const Reg left = k.load(k.advance(row, step), 1);
        for (const Reg vector : right) {
          *sum = k.apply(Function::fma, {left, vector, *sum});
          ++sum;
        }
      }
    }
    return partial;
  });
  for (int row = 0; row < rows.size(); ++row) {
    for (int vector = 0; vector < vectors.size(); ++vector) use(row, vector, sums[row * vectors.size() + vector]);
  }
}

Size rows_per_task(const Size& rows, int64_t most, const Size& other_tasks) {
  if (at_most(rows, 4 * kTileRows) == Truth::yes) return round_up(rows, kTileRows);
  const Size for_threads = min(ceil_div(2 * thread_count(), max(other_tasks, 1)), ceil_div(rows, 4 * kTileRows));
  return round_up(ceil_div(rows, max(max(ceil_div(rows, most), for_threads), 1)), kTileRows);
}

}  // namespace tenon::cpu

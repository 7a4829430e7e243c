#include "backend/cpu/tile.h"

#include <algorithm>

#include "backend/cpu/word_products.h"

namespace tenon::cpu {

using namespace kernel;

namespace {

/// Emits one turn of the innermost loop. The sums are carried first, then the addresses that move by more than an
/// instruction can scale the counter.
Regs multiply_steps(Builder& k, const TileOperands& tile, const WordProduct& multiply, const Regs& rows,
                    const Size& turn, Regs carried) {
  Reg& panels = carried[rows.size() * tile.columns / tile.lanes];
  const int64_t width = tile.panel_width;
  for (int part = 0; part < tile.unroll; ++part) {
    Regs right;
    for (int64_t column = 0; column < tile.columns; column += tile.lanes) {
      const Size offset = column / width * tile.panel_stride + part * width + column % width;
      right.push_back(k.load(k.advance(panels, offset), tile.lanes));
    }
    Reg* sum = carried.data();
    for (const Reg row : rows) {
      const Reg left = k.load(k.advance(row, (turn * tile.unroll + part) * tile.step), 1);
      for (const Reg vector : right) {
        *sum = multiply(*sum, left, vector);
        ++sum;
      }
    }
    if (!tile.prefetch.valid() || part % 2 != 0) continue;
    for (int64_t panel = 0; panel < tile.columns / width; ++panel)
      k.prefetch(k.advance(carried.back(), panel * tile.panel_stride));
    const Size stride = std::min(tile.unroll - part, 2) * tile.prefetch_stride;
    carried.back() = k.advance(carried.back(), k.index(k.value(stride), INT32_MAX));
  }
  panels = k.advance(panels, tile.unroll * width);
  return carried;
}

/// Goes once along the summed axis, and gives the sums after that.
Regs multiply_pass(Builder& k, const TileOperands& tile, const WordProduct& multiply, const Regs& starts,
                   const Regs& sums) {
  Regs initial = sums;
  initial.push_back(tile.panels);
  if (tile.prefetch.valid()) initial.push_back(tile.prefetch);
  Regs results = k.fold(tile.runs, initial, [&](const Size& run, const Regs& before) {
    const Size offset = tile.run_offset(run);
    Regs rows;
    for (const Reg row : starts)
      rows.push_back(k.advance(row, offset.constant() ? offset : k.index(k.value(offset), INT32_MAX)));
    return k.fold(floor_div(tile.depth, tile.unroll), before, [&](const Size& turn, const Regs& carried) {
      return multiply_steps(k, tile, multiply, rows, turn, carried);
    });
  });
  results.resize(sums.size());
  return results;
}

}  // namespace

int tile_vectors(const Target& target) { return (target.vector_registers - 1) / (kTileRows + 1); }

int64_t tile_columns_for(const Size& columns, const Target& target) {
  constexpr int64_t kPercentByPanels[] = {0, 150, 112, 103, 100};
  const auto cost = [&](int64_t width) {
    return round_up(columns, width).offset() * kPercentByPanels[width / kPanelWidth];
  };
  int64_t best = tile_vectors(target) * target.lanes();
  for (int64_t width = best; columns.constant() && width > 0; width -= kPanelWidth) {
    if (cost(width) < cost(best)) best = width;
  }
  return best;
}

int unroll_for(const Size& depth) {
  int factor = 4;
  while (mod(depth, factor) != 0) --factor;
  return factor;
}

void multiply_tile(Builder& k, const TileOperands& tile, const std::function<void(int, int64_t, Reg)>& use) {
  const WordProducts products =
      tile.has_small_bytes ? small_byte_products(k) : word_products(k, tile.target, tile.element);
  Regs first(tile.columns / tile.lanes, k.constant(tile.element == DType::u8 ? DType::i32 : DType::f32, 0, tile.lanes));
  TileOperands again = tile;
  again.prefetch = {};
  if (products.start) first = multiply_pass(k, again, products.start, {tile.rows[0]}, first);
  Regs sums;
  for (size_t row = 0; row < tile.rows.size(); ++row) sums.insert(sums.end(), first.begin(), first.end());
  for (size_t pass = 0; pass < products.passes.size(); ++pass)
    sums = multiply_pass(k, pass == 0 ? tile : again, products.passes[pass], tile.rows, sums);
  const Reg* sum = sums.data();
  for (int row = 0; row < tile.rows.size(); ++row) {
    for (int64_t column = 0; column < tile.columns; column += tile.lanes) use(row, column, *sum++);
  }
}

Size rows_per_task(const Size& rows, const Size& most, const Size& other_tasks) {
  if (at_most(rows, 4 * kTileRows) == Truth::yes) return round_up(rows, kTileRows);
  const Size others = max(other_tasks, 1);
  const Size needed = max(ceil_div(rows, most), 1);
  const Size enough = max(ceil_div(2 * thread_count(), others), needed);
  // A thread that has few tasks must have no more than the others.
  const Size is_uneven =
      max(min(min(mod(enough * others, thread_count()), 8 * thread_count() - enough * others), 1), 0);
  const Size wanted = enough + is_uneven * mod(-enough, thread_count());
  return round_up(ceil_div(rows, max(min(wanted, ceil_div(rows, 4 * kTileRows)), needed)), kTileRows);
}

}  // namespace tenon::cpu

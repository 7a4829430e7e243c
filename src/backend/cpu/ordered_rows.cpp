#include "backend/cpu/ordered_rows.h"

namespace tenon::cpu {
namespace {

using namespace kernel;

/// The columns that are evaluated before they are combined: few enough that they stay in the first cache.
constexpr int64_t kTileColumns = 256;

}  // namespace

Reg reduce_in_order(Builder& k, const Node& node, const RowBlock& block) {
  const int lanes = block.lanes;
  const Reg identity = k.constant(identity_of(node.function, node.type.dtype), lanes);
  // The tile is laid out square by square, so that each square is read at fixed offsets from one address.
  const Reg tile = k.scratch(node.type.dtype, kTileColumns * lanes);

  const auto fill_tile = [&](const Span& columns) {
    k.for_each(block.rows, [&](const Size& row) {
      const RowReader read = block.open_row(row);
      for_vectors(k, columns, lanes, [&](const Lanes& at) {
        const Reg value = k.splat(read(at), lanes);
        k.store(k.advance(tile, (at.position - columns.start + row) * lanes),
                at.mask.valid() ? k.apply(Function::select, {at.mask, value, identity}) : value);
      });
    });
  };
  const auto combine_square = [&](const Size& square, Regs total) {
    const Reg corner = k.advance(tile, square * lanes * lanes);
    Regs rows;
    for (int64_t row = 0; row < lanes; ++row) rows.push_back(k.load(k.advance(corner, row * lanes), lanes));
    // The total comes second, so that max and min keep the first of equal elements.
    for (const Reg column : transpose_square(k, rows)) total[0] = k.apply(node.function, {column, total[0]});
    return total;
  };
  return k.fold(ceil_div(block.length, kTileColumns), {identity}, [&](const Size& piece, const Regs& total) {
    const Span columns = piece_of(block.length, kTileColumns, piece);
    fill_tile(columns);
    return k.fold(ceil_div(columns.length, lanes), total, combine_square);
  })[0];
}

}  // namespace tenon::cpu

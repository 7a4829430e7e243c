#include "backend/cpu/ordered_rows.h"

#include "plan/rows.h"

namespace tenon::cpu {
namespace {

using namespace kernel;

/// The columns that are evaluated before they are combined: a page of each row, which the processor fetches well.
constexpr int64_t kTileColumns = 1024;

}  // namespace

bool needs_order(const Node& node) {
  return node.strict && is_row_reduction(node) && node.function != Function::max && node.function != Function::min;
}

Reg with_first_zero(Builder& k, Reg extreme, const Size& length, const RowReader& read) {
  const auto is_zero = [&](Reg x) { return k.apply(Function::equal, {x, k.constant(k.type(x).element, 0)}); };
  const Size count = k.index(k.apply(Function::select, {is_zero(extreme), k.value(length), k.value(0)}), length + 1);
  return k.fold(count, {extreme}, [&](const Size& step, const Regs& found) {
    const Reg element = read({k.index(k.value(length - 1 - step), length)});
    return Regs{k.apply(Function::select, {is_zero(element), element, found[0]})};
  })[0];
}

Reg reduce_in_order(Builder& k, const Node& node, const RowBlock& block) {
  const int lanes = block.lanes;
  const Reg identity = k.constant(identity_of(node.function, node.type.dtype), lanes);
  // The tile is laid out square by square, so that each square is read at fixed offsets from one address.
  const Reg tile = k.scratch(node.type.dtype, kTileColumns * lanes);

  const auto fill_tile = [&](const Span& columns) {
    k.for_each(block.rows, [&](const Size& row) {
      block.open_row(row);
      for_vectors(k, columns, lanes, [&](const Lanes& at) {
        const Reg value = k.splat(block.read(at), lanes);
        k.store(k.advance(tile, (at.position - columns.start + row) * lanes),
                at.mask.valid() ? k.apply(Function::select, {at.mask, value, identity}) : value);
      });
    });
  };
  const auto combine_square = [&](const Size& square, Regs total) {
    const Reg corner = k.advance(tile, square * lanes * lanes);
    Regs rows;
    for (int64_t row = 0; row < lanes; ++row) rows.push_back(k.load(k.advance(corner, row * lanes), lanes));
    for (const Reg column : transpose_square(k, rows)) total[0] = k.apply(node.function, {total[0], column});
    return total;
  };
  return k.fold(ceil_div(block.length, kTileColumns), {identity}, [&](const Size& piece, const Regs& total) {
    const Span columns = piece_of(block.length, kTileColumns, piece);
    fill_tile(columns);
    return k.fold(ceil_div(columns.length, lanes), total, combine_square);
  })[0];
}

}  // namespace tenon::cpu

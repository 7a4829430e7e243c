#include "backend/gpu/tile.h"

namespace tenon::gpu {

int64_t Tiling::shared_bytes(const Device& device) const {
  if (stages > 0) return int64_t{4} * stages * (height() + width()) * kStageLineWords;
  return is_half(element) && !has_mma(device) ? int64_t{4} * threads() * (left_words() + right_words()) : 0;
}

Tile::Tile(Workgroup& k, const Tiling& tiling) : k_(k), tiling_(tiling) {
  const Position own =
      k.split(k.thread(), {tiling.slices, tiling.down, tiling.across, tiling.group_rows, kBlockThreads});
  slice_ = own[0];
  down_ = own[1];
  across_ = own[2];
  g_ = own[3];
  t_ = own[4];
}

Reg Tile::zeros() { return k_.constant(tiling_.element == DType::i32 ? DType::i32 : DType::f32, 0, tiling_.sums()); }

Reg Tile::read_lines(const Factor& factor, const Size& first, int count, const Size& step) {
  const Size run = is_half(tiling_.element) ? step * kBlockThreads + t_ : step;
  return read_runs(k_, factor, tiling_.element, first, count, run);
}

Reg Tile::read_left(const Factor& left, const Size& first_row, const Size& step) {
  Regs rows;
  for (int number = 0; number < tiling_.rows; ++number)
    rows.push_back(read_lines(left, first_row + row(number), 1, step));
  return k_.join(rows);
}

Reg Tile::read_right(const Factor& right, const Size& first_column, const Size& step) {
  const int count = is_half(tiling_.element) ? 4 : kOwnColumns;
  Regs blocks;
  for (int block = 0; block < tiling_.blocks; ++block) {
    const Size first = is_half(tiling_.element) ? column(block) - t_ * kOwnColumns + g_ * count : column(block);
    blocks.push_back(read_lines(right, first_column + first, count, step));
  }
  return k_.join(blocks);
}

Reg Tile::add_products(Reg sums, Reg left, Reg right, int depth) {
  const int columns = tiling_.blocks * kOwnColumns;
  for (int step = 0; step < depth; ++step) {
    sums = k_.multiply_add(k_.rearrange(left, tiling_.sums(), [&](int sum) { return sum / columns * depth + step; }),
                           k_.rearrange(right, tiling_.sums(), [&](int sum) { return sum % columns * depth + step; }),
                           sums);
  }
  return sums;
}

/// What a tensor core does, where there is none: each thread fetches the words of its rows and columns from the others.
Reg Tile::multiply_through_memory(Reg sums, Reg left, Reg right) {
  const int stride = tiling_.left_words() + tiling_.right_words();
  const Reg words = k_.claim_shared(DType::u32, int64_t{stride} * k_.threads());
  k_.store(k_.advance(words, k_.thread() * stride), k_.join({left, right}));
  k_.barrier();
  const Size group = k_.thread() - g_ * kBlockThreads - t_;
  return k_.fold(kBlockThreads * kRunWords, {sums}, [&](const Size& turn, const Regs& total) {
    const Position place = k_.split(turn, {kBlockThreads, kRunWords});
    const auto word_of = [&](const Size& g, int line) {
      return k_.load(k_.advance(words, (group + g * kBlockThreads + place[0]) * stride + line * kRunWords + place[1]),
                     1);
    };
    const auto widened = [&](const Regs& pairs) {
      return k_.convert(Function::cast, unpacked(k_, k_.join(pairs), tiling_.element), DType::f32);
    };
    Regs rows;
    Regs columns;
    for (int number = 0; number < tiling_.rows; ++number) rows.push_back(word_of(g_, number));
    for (int number = 0; number < tiling_.blocks * kOwnColumns; ++number)
      columns.push_back(word_of(2 * t_ + number / 4 % 2, tiling_.rows + number / kOwnColumns * 4 + number % 4));
    const Reg row_elements = widened(rows);
    return Regs{add_products(total[0], row_elements, widened(columns), 2)};
  })[0];
}

Reg Tile::multiply(Reg sums, Reg left, Reg right) {
  if (!is_half(tiling_.element)) return add_products(sums, left, right, kRunWords);
  return has_mma(k_.device()) ? k_.mma(tiling_.element, sums, left, right) : multiply_through_memory(sums, left, right);
}

Reg Tile::accumulate(Reg sums, const Factor& left, const Size& first_row, const Factor& right, const Size& first_column,
                     int slices) {
  const Size turns = ceil_div(left.depth, tiling_.step_depth() * tiling_.steps * slices);
  const auto read = [&](const Size& turn) {
    const Size first = (slices > 1 ? turn * slices + slice_ : turn) * tiling_.steps;
    Regs operands;
    for (int step = 0; step < tiling_.steps; ++step) {
      operands.push_back(read_left(left, first_row, first + step));
      operands.push_back(read_right(right, first_column, first + step));
    }
    return operands;
  };
  const auto add = [&](Reg total, const Regs& operands) {
    for (int step = 0; step < tiling_.steps; ++step)
      total = multiply(total, operands[2 * step], operands[2 * step + 1]);
    return total;
  };
  // Reading ahead doubles the code, and needs a depth that is sure to have a first element.
  if (!turns.constant() || turns == 0 || k_.device().dialect != Dialect::cuda)
    return k_.fold(turns, {sums},
                   [&](const Size& turn, const Regs& total) { return Regs{add(total[0], read(turn))}; })[0];
  Regs state = read(0);
  state.push_back(sums);
  state = k_.fold(turns - 1, state, [&](const Size& turn, const Regs& current) {
    Regs next = read(turn + 1);
    next.push_back(add(current.back(), current));
    return next;
  });
  return add(state.back(), state);
}

void Tile::store(Reg sums, Reg address, int64_t stride) {
  for (int run = 0; run < tiling_.rows * tiling_.blocks; ++run) {
    k_.store(k_.advance(address, row(run / tiling_.blocks) * stride + column(run % tiling_.blocks)),
             kernel::take_lanes(k_, sums, run * kOwnColumns, kOwnColumns));
  }
}

}  // namespace tenon::gpu

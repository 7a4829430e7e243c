#include "backend/gpu/tile.h"

#include <algorithm>

#include "ops/linear.h"

namespace tenon::gpu {
namespace {

using F = Function;

/// The words of a line in a step.
constexpr int kWords = 4;

/// Words as the narrow elements in them, the lowest bits first.
Reg unpacked(Workgroup& k, Reg words, DType element) {
  const int length = word_length(element);
  const int lanes = k.type(words).lanes;
  const DType bits = length == 2 ? DType::u16 : DType::u8;
  Regs parts;
  for (int part = 0; part < length; ++part) {
    const Reg low = k.apply(F::shift_right, {words, k.constant(k.type(words).element, 8 * size_of(bits) * part)});
    parts.push_back(k.convert(F::bitcast, k.convert(F::cast, low, bits), element));
  }
  return k.rearrange(k.join(parts), lanes * length, [&](int lane) { return lane % length * lanes + lane / length; });
}

}  // namespace

int64_t Tiling::shared_bytes(const Device& device) const {
  return is_half(element) && !has_mma(device) ? int64_t{4} * threads() * (left_words() + right_words()) : 0;
}

Factor factor_of(Workgroup& k, const Unit& unit, NodeId id, const Position& batch, int depth_axis) {
  const Shape& shape = unit.graph[id].shape();
  const int rank = static_cast<int>(shape.size());
  const int line_axis = 2 * rank - 3 - depth_axis;
  const auto read = [&k, id, batch, depth_axis, line_axis](const Lanes& at, const Size& line, const Size& step) {
    Position position = batch;
    position.resize(batch.size() + 2);
    position[line_axis] = line;
    position[depth_axis] = step;
    const Reg x = Body(k, k.graph(), at).evaluate(id, position);
    // A half that was only widened is multiplied as it is.
    const bool is_cast = k[x].opcode == kernel::Opcode::apply && k[x].function == F::cast;
    return is_cast && k.type(x).element == DType::f32 && is_half(k.type(k[x].operands[0]).element) ? k[x].operands[0]
                                                                                                   : x;
  };
  return {shape[line_axis], shape[depth_axis], read,
          gathers_along(unit, id, depth_axis) <= gathers_along(unit, id, line_axis)};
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

Reg Tile::as_words(Reg elements) {
  elements = k_.convert(F::cast, elements, tiling_.element);
  if (!is_half(tiling_.element)) return elements;
  const Reg bits = k_.convert(F::cast, k_.convert(F::bitcast, elements, DType::u16), DType::u32);
  const auto half = [&](int part) {
    return k_.rearrange(bits, k_.type(bits).lanes / 2, [&](int word) { return 2 * word + part; });
  };
  return k_.apply(F::bit_or, {half(0), k_.apply(F::shift_left, {half(1), k_.constant(DType::u32, 16)})});
}

Reg Tile::read_lines(const Factor& factor, const Size& first, int count, const Size& step) {
  const bool in_halves = is_half(tiling_.element);
  const int length = (in_halves ? 2 * kWords : kWords) / word_length(factor.packed);
  const Size start = (in_halves ? step * kBlockThreads + t_ : step) * length;
  Regs runs;
  for (int number = 0; number < (factor.runs_along_depth ? count : length); ++number) {
    if (factor.runs_along_depth) {
      const Size line = k_.place(first + number, factor.lines).at.position;
      runs.push_back(k_.read_run(start, length, factor.depth,
                                 [&](const Lanes& at) { return factor.read(at, line, at.position); }));
    } else {
      const Size depth = k_.place(start + number, factor.depth).at.position;
      runs.push_back(k_.read_run(first, count, factor.lines,
                                 [&](const Lanes& at) { return factor.read(at, at.position, depth); }));
    }
  }
  Reg block = k_.join(runs);
  if (!factor.runs_along_depth)
    block = k_.rearrange(block, count * length, [&](int lane) { return lane % length * count + lane / length; });

  const bool is_ragged = mod(factor.depth, length) != 0;
  if (is_ragged) {
    const Reg left = k_.convert(F::cast, k_.value(max(min(factor.depth - start, length), 0)), DType::i32);
    const Reg exists = k_.apply(F::less, {k_.lane_numbers(DType::i32, length), left});
    block = k_.choose(k_.rearrange(exists, count * length, [&](int lane) { return lane % length; }), block,
                      {k_.type(block).element});
  }
  if (is_half(factor.packed)) {
    block = k_.convert(F::bitcast, block, DType::u32);
  } else {
    block = as_words(factor.packed == DType::f32 ? block : unpacked(k_, block, factor.packed));
  }
  return is_ragged ? block : k_.choose(k_.is_below(start, factor.depth), block, {k_.type(block).element});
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
  return k_.fold(kBlockThreads * kWords, {sums}, [&](const Size& turn, const Regs& total) {
    const Position place = k_.split(turn, {kBlockThreads, kWords});
    const auto word_of = [&](const Size& g, int line) {
      return k_.load(k_.advance(words, (group + g * kBlockThreads + place[0]) * stride + line * kWords + place[1]), 1);
    };
    const auto widened = [&](const Regs& pairs) {
      return k_.convert(F::cast, unpacked(k_, k_.join(pairs), tiling_.element), DType::f32);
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
  if (!is_half(tiling_.element)) return add_products(sums, left, right, kWords);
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

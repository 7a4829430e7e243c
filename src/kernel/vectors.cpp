#include "kernel/vectors.h"

#include <algorithm>
#include <numeric>

namespace tenon::kernel {
namespace {

/// A long row is summed in chunks of this many elements, counted from its start, so that it stays accurate.
constexpr int64_t kRowChunk = 4096;

Regs rotated(Regs regs) {
  std::ranges::rotate(regs, regs.begin() + 1);
  return regs;
}

}  // namespace

Span piece_of(const Size& extent, const Size& step, const Size& piece) {
  const bool even = step.constant() && mod(extent, step) == 0;
  return {extent, piece * step, even ? step : min(step, extent - piece * step)};
}

void for_vectors(Builder& k, const Span& span, int lanes, const std::function<void(const Lanes&)>& body) {
  fold_vectors(k, span, lanes, {}, [&](const Lanes& at, const Regs&) {
    body(at);
    return Regs{};
  });
}

Regs fold_vectors(Builder& k, const Span& span, int lanes, const Regs& initial,
                  const std::function<Regs(const Lanes&, const Regs&)>& body) {
  const auto position = [&](const Size& vector) { return k.index(k.value(span.start + vector * lanes), span.extent); };
  const Size whole = floor_div(span.length, lanes);
  Regs carried = k.fold(
      whole, initial, [&](const Size& vector, const Regs& values) { return body({position(vector), lanes}, values); });
  if (mod(span.extent, lanes) == 0) return carried;
  const Size left = span.length - whole * lanes;
  return k.fold(min(left, 1), carried, [&](const Size& once, const Regs& values) {
    const Reg mask = k.apply(Function::less,
                             {k.lane_numbers(DType::i32, lanes), k.convert(Function::cast, k.value(left), DType::i32)});
    return body({position(whole + once), lanes, mask}, values);
  });
}

Reg combine_lanes(Builder& k, Regs vectors, const Combine& combine) {
  while (vectors.size() > 1) {
    const size_t half = vectors.size() / 2;
    for (size_t position = 0; position < half; ++position)
      vectors[position] = combine(vectors[position], vectors[position + half]);
    vectors.resize(half);
  }
  Reg total = vectors[0];
  for (int half = k.type(total).lanes / 2; half > 0; half /= 2) {
    const Reg lower = take_lanes(k, total, 0, half);
    total = combine(lower, take_lanes(k, total, half, half));
  }
  return total;
}

Reg reduce_row(Builder& k, Function function, DType element, const Size& length, int lanes,
               const std::function<Reg(const Lanes&)>& read) {
  const Scalar identity = identity_of(function, element);
  const Combine combine = [&](Reg total, Reg next) { return k.apply(function, {total, next}); };
  const int parts = kLogicalLanes / lanes;
  const auto reduce_chunk = [&](const Span& chunk) {
    // The parts of the logical vector take turns, so that the body is emitted once however narrow the target is.
    Regs totals =
        fold_vectors(k, chunk, lanes, Regs(parts, k.constant(identity, lanes)), [&](const Lanes& at, Regs partial) {
          const Reg next = combine(partial[0], read(at));
          partial[0] = at.mask.valid() ? k.apply(Function::select, {at.mask, next, partial[0]}) : next;
          return rotated(std::move(partial));
        });
    totals = k.fold(mod(-ceil_div(chunk.length, lanes), parts), totals,
                    [](const Size&, const Regs& partial) { return rotated(partial); });
    return combine_lanes(k, totals, combine);
  };
  return k.fold(ceil_div(length, kRowChunk), {k.constant(identity)}, [&](const Size& chunk, const Regs& total) {
    return Regs{combine(total[0], reduce_chunk(piece_of(length, kRowChunk, chunk)))};
  })[0];
}

Reg take_lanes(Builder& k, Reg vector, int first, int count) {
  std::vector<int> picks(count);
  std::iota(picks.begin(), picks.end(), first);
  return k.shuffle(vector, vector, std::move(picks));
}

Reg pick_lanes(Builder& k, const Regs& vectors, const std::vector<int>& picks) {
  const int lanes = static_cast<int>(picks.size());
  Reg result = vectors[0];
  for (int next = vectors.size() > 1 ? 1 : 0; next < vectors.size(); ++next) {
    std::vector<int> step;
    for (int lane = 0; lane < lanes; ++lane) {
      const int kept = next > 1 ? lane : picks[lane] % lanes;
      step.push_back(next > 0 && picks[lane] / lanes == next ? lanes + picks[lane] % lanes : kept);
    }
    result = k.shuffle(result, vectors[next], std::move(step));
  }
  return result;
}

Regs transpose_square(Builder& k, Regs rows) {
  const int side = static_cast<int>(rows.size());
  for (int distance = side / 2; distance > 0; distance /= 2) {
    // Swaps the blocks of this size that lie off the diagonal.
    std::vector<int> upper;
    std::vector<int> lower;
    for (int lane = 0; lane < side; ++lane) {
      upper.push_back((lane & distance) == 0 ? lane : side + lane - distance);
      lower.push_back(upper.back() + distance);
    }
    for (int row = 0; row < side; ++row) {
      if ((row & distance) != 0) continue;
      const Reg first = rows[row];
      rows[row] = k.shuffle(first, rows[row + distance], upper);
      rows[row + distance] = k.shuffle(first, rows[row + distance], lower);
    }
  }
  return rows;
}

}  // namespace tenon::kernel

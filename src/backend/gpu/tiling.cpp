// Choosing a product's tiling by estimating the cycles that each would take.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "backend/gpu/tile.h"

namespace tenon::gpu {
namespace {

/// What a size that only a run knows is taken to be. Rows are often the product of two.
constexpr double kTypicalSize = 32;
constexpr int kRegisters = 65536;    ///< Of a multiprocessor.
constexpr int kSpareRegisters = 40;  ///< Of a thread, for its addresses.

struct Problem {
  double count;
  double rows;
  double columns;
  double depth;
};

double cycles(const Device& device, const Problem& problem, const Tiling& tiling) {
  constexpr double kUnfit = std::numeric_limits<double>::infinity();
  const bool in_halves = is_half(tiling.element);
  const int threads = tiling.threads();
  const double turns = std::ceil(problem.depth / (tiling.step_depth() * tiling.steps * tiling.slices));
  const int words = tiling.left_words() + tiling.right_words();
  const int registers = tiling.sums() + (turns > 1 ? 2 : 1) * tiling.steps * words + kSpareRegisters;
  const int64_t shared =
      std::max(int64_t{4} * tiling.slices * tiling.height() * (tiling.width() + 4), tiling.shared_bytes(device));
  const int most_registers = device.dialect == Dialect::cuda ? 240 : 160;
  if (threads < kWarp || threads > std::min(device.most_threads, 512) || shared > device.shared_bytes ||
      registers > std::min(most_registers, kRegisters / threads))
    return kUnfit;

  const double tasks =
      problem.count * std::ceil(problem.rows / tiling.height()) * std::ceil(problem.columns / tiling.width());
  const double each = std::ceil(tasks / device.multiprocessors);
  const double resident =
      std::min({each, std::floor(1.0 * kRegisters / (registers * threads)),
                std::floor(2.0 * static_cast<double>(device.shared_bytes) / static_cast<double>(shared))});
  const double warps = 1.0 * threads / kWarp;
  const double steps = turns * tiling.steps;
  const double from_second_level = (std::min<double>(tiling.height(), problem.rows) + tiling.width()) * steps *
                                   tiling.slices * (in_halves ? 64 : 16) / 48;
  const double from_first_level = warps * steps * words * (in_halves ? 1.5 : 1);
  const double arithmetic = std::max(warps, 4 / resident) * steps * tiling.sums() * (in_halves ? 0.8 : 1.1);
  const double finishing = tiling.height() * tiling.width() * (tiling.slices + 2) / 16.0;
  const double latency = 600 + 200 * turns + 20 * tiling.slices + 20.0 * tiling.sums() / tiling.slices;
  return each * (std::max({from_second_level, from_first_level, arithmetic}) + finishing) +
         std::ceil(each / resident) * latency;
}

}  // namespace

Tiling choose_tiling(const Device& device, DType element, const Size& count, const Size& rows, const Size& columns,
                     const Size& depth) {
  const auto typical = [](const Size& size) {
    return std::max(estimate(size, kTypicalSize), size.constant() ? 1.0 : 128.0);
  };
  const Problem problem{std::max(estimate(count, 4), 1.0), typical(rows), typical(columns), typical(depth)};
  std::vector<Tiling> candidates = {{.element = element}};
  const auto vary = [&](int Tiling::* field, std::initializer_list<int> values) {
    for (Tiling tiling : std::exchange(candidates, {})) {
      for (const int value : values) {
        tiling.*field = value;
        candidates.push_back(tiling);
      }
    }
  };
  if (!is_half(element) && problem.rows < 16) {
    vary(&Tiling::group_rows, {1});
    vary(&Tiling::rows, {1, 2, 4, 8});
    vary(&Tiling::slices, {8, 16, 32, 64});
  } else {
    vary(&Tiling::rows, {2, 4, 8});
    vary(&Tiling::down, {1, 2, 4});
    vary(&Tiling::across, {1, 2, 4});
    vary(&Tiling::slices, {1, 2, 4, 8, 16});
  }
  if (is_half(element) && has_mma(device)) vary(&Tiling::blocks, {1, 2});
  if (device.dialect == Dialect::cuda) vary(&Tiling::steps, {1, 2, 3, 4});
  return std::ranges::min(candidates, {}, [&](const Tiling& tiling) { return cycles(device, problem, tiling); });
}

}  // namespace tenon::gpu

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
/// The bytes that a multiprocessor gets from the second-level cache in a cycle, and the cycles until the first come.
constexpr double kCacheRate = 48;
constexpr double kCacheLatency = 600;
/// The multiply-adds of halves that Hopper's multiprocessor does in a cycle.
constexpr double kWgmmaRate = 2048;
constexpr double kUnfit = std::numeric_limits<double>::infinity();

struct Problem {
  double count;
  double rows;
  double columns;
  double depth;
};

/// The workgroups that a multiprocessor runs in all, and how many of them it holds at once, which may be none.
struct Load {
  double each;
  double resident;

  double waves() const { return std::ceil(each / resident); }
};

Load load_of(const Device& device, const Problem& problem, const Tiling& tiling, int registers) {
  const double tasks =
      problem.count * std::ceil(problem.rows / tiling.height()) * std::ceil(problem.columns / tiling.width());
  const double each = std::ceil(tasks / device.multiprocessors);
  const int64_t shared =
      std::max(int64_t{4} * tiling.slices * tiling.height() * (tiling.width() + 4), tiling.shared_bytes(device));
  const int64_t room = std::min<int64_t>(kRegisters / (registers * tiling.threads()), device.shared_bytes / shared);
  return {each, std::min(each, static_cast<double>(room))};
}

double staged_cycles(const Device& device, const Problem& problem, const Tiling& tiling) {
  const Load load = load_of(device, problem, tiling, tiling.sums() + kSpareRegisters + 24);
  if (load.resident == 0) return kUnfit;
  constexpr double kDepth = 2 * kStageLineWords;
  const double area = 1.0 * tiling.height() * tiling.width();
  const double turn =
      std::max(area * kDepth / kWgmmaRate, (tiling.height() + tiling.width()) * 2 * kDepth / kCacheRate);
  const double waiting = load.waves() * kCacheLatency / (tiling.stages - 2);
  return std::ceil(problem.depth / kDepth) * std::max(load.each * turn, waiting) + load.waves() * (1500 + area / 6);
}

double cycles(const Device& device, const Problem& problem, const Tiling& tiling) {
  if (tiling.stages > 0) return staged_cycles(device, problem, tiling);
  const bool in_halves = is_half(tiling.element);
  const int threads = tiling.threads();
  const double turns = std::ceil(problem.depth / (tiling.step_depth() * tiling.steps * tiling.slices));
  const int words = tiling.left_words() + tiling.right_words();
  const int registers = tiling.sums() + (turns > 1 ? 2 : 1) * tiling.steps * words + kSpareRegisters;
  const Load load = load_of(device, problem, tiling, registers);
  if (threads < kWarp || threads > std::min(device.most_threads, 512) || load.resident == 0 ||
      registers > (device.dialect == Dialect::cuda ? 240 : 160))
    return kUnfit;

  const double warps = 1.0 * threads / kWarp;
  const double steps = turns * tiling.steps;
  const double from_second_level = (std::min<double>(tiling.height(), problem.rows) + tiling.width()) * steps *
                                   tiling.slices * (in_halves ? 64 : 16) / kCacheRate;
  const double from_first_level = warps * steps * words * (in_halves ? 1.5 : 1);
  const double arithmetic = std::max(warps, 4 / load.resident) * steps * tiling.sums() * (in_halves ? 0.8 : 1.1);
  const double finishing = tiling.height() * tiling.width() * (tiling.slices + 2) / 16.0;
  const double latency = kCacheLatency + 200 * turns + 20 * tiling.slices + 20.0 * tiling.sums() / tiling.slices;
  return load.each * (std::max({from_second_level, from_first_level, arithmetic}) + finishing) + load.waves() * latency;
}

/// Replaces each candidate by one for each of the field's values.
void vary(std::vector<Tiling>& candidates, int Tiling::* field, std::initializer_list<int> values) {
  for (Tiling tiling : std::exchange(candidates, {})) {
    for (const int value : values) {
      tiling.*field = value;
      candidates.push_back(tiling);
    }
  }
}

std::vector<Tiling> direct_tilings(const Device& device, DType element, const Problem& problem) {
  std::vector<Tiling> candidates = {{.element = element}};
  if (!is_half(element) && problem.rows < 16) {
    vary(candidates, &Tiling::group_rows, {1});
    vary(candidates, &Tiling::rows, {1, 2, 4, 8});
    vary(candidates, &Tiling::slices, {8, 16, 32, 64});
  } else {
    vary(candidates, &Tiling::rows, {2, 4, 8});
    vary(candidates, &Tiling::down, {1, 2, 4});
    vary(candidates, &Tiling::across, {1, 2, 4});
    vary(candidates, &Tiling::slices, {1, 2, 4, 8, 16});
  }
  if (is_half(element) && has_mma(device)) vary(candidates, &Tiling::blocks, {1, 2});
  if (device.dialect == Dialect::cuda) vary(candidates, &Tiling::steps, {1, 2, 3, 4});
  return candidates;
}

std::vector<Tiling> staged_tilings(DType element) {
  std::vector<Tiling> candidates = {{.element = element}};
  vary(candidates, &Tiling::down, {kWarpgroup / kWarp, 2 * kWarpgroup / kWarp});
  vary(candidates, &Tiling::blocks, {1, 2, 4, 8});
  // Of equals the first is chosen, and more stages ride out a slower read.
  vary(candidates, &Tiling::stages, {6, 4, 3});
  return candidates;
}

}  // namespace

Tiling choose_tiling(const Device& device, DType element, const Size& count, const Size& rows, const Size& columns,
                     const Size& depth) {
  const auto typical = [](const Size& size) {
    return std::max(estimate(size, kTypicalSize), size.constant() ? 1.0 : 128.0);
  };
  const Problem problem{std::max(estimate(count, 4), 1.0), typical(rows), typical(columns), typical(depth)};
  std::vector<Tiling> candidates = direct_tilings(device, element, problem);
  if (is_half(element) && has_wgmma(device) && depth.constant() && depth != 0)
    std::ranges::copy(staged_tilings(element), std::back_inserter(candidates));
  return std::ranges::min(candidates, {}, [&](const Tiling& tiling) { return cycles(device, problem, tiling); });
}

}  // namespace tenon::gpu

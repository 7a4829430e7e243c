#include "driver/winograd_weights.h"

#include <algorithm>
#include <array>

#include "ops/linear.h"
#include "ops/winograd.h"

namespace tenon {
namespace {

constexpr int kTaps = 3;
/// One number for each filter of a panel.
using Across = std::array<double, kPanelWidth>;

Across combine(const std::vector<double>& weights, const Across& first, const Across& second, const Across& third) {
  Across sum{};
  for (int filter = 0; filter < kPanelWidth; ++filter) {
    sum[filter] = weights[0] * first[filter] + weights[1] * second[filter] + weights[2] * third[filter];
  }
  return sum;
}

}  // namespace

void pack_winograd_panel(const Tensor& weights, int64_t side, int64_t panel, int64_t panels, char* destination) {
  const Matrix& matrix = winograd_matrices(side).filter;
  const int64_t channels = weights.extents()[1];
  const int64_t filters = std::min(kPanelWidth, weights.extents()[0] - panel * kPanelWidth);
  constexpr int64_t kFilterBytes = kTaps * kTaps * sizeof(float);
  const int64_t start = panel * kPanelWidth * channels * kFilterBytes;
  for (int64_t channel = 0; channel < channels; ++channel) {
    Across taps[kTaps * kTaps] = {};
    for (int64_t filter = 0; filter < filters; ++filter) {
      float values[kTaps * kTaps];
      std::memcpy(values, weights.data() + start + (filter * channels + channel) * kFilterBytes, kFilterBytes);
      for (int tap = 0; tap < kTaps * kTaps; ++tap) taps[tap][filter] = values[tap];
    }
    int64_t point = 0;
    for (const std::vector<double>& down : matrix) {
      Across line[kTaps];
      for (int column = 0; column < kTaps; ++column)
        line[column] = combine(down, taps[column], taps[kTaps + column], taps[2 * kTaps + column]);
      for (const std::vector<double>& across : matrix) {
        float rounded[kPanelWidth];
        std::ranges::copy(combine(across, line[0], line[1], line[2]), rounded);
        std::memcpy(destination + ((point++ * panels + panel) * channels + channel) * sizeof rounded, rounded,
                    sizeof rounded);
      }
    }
  }
  weights.evict(start, filters * channels * kFilterBytes);
}

}  // namespace tenon

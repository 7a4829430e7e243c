#include "lang/random.h"

#include <array>
#include <cmath>
#include <numbers>

namespace tenon::lang {
namespace {

/// The word at `position` in the SplitMix64 stream that starts from `key`.
uint64_t word(uint64_t key, uint64_t position) {
  uint64_t mixed = key + (position + 1) * 0x9e3779b97f4a7c15;
  mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
  mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
  return mixed ^ (mixed >> 31);
}

double unit(uint64_t key, uint64_t position) { return static_cast<double>(word(key, position) >> 11) * 0x1p-53; }

/// The logarithm of a positive number to about 1e-13, by the series of atanh. The C library's differs between
/// machines, and the formula in ops/math.h is too slow to interpret for millions of elements.
double logarithm(double x) {
  int exponent = 0;
  const double fraction = std::frexp(x * std::numbers::sqrt2, &exponent) * std::numbers::sqrt2;
  const double ratio = (fraction - 1) / (fraction + 1);
  double series = 0;
  for (int power = 15; power > 0; power -= 2) series = series * (ratio * ratio) + 1.0 / power;
  return 2 * ratio * series + (exponent - 1) * std::numbers::ln2;
}

/// Two independent normal numbers, by Marsaglia's polar method.
std::array<double, 2> normal_pair(uint64_t key) {
  for (uint64_t position = 0;; position += 2) {
    const double x = 2 * unit(key, position) - 1;
    const double y = 2 * unit(key, position + 1) - 1;
    const double square = x * x + y * y;
    if (square >= 1 || square == 0) continue;
    const double factor = std::sqrt(std::abs(2 * logarithm(square)) / square);
    return {x * factor, y * factor};
  }
}

}  // namespace

Tensor random_tensor(DType dtype, Extents extents, const Distribution& distribution, uint64_t key) {
  Tensor tensor = Tensor::allocate(dtype, std::move(extents));
  const bool is_normal = distribution.kind == Distribution::Kind::normal;
  std::array<double, 2> pair{};
  for (int64_t position = 0, count = tensor.count(); position < count; ++position) {
    if (is_normal && position % 2 == 0) pair = normal_pair(word(key, position));
    const double standard = is_normal ? pair[position % 2] : unit(key, position);
    tensor.set(position, Scalar::of(dtype, distribution.offset + distribution.scale * standard));
  }
  return tensor;
}

}  // namespace tenon::lang

// A short transform is one product with its basis. A long one is split into short ones (Cooley and Tukey), and one
// whose length is a large prime, or unknown, becomes a convolution of a length that can be split (Bluestein).
// Inside, signals are [rows, parts, samples], so that vectors run along the samples.
#include "ops/fourier.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>

#include <optional>
#include <vector>
#include "ops/complex_math.h"
#include "ops/elementwise.h"
#include "ops/linear.h"
#include "ops/movement.h"
#include "support/error.h"

namespace tenon {
namespace {

/// The longest transform that is one product.
constexpr int64_t kLongestDirect = 512;
/// The size that the factors of a longer one are kept to, where they can be.
constexpr int64_t kRadix = 64;
/// A table with more elements is computed in each run, so that a huge length costs nothing to compile.
constexpr int64_t kLargestTable = 1 << 22;

/// The cosine of `numerator / denominator` of a quarter turn, exact on the axes. The C library's differs between
/// machines, and the formula in ops/math.h is too slow to interpret for a table.
double cosine_of_quarters(int64_t numerator, int64_t denominator) {
  const int64_t quarters = (2 * numerator + denominator) / (2 * denominator);
  const double angle = static_cast<double>(numerator - quarters * denominator) / static_cast<double>(denominator) *
                       (std::numbers::pi / 2);
  const bool is_sine = quarters % 2 != 0;
  double series = 1;
  for (int power = is_sine ? 19 : 18; power > 1; power -= 2)
    series = 1 - series * angle * angle / (power * (power - 1));
  return (is_sine ? angle * series : series) * ((quarters + 1) % 4 < 2 ? 1 : -1);
}

/// The same in the graph, for i64 numerators.
Value cosine_of_quarters(Value numerator, const Size& denominator, DType dtype) {
  const Value quarter = size_value(*numerator.graph, denominator);
  const Value fraction = cast(remainder(numerator, quarter * 4), DType::f64) / cast(quarter, DType::f64);
  return cast(cos(fraction * (std::numbers::pi / 2)), dtype);
}

/// x[rows, parts, n] padded with zeros to `length`, which is at least n.
Value lengthened(Value x, const Size& length) {
  return pad(x, {0, 0, 0}, {0, 0, length - x.size(2)}, Scalar::of(x.dtype(), 0));
}

/// Writes transforms in one direction.
class Transformer {
 public:
  Transformer(Graph& graph, DType dtype, bool inverse) : graph_(graph), dtype_(dtype), sign_(inverse ? -1 : 1) {}

  /// The table [p, j, q, k] of how part p of sample j counts towards part q of bin k, in a transform of `period`.
  Value basis(const Shape& shape, const Size& period) const {
    const std::optional<Extents> extents = static_extents(shape);
    if (!extents || !period.constant() || byte_count(DType::u8, *extents) > kLargestTable) {
      const auto index = [&](int axis) { return iota(graph_, shape, axis); };
      const Value turned = index(1) * index(3) * (4 * sign_) + (index(2) - index(0)) * size_value(graph_, period);
      return cosine_of_quarters(turned, period, dtype_);
    }
    const int64_t length = period.offset();
    std::vector<Scalar> cosines;
    for (int64_t step = 0; step <= 2 * length; ++step)
      cosines.push_back(Scalar::of(dtype_, cosine_of_quarters(step, length)));
    Tensor table = Tensor::allocate(dtype_, *extents);
    const int64_t samples = (*extents)[1], parts = (*extents)[2], bins = (*extents)[3];
    for (int64_t row = 0; row < table.count() / bins; ++row) {
      const int64_t shift = (row % parts - row / parts / samples) * length;
      const int64_t step = 4 * sign_ * (row / parts % samples);
      for (int64_t bin = 0; bin < bins; ++bin) {
        const int64_t turned = std::abs(step * bin + shift) % (4 * length);
        table.set(row * bins + bin, cosines[std::min(turned, 4 * length - turned)]);
      }
    }
    return constant(graph_, std::move(table));
  }

  /// The first `bins` of the transform of x[rows, parts, n], where n is the product of `factors`.
  Value factored(Value x, std::span<const Size> factors, const Size& bins) const {
    const Size& rows = x.size(0);
    const Size& parts = x.size(1);
    const Size& first = factors[0];
    if (factors.size() == 1) {
      const Value matrix = reshape(basis({parts, first, 2, bins}, first), {parts * first, 2 * bins});
      return reshape(matmul(merge_axes(x, 1, 3), matrix), {rows, 2, bins});
    }
    // With the basis on the left, the samples stay in their order, and only the bins have to be transposed.
    const Size rest = product(factors.subspan(1));
    const Value matrix =
        reshape(permute(basis({parts, first, 2, first}, first), {3, 2, 0, 1}), {2 * first, parts * first});
    const Value y = reshape(matmul(matrix, reshape(x, {rows, parts * first, rest})), {rows, first, 2, rest});
    const Value turned = join(split(y) * split(basis({1, first, 2, rest}, first * rest)));
    const Size each = bins == first * rest ? rest : ceil_div(bins, first);
    const Value z = reshape(factored(merge_axes(turned, 0, 2), factors.subspan(1), each), {rows, first, 2, each});
    return slice(merge_axes(permute(z, {0, 2, 3, 1}), 2, 4), 2, {.count = bins});
  }

  /// The same for any n.
  Value convolved(Value x, const Size& bins) const {
    const Size& length = x.size(2);
    const Size least = 2 * length - 1;
    Shape factors = {ceil_div(least, kRadix * kRadix), min(ceil_div(least, kRadix), kRadix), min(least, kRadix)};
    if (factors[0] == 1) factors.erase(factors.begin());
    const Size period = product(factors);
    const Transformer forward(graph_, dtype_, false);

    const Complex ramp = chirp(iota(graph_, {1, 1, length}, 2), length, -sign_);
    const Value padded = lengthened(join(split(x) * ramp), period);
    const Value place = iota(graph_, {1, 1, period}, 2);
    const Value filter = join(chirp(minimum(place, size_value(graph_, period) - place), length, sign_));
    const Value spectrum =
        join(split(forward.factored(padded, factors, period)) * split(forward.factored(filter, factors, period)));
    const Value sums =
        slice(Transformer(graph_, dtype_, true).factored(spectrum, factors, period), 2, {.count = length});
    return slice(join(split(sums) * ramp), 2, {.count = bins}) / cast(size_value(graph_, period), dtype_);
  }

 private:
  static Complex split(Value x) {
    return x.size(-2) == 1 ? on_real_axis(x) : Complex{slice(x, -2, {0, 1}), slice(x, -2, {1, 1})};
  }
  static Value join(const Complex& z) { return concat({z.real, z.imaginary}, -2); }

  /// exp(sign * i * pi * j^2 / length) for each j in `places`.
  Complex chirp(Value places, const Size& length, int sign) const {
    const Value turned = places * places * (2 * sign);
    return {cosine_of_quarters(turned, length, dtype_),
            cosine_of_quarters(turned - size_value(graph_, length), length, dtype_)};
  }

  Graph& graph_;
  DType dtype_;
  int sign_;
};

/// Short factors whose product is `length`, if it has them.
std::optional<Shape> factors_of(int64_t length) {
  Shape factors;
  while (length > kRadix) {
    int64_t factor = kRadix;
    while (factor > 1 && (length % factor != 0 || factor > length / factor)) --factor;
    for (int64_t larger = kRadix; factor == 1 && larger <= kLongestDirect; ++larger) {
      if (length % larger == 0) factor = larger;
    }
    if (factor == 1) return std::nullopt;
    factors.emplace_back(factor);
    length /= factor;
  }
  if (length > 1) factors.emplace_back(length);
  std::ranges::sort(factors, {}, &Size::offset);
  return factors;
}

/// Half a spectrum x[..., bins, parts], in which each bin also stands for its mirror image, if it has one.
Value with_mirror_images(Value x, const Size& length) {
  const Value bin = iota(*x.graph, {x.size(-2), 1}, 0);
  return where(is_equal(bin, 0) | is_equal(bin * 2, size_value(*x.graph, length)), x, x * 2);
}

}  // namespace

Value fourier_transform(Value x, const Fourier& fourier) {
  const auto& [length, inverse, one_sided] = fourier;
  Graph& graph = *x.graph;
  if (x.rank() < 2 || (x.size(-1) != 1 && x.size(-1) != 2)) {
    fail("a signal needs a last axis of 1 or 2 for the parts of its numbers, but this is {}", to_string(x.type()));
  }
  graph.require({1, Relation::at_most, length, "a Fourier transform needs at least one sample, but has {1}"});
  const bool to_real = one_sided && inverse;
  const Size half = floor_div(length, 2) + 1;
  const Size samples = min(x.size(-2), to_real ? half : length);
  x = slice(x, -2, {.count = samples});
  if (to_real) x = with_mirror_images(x, length);
  const Size parts = x.size(-1);
  const Size bins = one_sided && !inverse ? half : length;
  const Size result_parts = to_real ? 1 : 2;
  Shape shape(x.shape().begin(), x.shape().end() - 2);
  const Transformer transformer(graph, x.dtype(), inverse);

  Value y;
  if (length.constant() && length.offset() <= kLongestDirect) {
    const Value basis = permute(transformer.basis({parts, samples, result_parts, bins}, length), {1, 0, 3, 2});
    y = matmul(merge_axes(x, x.rank() - 2, x.rank()), reshape(basis, {samples * parts, bins * result_parts}));
  } else {
    const Value planes = transpose(reshape(x, {product(shape), samples, parts}));
    const Value signals = lengthened(planes, length);
    const std::optional<Shape> factors = length.constant() ? factors_of(length.offset()) : std::nullopt;
    y = factors ? transformer.factored(signals, *factors, bins) : transformer.convolved(signals, bins);
    y = transpose(slice(y, 1, {.count = result_parts}));
  }
  shape.insert(shape.end(), {bins, result_parts});
  y = reshape(y, std::move(shape));
  return inverse ? y / cast(size_value(graph, length), y.dtype()) : y;
}

}  // namespace tenon

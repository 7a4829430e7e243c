#include "driver/compare/deviation.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "formats/elements.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// The median is taken from about this many elements.
constexpr size_t kSamples = 4096;

std::vector<double> numbers_of(const Tensor& tensor) {
  std::vector<double> numbers(tensor.count());
  const bool is_single = tensor.dtype() == DType::f32;
  const std::byte* data = tensor.data();
  for (int64_t position = 0; double& number : numbers) {
    float single = 0;
    if (is_single) std::memcpy(&single, data + position * sizeof single, sizeof single);
    number = is_single ? single : tensor.at(position).to_double();
    ++position;
  }
  return numbers;
}

double median_magnitude(const std::vector<double>& numbers) {
  std::vector<double> magnitudes;
  for (size_t position = 0; position < numbers.size(); position += numbers.size() / kSamples | 1) {
    if (numbers[position] != 0 && std::isfinite(numbers[position])) magnitudes.push_back(std::abs(numbers[position]));
  }
  if (magnitudes.empty()) return 0;
  const auto middle = magnitudes.begin() + (std::ssize(magnitudes) - 1) / 2;
  std::ranges::nth_element(magnitudes, middle);
  return *middle;
}

double error_of(double actual, double expected) {
  if (actual == expected || (std::isnan(actual) && std::isnan(expected))) return 0;
  return std::isfinite(actual) && std::isfinite(expected) ? std::abs(actual - expected) : kInfinity;
}

bool is_whole(DType dtype) { return is_small(dtype) ? !encoding_of(dtype).is_float() : !is_float(dtype); }

}  // namespace

std::string position_text(int64_t position, const Extents& extents) {
  Extents indices = dense_strides(extents);
  for (size_t axis = 0; axis < indices.size(); ++axis) indices[axis] = position / indices[axis] % extents[axis];
  return "[" + join(indices, ", ", [](int64_t index) { return std::to_string(index); }) + "]";
}

Deviation deviation_of(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  if (actual.extents() != expected.extents()) {
    return {kInfinity, kInfinity, std::max<int64_t>(actual.count(), 1),
            fmt::format("it is {}, not {}", describe(actual.dtype(), actual.extents()),
                        describe(expected.dtype(), expected.extents())),
            kInfinity};
  }
  const bool same_type = actual.dtype() == expected.dtype();
  if (same_type && bytes_of(actual) == bytes_of(expected)) return {};

  const std::vector<double> found = numbers_of(actual);
  const std::vector<double> wanted = numbers_of(expected);
  const double median = median_magnitude(wanted);
  const bool whole = is_whole(actual.dtype());
  Deviation result;
  int64_t worst = 0;
  double worst_error = -1;
  double squared_errors = 0;
  double squares = 0;
  for (int64_t position = 0, count = actual.count(); position < count; ++position) {
    double error = error_of(found[position], wanted[position]);
    // A double cannot tell all integers of 64 bits apart.
    if (error == 0 && whole && same_type && actual.at(position) != expected.at(position)) error = 1;
    if (std::isfinite(wanted[position])) squares += wanted[position] * wanted[position];
    if (error == 0) continue;
    squared_errors += error * error;
    const double scale = std::isfinite(wanted[position]) ? std::max(std::abs(wanted[position]), median) : 0;
    const double relative = scale > 0 ? error / scale : error;
    result.absolute = std::max(result.absolute, error);
    result.relative = std::max(result.relative, relative);
    if (error <= tolerance.absolute + (whole ? 0 : tolerance.relative * scale)) continue;
    ++result.outside;
    if (relative > worst_error) worst = position;
    worst_error = std::max(worst_error, relative);
  }
  result.rms = std::sqrt(squares > 0 ? squared_errors / squares : squared_errors);
  if (!result.is_within()) {
    result.worst = fmt::format("at {} it is {}, not {}", position_text(worst, actual.extents()),
                               to_string(actual.at(worst)), to_string(expected.at(worst)));
  }
  return result;
}

}  // namespace tenon

#include "common/compare.h"

#include <fmt/core.h>

#include <cmath>
#include <optional>

namespace tenon::test {
namespace {

bool agree(Scalar got, Scalar wanted, std::optional<double> tolerance) {
  if (got == wanted || !is_float(got.dtype)) return got == wanted;
  if (std::isnan(got.to_double()) && std::isnan(wanted.to_double())) return true;
  return tolerance && std::fabs(got.to_double() - wanted.to_double()) <= *tolerance;
}

std::string first_difference(const Tensor& got, const Tensor& wanted, std::optional<double> tolerance) {
  const std::string type = describe(wanted.dtype(), wanted.extents());
  if (got.dtype() != wanted.dtype() || got.extents() != wanted.extents()) {
    return fmt::format("got {}, not {}", describe(got.dtype(), got.extents()), type);
  }
  for (int64_t position = 0, count = got.count(); position < count; ++position) {
    if (agree(got.at(position), wanted.at(position), tolerance)) continue;
    return fmt::format("element {} of {} is {}, not {} (tolerance {})", position, type, to_string(got.at(position)),
                       to_string(wanted.at(position)), tolerance.value_or(0));
  }
  return "";
}

}  // namespace

const std::vector<DType>& all_dtypes() {
  using enum DType;
  static const std::vector<DType> dtypes = {boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64};
  return dtypes;
}

std::string bit_difference(const Tensor& got, const Tensor& wanted) {
  return first_difference(got, wanted, std::nullopt);
}

std::string difference(const Tensor& got, const Tensor& wanted, double tolerance) {
  return first_difference(got, wanted, tolerance);
}

}  // namespace tenon::test

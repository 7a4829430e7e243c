// The primitive that puts elements in order.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "reference/primitives.h"

namespace tenon::reference {
namespace {

bool is_less(Scalar a, Scalar b) {
  if (!is_float(a.dtype)) return is_signed(a.dtype) ? a.to_integer() < b.to_integer() : a.bits < b.bits;
  return !std::isnan(a.to_double()) && (std::isnan(b.to_double()) || a.to_double() < b.to_double());
}

}  // namespace

Tensor sort(const Node& node, const Tensor& x, const Extents& extents) {
  Tensor result = Tensor::allocate(DType::i64, extents);
  if (result.count() == 0) return result;
  const int64_t length = x.extents().back();
  const int64_t count = extents.back();
  std::vector<int64_t> order(length);
  for (int64_t row = 0; row < result.count() / count; ++row) {
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, [&](int64_t first, int64_t second) {
      const Scalar a = x.at(row * length + first);
      const Scalar b = x.at(row * length + second);
      if (is_less(a, b)) return node.function == Function::min;
      return is_less(b, a) ? node.function == Function::max : first < second;
    });
    for (int64_t place = 0; place < count; ++place) {
      result.set(row * count + place, Scalar::of_integer(DType::i64, order[place]));
    }
  }
  return result;
}

}  // namespace tenon::reference

// The primitives that combine elements.
#include <algorithm>
#include <cmath>

#include "reference/primitives.h"

namespace tenon::reference {
namespace {

template <typename T>
T combine_two(Function function, T a, T b) {
  switch (function) {
    case Function::add: return a + b;
    case Function::multiply: return a * b;
    case Function::max: return a > b || std::isnan(a) ? a : b;
    default: return a < b || std::isnan(a) ? a : b;
  }
}

/// Combines in the type of `total`, which may be wider than that of `element`.
Scalar accumulate(Function function, Scalar total, Scalar element) {
  const DType dtype = total.dtype;
  if (is_float(dtype)) return Scalar::of(dtype, combine_two(function, total.to_double(), element.to_double()));
  if (is_signed(dtype) && (function == Function::max || function == Function::min)) {
    return Scalar::of_integer(dtype, combine_two(function, total.to_integer(), element.to_integer()));
  }
  return Scalar::of_integer(dtype, static_cast<int64_t>(combine_two(function, total.bits, element.bits)));
}

template <typename Wide, typename Read, typename Write>
void multiply(const Tensor& a, const Tensor& b, Tensor& result, Read read, Write write) {
  const int64_t depth = a.extents().back();
  const int64_t columns = b.extents().back();
  const int64_t batches = byte_count(DType::u8, {b.extents().begin(), b.extents().end() - 2});
  const int64_t rows = result.count() / columns / batches;
  std::vector<Wide> right(depth * columns);
  std::vector<Wide> sums(columns);
  for (int64_t batch = 0; batch < batches; ++batch) {
    for (int64_t position = 0; position < depth * columns; ++position) {
      right[position] = read(b.at(batch * depth * columns + position));
    }
    for (int64_t row = batch * rows; row < (batch + 1) * rows; ++row) {
      std::ranges::fill(sums, 0);
      for (int64_t inner = 0; inner < depth; ++inner) {
        const Wide left = read(a.at(row * depth + inner));
        for (int64_t column = 0; column < columns; ++column) sums[column] += left * right[inner * columns + column];
      }
      for (int64_t column = 0; column < columns; ++column) result.set(row * columns + column, write(sums[column]));
    }
  }
}

}  // namespace

Tensor combine(const Node& node, const Tensor& x, const Extents& extents) {
  Tensor result = Tensor::allocate(x.dtype(), extents);
  const int64_t length = x.extents()[node.axis()];
  const int64_t inner = dense_strides(extents)[node.axis()];
  const int64_t outer = byte_count(DType::u8, {extents.begin(), extents.begin() + node.axis()});
  const bool wide = node.op == Op::reduce && is_float(x.dtype()) && !node.strict;
  for (int64_t block = 0; block < outer; ++block) {
    for (int64_t lane = 0; lane < inner; ++lane) {
      Scalar total = identity_of(node.function, wide ? DType::f64 : x.dtype());
      for (int64_t step = 0; step < length; ++step) {
        const int64_t position = (block * length + step) * inner + lane;
        // With the total second, a strict max or min keeps the first of equal elements.
        total = node.strict && node.op == Op::reduce ? accumulate(node.function, x.at(position), total)
                                                     : accumulate(node.function, total, x.at(position));
        if (node.op == Op::scan) result.set(position, total);
      }
      if (wide) total = Scalar::of(x.dtype(), total.to_double());
      if (node.op == Op::reduce) result.set(block * inner + lane, total);
    }
  }
  return result;
}

Tensor contract(const Tensor& a, const Tensor& b, DType dtype, const Extents& extents) {
  Tensor result = Tensor::allocate(dtype, extents);
  if (result.count() == 0) return result;
  if (is_float(dtype)) {
    multiply<double>(
        a, b, result, [](Scalar x) { return x.to_double(); }, [&](double sum) { return Scalar::of(dtype, sum); });
  } else {
    multiply<uint64_t>(
        a, b, result, [](Scalar x) { return static_cast<uint64_t>(x.to_integer()); },
        [&](uint64_t sum) { return Scalar::of_integer(dtype, static_cast<int64_t>(sum)); });
  }
  return result;
}

}  // namespace tenon::reference

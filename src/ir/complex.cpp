#include "ir/complex.h"

namespace tenon {

DType complex_type(DType part) { return part == DType::f64 ? DType::complex128 : DType::complex64; }

DType result_type(Function function, DType dtype) {
  if (is_comparison(function)) return DType::boolean;
  if (function == Function::complex) return complex_type(dtype);
  const bool is_real = function == Function::abs || function == Function::real || function == Function::imaginary;
  return is_real ? part_type(dtype) : dtype;
}

Tensor as_pairs(const Tensor& tensor) {
  if (!is_complex(tensor.dtype())) return tensor;
  Extents extents = tensor.extents();
  extents.push_back(2);
  return tensor.part(0, part_type(tensor.dtype()), std::move(extents));
}

std::string show_element(const Tensor& tensor, int64_t position, std::string (*show)(Scalar)) {
  if (!is_complex(tensor.dtype())) return show(tensor.at(position));
  const Tensor pairs = as_pairs(tensor);
  const std::string imaginary = show(pairs.at(2 * position + 1));
  return show(pairs.at(2 * position)) + (imaginary.starts_with('-') ? "" : "+") + imaginary + "i";
}

}  // namespace tenon

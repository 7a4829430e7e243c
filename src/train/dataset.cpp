#include "train/dataset.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "driver/feeds.h"
#include "formats/elements.h"
#include "formats/tensor_file.h"
#include "support/display.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/text.h"

namespace tenon::train {
namespace {

using lang::DataArray;

int64_t row_of(const Tensor& array, int64_t position) {
  return array.extents().empty() ? 0 : position / (array.count() / array.extents()[0]);
}

const Tensor& find_array(const DataArray& wanted, std::span<const NamedTensor> given) {
  const auto found = std::ranges::find(given, wanted.name, &NamedTensor::name);
  if (found != given.end()) return found->tensor;
  const auto quoted = [](const NamedTensor& array) { return "'" + array.name + "'"; };
  fail("the data has no array '{}', which must be {}; it has {}", wanted.name, to_string(wanted.type),
       given.empty() ? "none" : join(given, ", ", quoted));
}

/// `array` in the wanted shape, from which it may differ by a last size of 1.
Tensor with_shape(const DataArray& wanted, const Tensor& array) {
  const Shape& shape = wanted.type.shape;
  Extents extents = array.extents();
  if (extents.size() == shape.size() + 1 && extents.back() == 1) extents.pop_back();
  if (extents.size() + 1 == shape.size() && shape.back() == 1) extents.push_back(1);
  const auto admits = [](const Size& size, int64_t extent) { return size.constant().value_or(extent) == extent; };
  if (!std::ranges::equal(shape, extents, admits) || (is_complex(array.dtype()) && !is_complex(wanted.type.dtype))) {
    fail("the array '{}' must be {}, but is {}", wanted.name, to_string(wanted.type),
         describe(array.dtype(), array.extents()));
  }
  return array.reshaped(std::move(extents));
}

/// `array` as integers or bools, which may have been saved as floats.
Tensor as_whole_numbers(const DataArray& wanted, const Tensor& array) {
  const DType dtype = wanted.type.dtype;
  if (array.dtype() == dtype) return array;
  Tensor result = Tensor::allocate(dtype, array.extents());
  for (int64_t position = 0, count = array.count(); position < count; ++position) {
    const Scalar given = array.at(position);
    const Scalar whole =
        is_integer(given.dtype) ? Scalar::of_integer(dtype, given.to_integer()) : Scalar::of(dtype, given.to_double());
    if (whole.to_double() != given.to_double()) {
      fail("row {} of '{}' holds {}, which is no {}", row_of(array, position), wanted.name, to_string(given),
           name_of(dtype));
    }
    result.set(position, whole);
  }
  return result;
}

void check_classes(const DataArray& wanted, const Tensor& array, int64_t classes) {
  for (int64_t position = 0, count = array.count(); position < count; ++position) {
    const int64_t id = array.at(position).to_integer();
    if ((id >= 0 && id < classes) || id == wanted.ignored) continue;
    fail("row {} of '{}' holds {}, but must be from 0 to {}", row_of(array, position), wanted.name, id, classes - 1);
  }
}

Tensor take_rows(const Tensor& array, std::span<const int64_t> rows) {
  const int64_t row_bytes = array.bytes() / array.extents()[0];
  Extents extents = array.extents();
  extents[0] = std::ssize(rows);
  if (std::ranges::adjacent_find(rows, [](int64_t row, int64_t next) { return next != row + 1; }) == rows.end())
    return array.part(rows[0] * row_bytes, array.dtype(), std::move(extents));
  Tensor result = Tensor::allocate(array.dtype(), std::move(extents));
  std::byte* next = result.mutable_data();
  for (const int64_t row : rows) next = std::copy_n(array.data() + row * row_bytes, row_bytes, next);
  return result;
}

}  // namespace

Dataset::Dataset(std::span<const DataArray> wanted, std::span<const NamedTensor> given)
    : wanted_(wanted.begin(), wanted.end()) {
  const DataArray* first = nullptr;
  for (const DataArray& array : wanted) {
    Tensor tensor = with_shape(array, find_array(array, given));
    if (array.has_rows && first == nullptr) {
      first = &array;
      size_ = tensor.extents()[0];
      if (size_ == 0) fail("the array '{}' has no rows", array.name);
    }
    if (array.has_rows && tensor.extents()[0] != size_) {
      const int64_t rows = tensor.extents()[0];
      fail("the array '{}' has {}, but '{}' has {}, so row {} has no partner", array.name, counted(rows, "row"),
           first->name, counted(size_, "row"), std::min(rows, size_));
    }
    if (is_integer(array.type.dtype) || array.type.dtype == DType::boolean) tensor = as_whole_numbers(array, tensor);
    if (array.classes) check_classes(array, tensor, *array.classes);
    arrays_.push_back(std::move(tensor));
  }
}

std::vector<NamedTensor> Dataset::feeds(std::span<const int64_t> rows) const {
  std::vector<NamedTensor> result;
  for (const DataArray& wanted : wanted_) {
    const Tensor& array = arrays_[result.size()];
    result.push_back(
        {wanted.name, convert_feed({wanted.name, wanted.type}, wanted.has_rows ? take_rows(array, rows) : array)});
  }
  return result;
}

std::string Dataset::find_non_finite(std::span<const int64_t> rows) const {
  for (const int64_t row : rows) {
    for (const auto& [name, array] : feeds({&row, 1})) {
      for (int64_t position = 0; is_float(array.dtype()) && position < array.count(); ++position) {
        const double number = array.at(position).to_double();
        if (!std::isfinite(number)) return fmt::format("row {} of '{}' holds {}", row, name, number);
      }
    }
  }
  return "";
}

uint64_t Dataset::fingerprint() const {
  uint64_t hash = size_;
  for (const Tensor& array : arrays_) hash = hash_combine(hash, hash_bytes(bytes_of(array)));
  return hash;
}

std::vector<NamedTensor> read_data(const std::string& path) {
  TensorFile file = read_tensor_file(path);
  if (file.format == TensorFormat::npy)
    fail("'{}' holds one array without a name; data needs .npz or .safetensors", path);
  return std::move(file.tensors);
}

Rows all_rows(int64_t count) {
  Rows rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

// By Fisher and Yates. The standard library's shuffle differs from one implementation to the next.
Rows shuffled(Rows rows, uint64_t key) {
  for (size_t count = rows.size(); count > 1; --count)
    std::swap(rows[count - 1], rows[hash_combine(key, count) % count]);
  return rows;
}

}  // namespace tenon::train

// The rows that a program learns from.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lang/training.h"

namespace tenon::train {

/// Positions of rows.
using Rows = std::vector<int64_t>;

/// A user's arrays, checked against what a program reads. Floats stay in the type and the memory that they came in.
class Dataset {
 public:
  /// Anything wrong is an `Error` that names the array, and the row if one is at fault. Other arrays are ignored.
  Dataset(std::span<const lang::DataArray> wanted, std::span<const NamedTensor> given);

  int64_t size() const { return size_; }
  /// Those rows of each array, as the program takes them.
  std::vector<NamedTensor> feeds(std::span<const int64_t> rows) const;
  /// "row 7 of 'x' holds nan" for the first of `rows` with a number that is not finite, or else nothing.
  std::string find_non_finite(std::span<const int64_t> rows) const;
  /// A hash of all the values.
  uint64_t fingerprint() const;

 private:
  std::vector<lang::DataArray> wanted_;
  std::vector<Tensor> arrays_;
  int64_t size_ = 0;
};

/// The arrays of a file of data.
std::vector<NamedTensor> read_data(const std::string& path);

/// The rows from 0 up to but excluding `count`.
Rows all_rows(int64_t count);
/// `rows` in an order that depends on `key` alone.
Rows shuffled(Rows rows, uint64_t key);

}  // namespace tenon::train

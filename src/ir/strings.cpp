#include "ir/strings.h"

#include <algorithm>
#include <utility>

#include "support/error.h"

namespace tenon {
namespace {

/// One long string among many short ones makes a tensor far larger than its text.
constexpr int64_t kMostPaddedBytes = int64_t{1} << 30;

}  // namespace

Tensor pack_strings(std::span<const std::string_view> strings, Extents extents, int64_t width) {
  if (const int64_t count = byte_count(DType::u8, extents); count != strings.size())
    fail("its shape needs {} strings, but its data has {}", count, strings.size());
  for (const std::string_view text : strings) {
    if (text.ends_with('\0')) fail("a string that ends in a null character is not supported");
    width = std::max(width, std::ssize(text));
  }
  if (width > kMostPaddedBytes / std::max<int64_t>(std::ssize(strings), 1)) {
    fail("{} strings, each padded to the {} bytes of the longest, take more than {} GiB", strings.size(), width,
         kMostPaddedBytes >> 30);
  }
  extents.push_back(width);
  Tensor tensor = Tensor::allocate(DType::u8, std::move(extents));
  char* next = reinterpret_cast<char*>(tensor.mutable_data());
  for (const std::string_view text : strings)
    next = std::fill_n(std::ranges::copy(text, next).out, width - std::ssize(text), '\0');
  return tensor;
}

std::vector<std::string_view> strings_in(const Tensor& tensor) {
  const Extents& extents = tensor.extents();
  std::vector<std::string_view> strings(byte_count(DType::u8, {extents.begin(), extents.end() - 1}));
  const char* next = reinterpret_cast<const char*>(tensor.data());
  for (std::string_view& text : strings) {
    text = {next, next + extents.back()};
    text = text.substr(0, text.find_last_not_of('\0') + 1);
    next += extents.back();
  }
  return strings;
}

}  // namespace tenon

#include "plugin/c_values.h"

#include <algorithm>
#include <cstring>

#include "plugin/plugin.h"
#include "support/error.h"

namespace tenon {
namespace {

static_assert(c_type(DType::boolean) == TENON_BOOL && c_type(DType::uint2) == TENON_UINT2 &&
              kMaxRank == TENON_MAX_RANK);

// Handles lie far apart, so that plain arithmetic on one is unlikely to give another.
constexpr int64_t kFirstHandle = -(int64_t{1} << 52) - 12'345;
constexpr int64_t kHandleStep = -1'000'003;

/// C lets an enumeration hold any number, and C++ does not.
int32_t type_number(const tenon_tensor& tensor) {
  int32_t number = 0;
  static_assert(sizeof number == sizeof tensor.type);
  std::memcpy(&number, &tensor.type, sizeof number);
  return number;
}

}  // namespace

bool is_absent(const tenon_tensor& tensor) { return type_number(tensor) == TENON_ABSENT; }

DType checked_dtype(const tenon_tensor& tensor) {
  const int32_t type = type_number(tensor);
  if (type < TENON_BOOL || type > TENON_UINT2) fail("there is no element type {}", type);
  if (tensor.rank < 0 || tensor.rank > kMaxRank)
    fail("its rank must be from 0 to {}, but is {}", kMaxRank, tensor.rank);
  return static_cast<DType>(type - 1);
}

tenon_tensor view_of(const Tensor& tensor) {
  expect(tensor.extents().size() <= kMaxRank, "a tensor's rank is limited");
  tenon_tensor view{tensor.data(), c_type(tensor.dtype()), static_cast<int32_t>(tensor.extents().size())};
  std::ranges::copy(tensor.extents(), view.shape);
  return view;
}

Tensor aligned(const Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.data()) % size_of(tensor.dtype()) == 0 ? tensor : tensor.clone();
}

int64_t SizeHandles::number_of(const Size& size) {
  if (size.constant() && !TENON_IS_HANDLE(size.offset())) return size.offset();
  const auto [entry, is_new] = handles_.emplace(size.hash(), kFirstHandle + kHandleStep * std::ssize(sizes_));
  if (is_new) sizes_.push_back(size);
  return entry->second;
}

tenon_tensor SizeHandles::view_of(const Type& type) {
  if (type.rank() > kMaxRank) fail("a plugin cannot take a tensor of more than {} axes", kMaxRank);
  tenon_tensor view{nullptr, c_type(type.dtype), type.rank()};
  std::ranges::transform(type.shape, view.shape, [&](const Size& size) { return number_of(size); });
  return view;
}

Size SizeHandles::size_of(int64_t number) const {
  if (!TENON_IS_HANDLE(number)) return number;
  const int64_t distance = number - kFirstHandle;
  if (distance > 0 || distance % kHandleStep != 0 || distance / kHandleStep >= std::ssize(sizes_))
    fail("it computed with a size that is not known yet; only 'combine' can do that");
  return sizes_[distance / kHandleStep];
}

int64_t SizeHandles::value_of(int64_t number, std::span<const int64_t> values) {
  return TENON_IS_HANDLE(number) ? values[(number - kFirstHandle) / kHandleStep] : number;
}

void check_status(tenon_status status, const tenon_error& error) {
  if (status == TENON_OK) return;
  const std::string message(error.message, strnlen(error.message, sizeof error.message));
  throw Error(message.empty() ? "it gave no reason" : message);
}

}  // namespace tenon

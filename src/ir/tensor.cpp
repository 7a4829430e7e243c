#include "ir/tensor.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "support/error.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kHugePage = 2 << 20;

}  // namespace

int64_t byte_count(DType dtype, const Extents& extents) {
  int64_t bytes = size_of(dtype);
  for (const int64_t extent : extents) {
    if (extent < 0) fail("{} has a negative size", describe(dtype, extents));
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes)) {
      fail("{} is too large: its size overflows 64 bits", describe(dtype, extents));
    }
  }
  return std::ranges::count(extents, 0) > 0 ? 0 : bytes;
}

Tensor Tensor::allocate(DType dtype, Extents extents) {
  const int64_t bytes = byte_count(dtype, extents);
  const bool huge = bytes >= 2 * kHugePage;
  const size_t alignment = huge ? kHugePage : kCacheLine;
  // Aligned by hand: glibc's malloc reuses a freed block of up to 32 MB, where its memalign maps and zeroes a new one.
  size_t space = bytes + alignment;
  std::shared_ptr<void> owner(std::malloc(space), std::free);
  void* data = owner.get();
  if (data == nullptr) fail("out of memory: {} needs {} bytes", describe(dtype, extents), bytes);
  std::align(alignment, bytes, data, space);
  if (huge) madvise(data, bytes, MADV_HUGEPAGE);
  return borrow(dtype, std::move(extents), data, std::move(owner));
}

Tensor Tensor::borrow(DType dtype, Extents extents, const void* data, std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.bytes_ = byte_count(dtype, extents);
  tensor.extents_ = std::move(extents);
  tensor.data_ = static_cast<const std::byte*>(data);
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::in_file(DType dtype, Extents extents, const void* data, std::shared_ptr<const MappedFile> file) {
  const MappedFile* mapping = file.get();
  Tensor tensor = borrow(dtype, std::move(extents), data, std::move(file));
  tensor.file_ = mapping;
  return tensor;
}

Tensor Tensor::filled(Scalar value, Extents extents) {
  Tensor tensor = allocate(value.dtype, std::move(extents));
  for (int64_t position = 0, count = tensor.count(); position < count; ++position) tensor.set(position, value);
  return tensor;
}

Tensor Tensor::copy_of(DType dtype, Extents extents, std::span<const std::byte> bytes) {
  Tensor tensor = allocate(dtype, std::move(extents));
  expect(tensor.bytes() == bytes.size(), "the values fill the tensor");
  std::ranges::copy(bytes, tensor.mutable_data());
  return tensor;
}

Tensor Tensor::reshaped(Extents extents) const {
  expect(byte_count(dtype_, extents) == bytes_, "a reshape keeps the number of elements");
  Tensor tensor = *this;
  tensor.extents_ = std::move(extents);
  return tensor;
}

Tensor Tensor::part(int64_t offset, DType dtype, Extents extents) const {
  expect(offset >= 0 && byte_count(dtype, extents) <= bytes_ - offset, "a part lies inside the tensor");
  Tensor tensor = borrow(dtype, std::move(extents), data_ + offset, owner_);
  tensor.file_ = file_;
  return tensor;
}

Tensor Tensor::clone() const { return copy_of(dtype_, extents_, {data_, static_cast<size_t>(bytes_)}); }

void Tensor::evict(int64_t offset, int64_t length) const {
  if (file_ != nullptr) file_->evict({reinterpret_cast<const char*>(data_) + offset, static_cast<size_t>(length)});
}

std::string describe(DType dtype, const Extents& extents) {
  return fmt::format("{}[{}]", name_of(dtype), join(extents, ", ", [](int64_t size) { return std::to_string(size); }));
}

Extents dense_strides(const Extents& extents) {
  Extents strides(extents.size(), 1);
  for (size_t axis = extents.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * extents[axis];
  return strides;
}

}  // namespace tenon

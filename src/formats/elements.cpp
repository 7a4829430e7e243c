#include "formats/elements.h"

#include <algorithm>

namespace tenon {

Tensor content_of(const std::shared_ptr<const MappedFile>& file) {
  return Tensor::in_file(DType::u8, {std::ssize(file->bytes())}, file->bytes().data(), file);
}

std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.bytes())};
}

uint64_t little_endian(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t position = bytes.size(); position-- > 0;) value = value << 8 | static_cast<uint8_t>(bytes[position]);
  return value;
}

Tensor stored_tensor(const Tensor& content, int64_t offset, DType dtype, Extents extents) {
  Tensor stored = content.part(offset, dtype, std::move(extents));
  if (dtype != DType::boolean) return stored;
  const std::string_view bytes = bytes_of(stored);
  if (std::ranges::all_of(bytes, [](uint8_t byte) { return byte <= 1; })) return stored;
  Tensor normal = Tensor::allocate(dtype, stored.extents());
  std::ranges::transform(bytes, normal.mutable_data(), [](char byte) { return std::byte{byte != 0}; });
  return normal;
}

}  // namespace tenon

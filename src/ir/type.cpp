#include "ir/type.h"

#include "support/error.h"
#include "support/text.h"

namespace tenon {

Size product(std::span<const Size> shape) {
  Size count = 1;
  for (const Size& size : shape) count = count * size;
  return count;
}

Shape shape_of(const Extents& extents) { return {extents.begin(), extents.end()}; }

std::optional<Extents> static_extents(const Shape& shape) {
  Extents extents;
  for (const Size& size : shape) {
    if (!size.constant()) return std::nullopt;
    extents.push_back(size.offset());
  }
  return extents;
}

Extents evaluate(const Shape& shape, const SymbolValues& values) {
  Extents extents;
  for (const Size& size : shape) {
    const std::optional<int64_t> value = substitute(size, values).constant();
    expect(value.has_value(), "every symbol has a value");
    extents.push_back(*value);
  }
  return extents;
}

std::string to_string(const Shape& shape) {
  return "[" + join(shape, ", ", [](const Size& size) { return to_string(size); }) + "]";
}

std::string to_string(const Type& type) { return std::string(name_of(type.dtype)) + to_string(type.shape); }

}  // namespace tenon

#include "backend/mlir/spelling.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <optional>

#include "support/error.h"

namespace tenon::mlir {
namespace {

/// MLIR reads a decimal as a double and then rounds it, and takes any other float as its bits.
std::string float_literal(Scalar value) {
  const double number = value.to_double();
  const std::string text =
      value.dtype == DType::f64 ? fmt::format("{:#}", number) : fmt::format("{:#}", static_cast<float>(number));
  double read = 0;
  std::from_chars(text.data(), text.data() + text.size(), read);
  const bool is_exact = std::isfinite(number) && Scalar::of(value.dtype, read) == value;
  return is_exact ? text : fmt::format("0x{:X}", value.bits);
}

void add_elements(std::string& text, const Tensor& tensor, size_t axis, int64_t& position) {
  if (axis == tensor.extents().size()) {
    text += literal(tensor.at(position++));
    return;
  }
  text += '[';
  for (int64_t step = 0; step < tensor.extents()[axis]; ++step) {
    if (step > 0) text += ", ";
    add_elements(text, tensor, axis + 1, position);
  }
  text += ']';
}

/// Takes a colon and a number off the end of `text`, if they are there.
std::optional<uint32_t> take_number(std::string_view& text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  uint32_t number = 0;
  const auto [end, failure] = std::from_chars(text.data() + colon + 1, text.data() + text.size(), number);
  if (failure != std::errc() || end != text.data() + text.size()) return std::nullopt;
  text = text.substr(0, colon);
  return number;
}

}  // namespace

std::string string_literal(std::string_view text) {
  std::string result = "\"";
  for (const unsigned char byte : text) {
    const bool is_plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
    result += is_plain ? std::string(1, static_cast<char>(byte)) : fmt::format("\\{:02X}", byte);
  }
  return result + '"';
}

std::string element_type(DType dtype) {
  expect(!is_complex(dtype), "complex numbers have been lowered");
  if (is_float(dtype)) return std::string(name_of(dtype));
  return fmt::format("i{}", dtype == DType::boolean ? 1 : 8 * size_of(dtype));
}

std::string shaped_type(const Type& type, std::string_view container) {
  std::string sizes;
  for (const Size& size : type.shape) sizes += size.constant() ? fmt::format("{}x", size.offset()) : "?x";
  return fmt::format("{}<{}{}>", container, sizes, element_type(type.dtype));
}

std::string literal(Scalar value) {
  if (value.dtype == DType::boolean) return value.bits != 0 ? "true" : "false";
  if (is_float(value.dtype)) return float_literal(value);
  return is_signed(value.dtype) ? std::to_string(value.to_integer()) : std::to_string(value.bits);
}

std::string dense_literal(const Tensor& tensor) {
  std::string text = "dense<";
  int64_t position = 0;
  if (tensor.count() > 0) add_elements(text, tensor, 0, position);
  return text + '>';
}

std::string location(const Origin& origin) {
  if (!origin) return "";
  std::string_view file = origin->label;
  const std::optional<uint32_t> column = take_number(file);
  const std::optional<uint32_t> line = column ? take_number(file) : std::nullopt;
  if (!column || !line) return fmt::format(" loc({})", string_literal(origin->label));
  return fmt::format(" loc({}:{}:{})", string_literal(file), *line, *column);
}

}  // namespace tenon::mlir

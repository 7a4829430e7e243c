#include "formats/npy.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "formats/elements.h"
#include "formats/foreign.h"
#include "ir/complex.h"
#include "ir/type.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kAlignment = 64;

constexpr std::pair<std::string_view, DType> kCodes[] = {
    {"b1", DType::boolean},   {"i1", DType::i8},          {"i2", DType::i16}, {"i4", DType::i32},
    {"i8", DType::i64},       {"u1", DType::u8},          {"u2", DType::u16}, {"u4", DType::u32},
    {"u8", DType::u64},       {"f2", DType::f16},         {"f4", DType::f32}, {"f8", DType::f64},
    {"c8", DType::complex64}, {"c16", DType::complex128},
};

struct Header {
  std::string_view descriptor;
  bool fortran_order = false;
  Extents extents;
};

/// Reads the header, which is a Python dictionary with three keys in any order.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::optional<std::string_view> descriptor;
    std::optional<bool> fortran_order;
    std::optional<Extents> extents;
    require("{");
    while (!accept("}")) {
      const std::string_view key = string();
      require(":");
      if (key == "descr") {
        if (accept("[")) fail("the array has named fields; save each field as an array of its own");
        descriptor = string();
      } else if (key == "fortran_order") {
        fortran_order = accept("True");
        if (!*fortran_order) require("False");
      } else if (key == "shape") {
        extents = tuple();
      } else {
        corrupt("the key 'descr', 'fortran_order' or 'shape'");
      }
      accept(",");
    }
    if (!descriptor || !fortran_order || !extents) corrupt("the keys 'descr', 'fortran_order' and 'shape'");
    return {*descriptor, *fortran_order, *extents};
  }

 private:
  [[noreturn]] static void corrupt(std::string_view wanted) { fail("the npy header is corrupt: expected {}", wanted); }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void require(std::string_view token) {
    if (!accept(token)) corrupt(fmt::format("'{}'", token));
  }

  std::string_view string() {
    const char quote = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
    const size_t end = rest_.find(quote);
    if (quote == '\0' || end == std::string_view::npos) corrupt("a quoted string");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  Extents tuple() {
    Extents extents;
    require("(");
    while (!accept(")")) {
      if (extents.size() == kMaxRank) fail("the array has more than {} axes", kMaxRank);
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extents.emplace_back());
      if (error != std::errc()) corrupt("a size");
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2 marked its long integers.
      accept(",");
    }
    return extents;
  }

  std::string_view rest_;
};

DType element_type(std::string_view descriptor) {
  const std::string_view code = descriptor.substr(descriptor.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const auto& [known, dtype] : kCodes) {
    if (code == known) return dtype;
  }
  if (code.starts_with('O')) {
    fail("the array holds Python objects, which are never loaded because they can run code; save plain numbers");
  }
  if (code.starts_with('U') || code.starts_with('S'))
    fail("the array holds text, not numbers; strings can be given only from Python");
  if (code.starts_with('V')) {
    fail("the array's type is not recorded, as happens when NumPy saves bfloat16; save float32, or use safetensors");
  }
  fail("the element type '{}' is not supported; bools, integers, floats of up to 64 bits, complex64 and complex128 are",
       descriptor.substr(0, 20));
}

/// The dense little-endian tensor for data that is stored as `header` says.
Tensor rearranged(const Tensor& stored, const Header& header) {
  const Extents& extents = stored.extents();
  const int width = size_of(part_type(stored.dtype()));
  const bool swap = header.descriptor.starts_with('>') && width > 1;
  const bool transpose = header.fortran_order && extents.size() > 1;
  if (stored.count() == 0 || (!swap && !transpose)) return stored;

  Extents strides = dense_strides(transpose ? Extents(extents.rbegin(), extents.rend()) : extents);
  if (transpose) std::ranges::reverse(strides);
  Tensor result = Tensor::allocate(stored.dtype(), extents);
  const Tensor from = as_pairs(stored);
  Tensor to = as_pairs(result);
  const int parts = size_of(stored.dtype()) / width;
  Extents index(extents.size());
  int64_t source = 0;
  for (int64_t position = 0, count = stored.count(); position < count; ++position) {
    for (int part = 0; part < parts; ++part) {
      Scalar value = from.at(source * parts + part);
      if (swap) value.bits = __builtin_bswap64(value.bits) >> (64 - 8 * width);
      to.set(position * parts + part, value);
    }
    for (size_t axis = extents.size(); axis-- > 0;) {
      source += strides[axis];
      if (++index[axis] < extents[axis]) break;
      source -= strides[axis] * extents[axis];
      index[axis] = 0;
    }
  }
  return result;
}

/// The header's text, which the data follows.
std::string_view header_text(std::string_view bytes) {
  if (!is_npy(bytes)) fail("expected an npy array, but {}", describe_foreign(bytes));
  const auto take = [&bytes](uint64_t length) {
    if (length > bytes.size()) fail("the file is truncated: it ends inside the npy header");
    const std::string_view taken = bytes.substr(0, length);
    bytes.remove_prefix(length);
    return taken;
  };
  take(kMagic.size());
  const uint64_t major = little_endian(take(1));
  const uint64_t minor = little_endian(take(1));
  if (major < 1 || major > 3 || minor != 0) fail("expected npy version 1.0, 2.0 or 3.0, but got {}.{}", major, minor);
  return take(little_endian(take(major == 1 ? 2 : 4)));
}

/// The same numbers in a type that NumPy has.
Tensor widened(const Tensor& tensor) {
  const DType narrow = tensor.dtype();
  const DType dtype = is_small(narrow) && !encoding_of(narrow).is_float() ? DType::i8 : DType::f32;
  Tensor wide = Tensor::allocate(dtype, tensor.extents());
  for (int64_t position = 0, count = tensor.count(); position < count; ++position) {
    const Scalar element = tensor.at(position);
    wide.set(position, is_small(narrow) ? Scalar::of(dtype, element.to_double()) : Scalar{dtype, element.bits << 16});
  }
  return wide;
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(kMagic); }

Tensor read_npy(const Tensor& content) {
  const std::string_view bytes = bytes_of(content);
  const std::string_view text = header_text(bytes);
  const Header header = HeaderParser(text).parse();
  const DType dtype = element_type(header.descriptor);

  const int64_t offset = text.data() + text.size() - bytes.data();
  const int64_t needed = byte_count(dtype, header.extents);
  const int64_t present = content.bytes() - offset;
  if (present > needed && is_npy(bytes.substr(offset + needed))) {
    fail("the file holds several arrays, one after another; save each by itself, or use numpy.savez");
  }
  if (present != needed) {
    fail("the file is {}: {} takes {} bytes, but {} follow the header", present < needed ? "truncated" : "corrupt",
         describe(dtype, header.extents), needed, present);
  }
  return rearranged(stored_tensor(content, offset, dtype, header.extents), header);
}

NpyParts npy_parts(const Tensor& tensor) {
  Tensor data = tensor.dtype() == DType::bf16 || is_small(tensor.dtype()) ? widened(tensor) : tensor;
  const auto* code = std::ranges::find(kCodes, data.dtype(), [](const auto& entry) { return entry.second; });
  const std::string sizes = join(data.extents(), ", ", [](int64_t size) { return std::to_string(size); });
  std::string text =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  size_of(data.dtype()) == 1 ? '|' : '<', code->first, sizes, data.extents().size() == 1 ? "," : "");

  std::string header = std::string(kMagic) + '\1' + '\0';
  const size_t unpadded = header.size() + 2 + text.size() + 1;
  text.append(-unpadded % kAlignment, ' ').push_back('\n');
  header += {static_cast<char>(text.size() & 0xff), static_cast<char>(text.size() >> 8)};
  return {header + text, std::move(data)};
}

}  // namespace tenon

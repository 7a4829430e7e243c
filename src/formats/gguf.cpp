#include "formats/gguf.h"

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>
#include <set>

#include <filesystem>
#include "formats/elements.h"
#include "formats/foreign.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kMagic = "GGUF";
constexpr int64_t kDefaultAlignment = 32;
constexpr uint64_t kMaxAxes = 4;
constexpr int kMaxNesting = 8;
constexpr uint64_t kMaxHeaderBytes = 100'000'000;
/// Of keys, items of lists and tensors together. A large vocabulary has about a million.
constexpr uint64_t kMaxEntries = 4'000'000;

/// The types of metadata, in the format's order. Strings and lists have the two empty places.
constexpr std::optional<DType> kValueTypes[] = {DType::u8,  DType::i8,  DType::u16,     DType::i16,   DType::u32,
                                                DType::i32, DType::f32, DType::boolean, std::nullopt, std::nullopt,
                                                DType::u64, DType::i64, DType::f64};
constexpr uint64_t kString = 8;
constexpr uint64_t kList = 9;

/// A type of tensor: plain elements, or blocks of `elements` in `bytes`.
struct TensorType {
  uint32_t number;
  std::string_view name;
  DType dtype = DType::u8;
  int64_t elements = 1;
  int64_t bytes = 0;
};

constexpr TensorType in_blocks(BlockType type, std::string_view name, int64_t elements, int64_t bytes) {
  return {static_cast<uint32_t>(type), name, DType::u8, elements, bytes};
}

constexpr TensorType kTensorTypes[] = {
    {0, "F32", DType::f32},
    {1, "F16", DType::f16},
    {30, "BF16", DType::bf16},
    {28, "F64", DType::f64},
    {24, "I8", DType::i8},
    {25, "I16", DType::i16},
    {26, "I32", DType::i32},
    {27, "I64", DType::i64},
    in_blocks(BlockType::q8_0, "Q8_0", 32, 34),
    in_blocks(BlockType::q5_1, "Q5_1", 32, 24),
    in_blocks(BlockType::q5_0, "Q5_0", 32, 22),
    in_blocks(BlockType::q4_1, "Q4_1", 32, 20),
    in_blocks(BlockType::q4_0, "Q4_0", 32, 18),
    in_blocks(BlockType::q6_k, "Q6_K", 256, 210),
    in_blocks(BlockType::q5_k, "Q5_K", 256, 176),
    in_blocks(BlockType::q4_k, "Q4_K", 256, 144),
    in_blocks(BlockType::q3_k, "Q3_K", 256, 110),
    in_blocks(BlockType::q2_k, "Q2_K", 256, 84),
    in_blocks(BlockType::tq2_0, "TQ2_0", 256, 66),
};

constexpr TensorType kUnsupportedTypes[] = {
    {9, "Q8_1"},   {15, "Q8_K"},  {16, "IQ2_XXS"}, {17, "IQ2_XS"}, {18, "IQ3_XXS"}, {19, "IQ1_S"}, {20, "IQ4_NL"},
    {21, "IQ3_S"}, {22, "IQ2_S"}, {23, "IQ4_XS"},  {29, "IQ1_M"},  {34, "TQ1_0"},   {39, "MXFP4"},
};

const TensorType& tensor_type(uint64_t number) {
  const auto* type = std::ranges::find(kTensorTypes, number, &TensorType::number);
  if (type != std::end(kTensorTypes)) return *type;
  const auto* other = std::ranges::find(kUnsupportedTypes, number, &TensorType::number);
  fail("its block type, {}, is not supported; those that are: {}",
       other != std::end(kUnsupportedTypes) ? std::string(other->name) : fmt::format("number {}", number),
       join(kTensorTypes, ", ", [](const TensorType& each) { return each.name; }));
}

/// Reads the header from its start to its end.
class Cursor {
 public:
  Cursor(std::string_view bytes, GgufLists lists) : rest_(bytes), lists_(lists) {}

  int64_t remaining() const { return std::ssize(rest_); }

  std::string_view take(uint64_t length) {
    if (length > rest_.size()) fail("the file is truncated: it ends inside the GGUF header");
    taken_ += length;
    if (taken_ > kMaxHeaderBytes) fail("the file is corrupt, or its header has more than {} bytes", kMaxHeaderBytes);
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return taken;
  }
  uint64_t number(int bytes) { return little_endian(take(bytes)); }
  std::string_view text() { return take(number(8)); }
  /// How many keys, items or tensors follow.
  uint64_t entry_count() {
    const uint64_t count = number(8);
    if (count > kMaxEntries - entries_)
      fail("the file is corrupt, or its header has more than {} values and tensors", kMaxEntries);
    entries_ += count;
    return count;
  }

  Json value(uint64_t type, int depth = 0) {
    if (type == kString) return text();
    if (type == kList) return list(depth);
    if (type >= std::size(kValueTypes)) fail("the file is corrupt: its metadata has a value of the type {}", type);
    const DType dtype = kValueTypes[type].value_or(DType::u8);
    const Scalar scalar{dtype, number(size_of(dtype))};
    if (dtype == DType::boolean) return scalar.bits != 0;
    if (dtype == DType::u64) return scalar.bits;
    return is_float(dtype) ? Json(scalar.to_double()) : Json(scalar.to_integer());
  }

 private:
  Json list(int depth) {
    if (depth == kMaxNesting) fail("its metadata has lists nested more than {} deep", kMaxNesting);
    const uint64_t type = number(4);
    Json items = lists_ == GgufLists::keep ? Json::array() : Json();
    for (uint64_t count = entry_count(); count > 0; --count) {
      if (lists_ == GgufLists::keep) {
        items.push_back(value(type, depth + 1));
      } else if (type == kString) {
        text();
      } else {
        value(type, depth + 1);
      }
    }
    return items;
  }

  std::string_view rest_;
  GgufLists lists_;
  uint64_t taken_ = 0;
  uint64_t entries_ = 0;
};

/// A tensor as the header lists it. Its offset counts from the start of the data.
struct Entry {
  std::string name;
  Extents extents;
  uint64_t type = 0;
  uint64_t offset = 0;
};

Entry read_entry(Cursor& cursor) {
  Entry entry{std::string(cursor.text())};
  const uint64_t axes = cursor.number(4);
  if (axes > kMaxAxes)
    fail("the file is corrupt: tensor '{:.80}' has {} axes, and the limit is {}", entry.name, axes, kMaxAxes);
  while (entry.extents.size() < axes) entry.extents.insert(entry.extents.begin(), cursor.number(8));
  entry.type = cursor.number(4);
  entry.offset = cursor.number(8);
  return entry;
}

StoredTensor locate(const Entry& entry, const Tensor& content, int64_t start) {
  const TensorType& type = tensor_type(entry.type);
  StoredTensor stored{entry.name, entry.extents};
  Extents extents = entry.extents;
  if (type.elements > 1) {
    const int64_t count = byte_count(DType::u8, extents);
    const int64_t row = extents.empty() ? 1 : extents.back();
    if (row == 0 || row % type.elements != 0) {
      fail("its rows of {} do not divide into the blocks of {} that {} has", row, type.elements, type.name);
    }
    extents = {count / row, row / type.elements, type.bytes};
    stored.blocks = static_cast<BlockType>(type.number);
  }
  const int64_t room = content.bytes() - start - byte_count(type.dtype, extents);
  if (room < 0 || entry.offset > static_cast<uint64_t>(room)) {
    fail("the file is truncated: it has {} bytes, and ends before this tensor does", content.bytes());
  }
  stored.data = content.part(start + static_cast<int64_t>(entry.offset), type.dtype, std::move(extents));
  return stored;
}

int64_t alignment_of(const Json& metadata) {
  const Json given = metadata.value("general.alignment", Json(kDefaultAlignment));
  if (!given.is_number_integer() || !std::has_single_bit(given.get<uint64_t>()) || given.get<uint64_t>() > INT32_MAX) {
    fail("the file is corrupt: its alignment is not a power of two");
  }
  return given.get<int64_t>();
}

GgufFile read_content(const Tensor& content, GgufLists lists) {
  const std::string_view bytes = bytes_of(content);
  if (!bytes.starts_with(kMagic)) fail("expected a GGUF file, but {}", describe_foreign(bytes));
  Cursor cursor(bytes.substr(kMagic.size()), lists);
  const uint64_t version = cursor.number(4);
  if (version != 0 && version % 0x10000 == 0) fail("it is a big-endian GGUF file, which is not supported");
  if (version != 2 && version != 3) fail("it is GGUF of version {}, but only 2 and 3 are supported", version);
  const uint64_t tensor_count = cursor.entry_count();
  Json metadata = Json::object();
  for (uint64_t count = cursor.entry_count(); count > 0; --count) {
    const std::string key(cursor.text());
    metadata[key] = cursor.value(cursor.number(4));
  }
  if (const Json parts = metadata.value("split.count", Json()); parts.is_number() && parts > 1) {
    fail("it is one of {} parts of a model; join them with 'llama-gguf-split --merge'", parts.dump());
  }
  std::vector<Entry> entries;
  while (entries.size() < tensor_count) entries.push_back(read_entry(cursor));

  const int64_t header_bytes = content.bytes() - cursor.remaining();
  const int64_t start = header_bytes + (-header_bytes & (alignment_of(metadata) - 1));
  GgufFile file{metadata.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace)};
  std::set<std::string_view> names;
  for (const Entry& entry : entries) {
    try {
      if (!names.insert(entry.name).second) fail("it is listed twice");
      file.tensors.push_back(locate(entry, content, start));
    } catch (const Error& error) {
      fail("tensor '{:.80}': {}", entry.name, error.what());
    }
  }
  content.evict(0, header_bytes);
  return file;
}

}  // namespace

bool is_gguf_file(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && MappedFile::open(path)->bytes().starts_with(kMagic);
}

GgufFile read_gguf(const std::string& path, GgufLists lists) {
  const Tensor content = content_of(MappedFile::open(path));
  try {
    return read_content(content, lists);
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

}  // namespace tenon

#include "formats/safetensors.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>

#include "formats/elements.h"
#include "formats/foreign.h"
#include "formats/json_limits.h"
#include "ir/type.h"
#include "support/error.h"

namespace tenon {
namespace {

using Json = nlohmann::json;

constexpr size_t kLengthBytes = 8;
constexpr const char* kMetadata = "__metadata__";

constexpr std::pair<std::string_view, DType> kCodes[] = {
    {"BOOL", DType::boolean},     {"I8", DType::i8},
    {"I16", DType::i16},          {"I32", DType::i32},
    {"I64", DType::i64},          {"U8", DType::u8},
    {"U16", DType::u16},          {"U32", DType::u32},
    {"U64", DType::u64},          {"F16", DType::f16},
    {"BF16", DType::bf16},        {"F32", DType::f32},
    {"F64", DType::f64},          {"C64", DType::complex64},
    {"F8_E4M3", DType::fp8},      {"F8_E4M3FNUZ", DType::fp8_e4m3fnuz},
    {"F8_E5M2", DType::fp8_e5m2}, {"F8_E5M2FNUZ", DType::fp8_e5m2fnuz},
    {"F8_E8M0", DType::fp8_e8m0},
};

/// A tensor as the header lists it. Its offsets count from the header's end.
struct Entry {
  std::string name;
  DType dtype = DType::f32;
  Extents extents;
  int64_t begin = 0;
  int64_t end = 0;
};

Json parse_object(std::string_view text, std::string_view what) {
  check_json_limits(text, what);
  Json object = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) fail("{} is corrupt: it is not a valid JSON object", what);
  return object;
}

std::vector<int64_t> naturals(const Json& fields, const char* key) {
  const auto is_natural = [](const Json& number) { return number.is_number_unsigned() && number.get<int64_t>() >= 0; };
  const auto list = fields.find(key);
  if (list == fields.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_natural)) {
    fail("expected '{}' to be a list of whole numbers", key);
  }
  return list->get<std::vector<int64_t>>();
}

Entry parse_entry(const std::string& name, const Json& fields) {
  const auto code = fields.find("dtype");
  if (code == fields.end() || !code->is_string()) fail("expected 'dtype' to be a string");
  const auto& code_text = code->get_ref<const std::string&>();
  const auto* known = std::ranges::find(kCodes, code_text, [](const auto& entry) { return entry.first; });
  if (known == std::end(kCodes)) fail("the element type {} is not supported", code_text);

  Extents extents = naturals(fields, "shape");
  if (extents.size() > kMaxRank) fail("it has more than {} axes", kMaxRank);
  const std::vector<int64_t> offsets = naturals(fields, "data_offsets");
  if (offsets.size() != 2) fail("expected two numbers in 'data_offsets', but got {}", offsets.size());
  const int64_t needed = byte_count(known->second, extents);
  if (offsets[1] - offsets[0] != needed) {
    fail("{} takes {} bytes, but its offsets span {}", describe(known->second, extents), needed,
         offsets[1] - offsets[0]);
  }
  return {name, known->second, std::move(extents), offsets[0], offsets[1]};
}

/// The header's entries in the order of their data, which they must cover exactly once.
std::vector<Entry> parse_entries(const Json& header, int64_t data_bytes) {
  std::vector<Entry> entries;
  for (const auto& item : header.items()) {
    try {
      if (item.key() != kMetadata) entries.push_back(parse_entry(item.key(), item.value()));
    } catch (const Error& error) {
      fail("tensor '{}': {}", item.key(), error.what());
    }
  }
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::tie(entry.begin, entry.end, entry.name); });
  int64_t covered = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != covered) {
      fail("the file is corrupt: tensor '{}' should start at {} but starts at {}, which leaves {}", entry.name, covered,
           entry.begin, entry.begin > covered ? "a hole" : "an overlap");
    }
    covered = entry.end;
  }
  if (covered != data_bytes) {
    fail("the file is {}: its tensors take {} bytes, but {} follow the header",
         covered > data_bytes ? "truncated" : "corrupt", covered, data_bytes);
  }
  return entries;
}

std::map<std::string, Tensor> by_name(const std::vector<NamedTensor>& tensors) {
  std::map<std::string, Tensor> named;
  for (const auto& [name, tensor] : tensors) named.emplace(name, tensor);
  return named;
}

/// `safetensors.torch.save_model` maps each name that it dropped to the one that it kept.
void add_tied(const Json& header, std::vector<NamedTensor>& tensors) {
  const auto metadata = header.find(kMetadata);
  if (metadata == header.end() || !metadata->is_object()) return;
  const auto stored = by_name(tensors);
  for (const auto& item : metadata->items()) {
    if (!item.value().is_string() || stored.contains(item.key())) continue;
    const auto kept = stored.find(item.value().get<std::string>());
    if (kept != stored.end()) tensors.push_back({item.key(), kept->second});
  }
}

std::map<std::string, Tensor> read_shard(const std::filesystem::path& folder, const std::filesystem::path& name) {
  if (name.is_absolute() || std::find(name.begin(), name.end(), "..") != name.end()) {
    fail("the shard {} lies outside the index's folder", name.string());
  }
  const Tensor content = content_of(MappedFile::open(folder / name));
  try {
    return by_name(read_safetensors(content));
  } catch (const Error& error) {
    fail("shard {}: {}", name.string(), error.what());
  }
}

}  // namespace

bool is_safetensors(std::string_view bytes) {
  // Text has no zero byte, and every plausible length ends in one.
  return bytes.size() > kLengthBytes && bytes[kLengthBytes - 1] == '\0' && bytes[kLengthBytes] == '{';
}

std::vector<NamedTensor> read_safetensors(const Tensor& content) {
  const std::string_view bytes = bytes_of(content);
  if (!is_safetensors(bytes)) fail("expected a safetensors file, but {}", describe_foreign(bytes));
  const uint64_t length = little_endian(bytes.substr(0, kLengthBytes));
  if (length > bytes.size() - kLengthBytes) fail("the file is truncated: it ends inside the safetensors header");
  const Json header = parse_object(bytes.substr(kLengthBytes, length), "the safetensors header");

  const int64_t start = kLengthBytes + length;
  std::vector<NamedTensor> tensors;
  for (const Entry& entry : parse_entries(header, content.bytes() - start)) {
    tensors.push_back({entry.name, stored_tensor(content, start + entry.begin, entry.dtype, entry.extents)});
  }
  add_tied(header, tensors);
  return tensors;
}

std::vector<NamedTensor> read_shards(std::string_view index, const std::string& folder) {
  const Json object = parse_object(index, "the index of shards");
  const auto weight_map = object.find("weight_map");
  if (weight_map == object.end() || !weight_map->is_object()) {
    fail("it is JSON, but lacks the 'weight_map' that an index of safetensors shards has");
  }
  std::map<std::string, std::map<std::string, Tensor>> shards;
  std::vector<NamedTensor> tensors;
  for (const auto& item : weight_map->items()) {
    if (!item.value().is_string()) fail("expected the name of a shard for tensor '{}'", item.key());
    const auto& name = item.value().get_ref<const std::string&>();
    if (!shards.contains(name)) shards[name] = read_shard(folder, name);
    const auto found = shards[name].find(item.key());
    if (found == shards[name].end()) fail("tensor '{}' is listed in shard {}, but is not there", item.key(), name);
    tensors.push_back({item.key(), found->second});
  }
  return tensors;
}

void write_safetensors(OutputFile& file, std::span<const NamedTensor> tensors) {
  // The format allows no padding between tensors, so the widest types go first.
  std::vector<NamedTensor> ordered(tensors.begin(), tensors.end());
  std::ranges::sort(ordered, {}, [](const NamedTensor& named) {
    return std::pair(-size_of(named.tensor.dtype()), std::string_view(named.name));
  });

  Json header = Json::object();
  int64_t offset = 0;
  for (const auto& [name, tensor] : ordered) {
    if (name == kMetadata || header.contains(name)) fail("cannot write {}: the name '{}' is taken", file.path(), name);
    const auto* code = std::ranges::find(kCodes, tensor.dtype(), [](const auto& entry) { return entry.second; });
    if (code == std::end(kCodes)) {
      fail("cannot write {}: '{}' is {}, which safetensors lacks; use an npz file", file.path(), name,
           name_of(tensor.dtype()));
    }
    header[name] = {
        {"dtype", code->first}, {"shape", tensor.extents()}, {"data_offsets", {offset, offset + tensor.bytes()}}};
    offset += tensor.bytes();
  }
  std::string text = header.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
  text.append(-text.size() % kLengthBytes, ' ');
  check_json_limits(text, fmt::format("cannot write {}: its header", file.path()));

  const uint64_t length = text.size();
  file.write({reinterpret_cast<const char*>(&length), kLengthBytes});
  file.write(text);
  for (const NamedTensor& named : ordered) file.write(bytes_of(named.tensor));
}

}  // namespace tenon

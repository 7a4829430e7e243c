#include "formats/pack.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "formats/elements.h"
#include "formats/foreign.h"
#include "formats/json_limits.h"
#include "ir/type.h"
#include "support/error.h"
#include "support/hash.h"

namespace tenon {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kMagic = "\x89TNPACK\n";
constexpr uint64_t kVersion = 1;
// The header is the magic, the version, the manifest's length and the manifest's hash.
constexpr size_t kVersionAt = 8;
constexpr size_t kLengthAt = 16;
constexpr size_t kHashAt = 24;
constexpr size_t kManifestAt = 56;

constexpr uint64_t kAlignment = 64;

uint64_t aligned(uint64_t offset) { return (offset + kAlignment - 1) / kAlignment * kAlignment; }

std::string number_bytes(uint64_t value) {
  std::string bytes;
  for (int shift = 0; shift < 64; shift += 8) bytes += static_cast<char>(value >> shift);
  return bytes;
}

void check_path(const std::string& path) {
  const std::string framed = "/" + path + "/";
  const auto has = [&](std::string_view part) { return framed.find(part) != std::string::npos; };
  if (has("//") || has("/./") || has("/../") || has({"\0", 1}))
    fail("the path '{}' must be a plain one that stays inside the pack", path.c_str());
}

/// The stretches of bytes after the manifest. Equal ones are stored once.
class BlobWriter {
 public:
  /// The blob's number.
  size_t add(const Tensor& tensor) {
    const auto [known, is_new] = numbers_.emplace(content_key(bytes_of(tensor)), blobs_.size());
    tensor.evict(0, tensor.bytes());
    if (is_new) {
      blobs_.push_back(tensor);
      list_.push_back({{"size", tensor.bytes()}, {"hash", known->first}});
    }
    return known->second;
  }
  const Json& list() const { return list_; }

  void write(OutputFile& file, uint64_t end) const {
    for (const Tensor& blob : blobs_) {
      file.write(std::string(aligned(end) - end, '\0'));
      file.write(bytes_of(blob));
      blob.evict(0, blob.bytes());
      end = aligned(end) + blob.bytes();
    }
  }

 private:
  std::map<std::string, size_t> numbers_;
  std::vector<Tensor> blobs_;
  Json list_ = Json::array();
};

std::string_view checked_manifest(std::string_view bytes) {
  if (!is_pack(bytes) && !(kMagic.starts_with(bytes) && !bytes.empty()))
    fail("expected a pack, but {}", describe_foreign(bytes));
  if (bytes.size() < kLengthAt) fail("the pack is truncated: it ends inside its header");
  const uint64_t version = little_endian(bytes.substr(kVersionAt, 8));
  if (version == 0) fail("the pack is damaged: its version is 0");
  if (version > kVersion)
    fail("the pack has version {}, but this Tenon reads versions up to {}; it needs a newer Tenon", version, kVersion);
  if (bytes.size() < kManifestAt) fail("the pack is truncated: it ends inside its header");
  const uint64_t length = little_endian(bytes.substr(kLengthAt, 8));
  if (length > bytes.size() - kManifestAt) fail("the pack is truncated: it ends inside its manifest");
  const std::string_view manifest = bytes.substr(kManifestAt, length);
  check_json_limits(manifest, "the pack is damaged: its manifest");
  if (content_key(manifest) != bytes.substr(kHashAt, kManifestAt - kHashAt))
    fail("the pack is damaged: its manifest does not match its hash");
  return manifest;
}

uint64_t count_in(const Json& value) {
  if (!value.is_number_unsigned()) fail("the pack's manifest has a wrong {} where a count belongs", value.type_name());
  return value.get<uint64_t>();
}

const Json::array_t& items_of(const Json& value) { return value.get_ref<const Json::array_t&>(); }
const Json::object_t& members_of(const Json& value) { return value.get_ref<const Json::object_t&>(); }

/// What a blob holds, for a message.
std::string use_of(size_t blob, const Json& manifest) {
  for (const auto& [path, number] : members_of(manifest.at("files"))) {
    if (number == blob) return "the file '" + path + "'";
  }
  const Json none = Json::array();
  for (const Json& weight : items_of(manifest.contains("weights") ? manifest.at("weights") : none)) {
    if (weight.at("blob") == blob) return "the weight '" + weight.at("name").get<std::string>() + "'";
  }
  return fmt::format("blob {}", blob);
}

std::vector<Tensor> checked_blobs(const Tensor& content, uint64_t end, const Json& manifest) {
  const std::string_view bytes = bytes_of(content);
  std::vector<Tensor> blobs;
  for (const Json& entry : items_of(manifest.at("blobs"))) {
    const uint64_t start = aligned(end);
    const uint64_t size = count_in(entry.at("size"));
    if (start > bytes.size() || size > bytes.size() - start)
      fail("the pack is truncated: it ends before {} does", use_of(blobs.size(), manifest));
    const Tensor blob = content.part(static_cast<int64_t>(start), DType::u8, {static_cast<int64_t>(size)});
    if (bytes.substr(end, start - end).find_first_not_of('\0') != std::string_view::npos)
      fail("the pack is damaged: the padding before {} is not zeros", use_of(blobs.size(), manifest));
    if (content_key(bytes_of(blob)) != entry.at("hash").get<std::string>())
      fail("the pack is damaged: {} does not match its hash", use_of(blobs.size(), manifest));
    blob.evict(0, blob.bytes());
    blobs.push_back(blob);
    end = start + size;
  }
  if (end != bytes.size()) fail("the pack is damaged: it goes on for {} bytes after its end", bytes.size() - end);
  return blobs;
}

const Tensor& blob_at(const Json& number, const std::vector<Tensor>& blobs) {
  if (count_in(number) >= blobs.size())
    fail("the pack's manifest refers to blob {}, which it does not list", count_in(number));
  return blobs[count_in(number)];
}

NamedTensor read_weight(const Json& entry, const std::vector<Tensor>& blobs) {
  const auto name = entry.at("name").get<std::string>();
  const auto type = entry.at("type").get<std::string>();
  const std::optional<DType> dtype = dtype_named(type);
  if (!dtype) fail("the weight '{}' has the unknown type '{}'", name, type);
  Extents extents;
  for (const Json& size : items_of(entry.at("shape"))) extents.push_back(static_cast<int64_t>(count_in(size)));
  const Tensor& blob = blob_at(entry.at("blob"), blobs);
  if (extents.size() > kMaxRank) fail("the weight '{}' has more than {} axes", name, kMaxRank);
  if (byte_count(*dtype, extents) != blob.bytes())
    fail("the weight '{}' is {}, but has {} bytes", name, describe(*dtype, extents), blob.bytes());
  return {name, stored_tensor(blob, 0, *dtype, extents)};
}

Pack pack_of(const Json& manifest, const std::vector<Tensor>& blobs) {
  Pack pack;
  const auto kind = manifest.at("kind").get<std::string>();
  if (kind != "program" && kind != "onnx") fail("the pack holds a model of the unknown kind '{}'", kind);
  pack.kind = kind == "onnx" ? Pack::Kind::onnx : Pack::Kind::program;
  for (const auto& [path, number] : members_of(manifest.at("files"))) {
    check_path(path);
    pack.files[path] = blob_at(number, blobs);
  }
  pack.entry = manifest.at("entry").get<std::string>();
  if (!pack.files.contains(pack.entry) || pack.entry.find('/') != std::string::npos)
    fail("the pack's entry '{}' must be one of its files, outside any folder", pack.entry);
  if (pack.kind == Pack::Kind::onnx) return pack;

  pack.graph = manifest.at("graph").get<std::string>();
  for (const auto& [name, value] : members_of(manifest.at("constants")))
    pack.constants[name] = value.get<std::string>();
  pack.seed = count_in(manifest.at("seed"));
  if (!manifest.contains("weights")) return pack;
  pack.weights.emplace();
  std::set<std::string> names;
  for (const Json& entry : items_of(manifest.at("weights"))) {
    const std::string& name = pack.weights->emplace_back(read_weight(entry, blobs)).name;
    if (!names.insert(name).second) fail("the pack has two weights named '{}'", name);
  }
  return pack;
}

Json manifest_of(const Pack& pack, BlobWriter& blobs) {
  Json manifest = {{"kind", pack.kind == Pack::Kind::onnx ? "onnx" : "program"}, {"entry", pack.entry}};
  for (const auto& [path, bytes] : pack.files) {
    check_path(path);
    manifest["files"][path] = blobs.add(bytes);
  }
  if (pack.kind == Pack::Kind::program)
    manifest.update({{"graph", pack.graph}, {"constants", pack.constants}, {"seed", pack.seed}});
  if (pack.weights) {
    std::vector<NamedTensor> weights = *pack.weights;
    std::ranges::sort(weights, {}, &NamedTensor::name);
    Json& list = manifest["weights"] = Json::array();
    for (const auto& [name, tensor] : weights)
      list.push_back({{"name", name},
                      {"type", name_of(tensor.dtype())},
                      {"shape", tensor.extents()},
                      {"blob", blobs.add(tensor)}});
  }
  manifest["blobs"] = blobs.list();
  return manifest;
}

}  // namespace

bool is_pack(std::string_view bytes) { return bytes.starts_with(kMagic); }

Pack read_pack(const Tensor& content) {
  const std::string_view text = checked_manifest(bytes_of(content));
  try {
    const Json manifest = Json::parse(text);
    return pack_of(manifest, checked_blobs(content, kManifestAt + text.size(), manifest));
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    fail("the pack's manifest is malformed: {:.200}", cause.substr(cause.find(' ') + 1));
  }
}

void write_pack(OutputFile& file, const Pack& pack) {
  BlobWriter blobs;
  std::string manifest;
  try {
    manifest = manifest_of(pack, blobs).dump();
  } catch (const Json::type_error&) {
    fail("cannot write {}: the names in a pack must be UTF-8", file.path());
  }
  check_json_limits(manifest, fmt::format("cannot write {}: its manifest", file.path()));
  file.write(std::string(kMagic) + number_bytes(kVersion) + number_bytes(manifest.size()) + content_key(manifest) +
             manifest);
  blobs.write(file, kManifestAt + manifest.size());
}

}  // namespace tenon

#include "onnx/tensors.h"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "formats/elements.h"
#include "formats/foreign.h"
#include "ir/complex.h"
#include "ir/strings.h"
#include "ops/small_types.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

namespace fs = std::filesystem;

/// ONNX's element types in the order of their numbers, under Tenon's names where it has them.
constexpr std::string_view kTypeNames[] = {
    "undefined",    "f32",      "u8",           "i8",    "u16",  "i16",       "i32",        "i64",   "string",
    "bool",         "f16",      "f64",          "u32",   "u64",  "complex64", "complex128", "bf16",  "fp8",
    "fp8_e4m3fnuz", "fp8_e5m2", "fp8_e5m2fnuz", "uint4", "int4", "fp4",       "fp8_e8m0",   "uint2", "int2"};

std::optional<uint64_t> external_number(const TensorProto& proto, std::string_view key) {
  const auto found = proto.external.find(key);
  if (found == proto.external.end()) return std::nullopt;
  const std::string_view text = found->second;
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail("the {} of its external data must be a count of bytes, but is '{}'", key, text);
  }
  return value;
}

/// A tensor of 4 or 2 bits with more elements than this stays packed.
constexpr int64_t kMostUnpacked = 1024;

/// A tensor's bytes as the file holds them.
struct Stored {
  DType dtype;
  Extents extents;
};

Stored stored_form(const TensorProto& proto) {
  const DType dtype = dtype_of(proto.data_type);
  if (bits_of(dtype) >= 8) return {dtype, proto.dims};
  const int64_t count = byte_count(dtype, proto.dims);
  const int per_byte = 8 / bits_of(dtype);
  return {DType::u8, {count / per_byte + (count % per_byte != 0 ? 1 : 0)}};
}

std::string describe(const TensorProto& proto) { return tenon::describe(dtype_of(proto.data_type), proto.dims); }

void check_length(const TensorProto& proto, uint64_t length) {
  const auto [dtype, extents] = stored_form(proto);
  const int64_t needed = byte_count(dtype, extents);
  if (length != needed) fail("{} needs {} bytes, but its data has {}", describe(proto), needed, length);
}

Tensor from_list(const TensorProto& proto) {
  const auto [dtype, extents] = stored_form(proto);
  const int64_t count = byte_count(dtype, extents) / size_of(part_type(dtype));
  if (proto.listed.size() != count) {
    fail("{} needs {} elements, but its data has {}", describe(proto), count, proto.listed.size());
  }
  Tensor tensor = Tensor::allocate(dtype, extents);
  Tensor parts = as_pairs(tensor);
  for (int64_t offset = 0; offset < count; ++offset) parts.set(offset, {parts.dtype(), proto.listed[offset]});
  return tensor;
}

/// The elements of 4 or 2 bits in `bytes`, each in a byte of its own.
Tensor unpacked(const Tensor& bytes, DType dtype, const Extents& extents) {
  Tensor tensor = Tensor::allocate(dtype, extents);
  const int bits = bits_of(dtype);
  for (int64_t position = 0, count = tensor.count(); position < count; ++position) {
    tensor.mutable_data()[position] =
        bytes.data()[position * bits / 8] >> (position * bits % 8) & std::byte((1 << bits) - 1);
  }
  return tensor;
}

/// Writers store true as any byte but 0, and kernels rely on its being 1.
Tensor with_plain_bools(Tensor tensor) {
  if (tensor.dtype() != DType::boolean) return tensor;
  const std::span<const std::byte> bytes(tensor.data(), tensor.bytes());
  std::byte seen{0};
  for (const std::byte byte : bytes) seen |= byte;
  if (seen <= std::byte{1}) return tensor;
  Tensor plain = Tensor::allocate(DType::boolean, tensor.extents());
  std::ranges::transform(bytes, plain.mutable_data(), [](std::byte byte) { return std::min(byte, std::byte{1}); });
  return plain;
}

bool lies_in(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

DType dtype_of(int64_t data_type) {
  if (data_type < 0 || data_type >= std::ssize(kTypeNames)) fail("ONNX has no element type {}", data_type);
  const std::optional<DType> dtype = dtype_named(kTypeNames[data_type]);
  if (!dtype) fail("the element type {} is not supported", kTypeNames[data_type]);
  return *dtype;
}

Tensor Storage::read(const TensorProto& proto) {
  if (proto.data_type == kStringType) return pack_strings(proto.strings, proto.dims);
  const DType dtype = dtype_of(proto.data_type);
  const Tensor stored = read_stored(proto);
  return stored.dtype() == dtype ? with_plain_bools(stored) : unpacked(stored, dtype, proto.dims);
}

bool Storage::is_intact() const {
  const auto is_unchanged = [](const auto& entry) { return entry.second->is_unchanged(); };
  return (!bundle_ || bundle_->model.is_intact()) && (!file_ || file_->is_unchanged()) &&
         std::ranges::all_of(external_, is_unchanged);
}

Value Storage::constant(Graph& graph, const TensorProto& proto) {
  const DType dtype = dtype_of(proto.data_type);
  if (bits_of(dtype) >= 8 || byte_count(dtype, proto.dims) <= kMostUnpacked) return tenon::constant(graph, read(proto));
  return unpack(tenon::constant(graph, read_stored(proto)), {dtype, shape_of(proto.dims)});
}

Tensor Storage::read_stored(const TensorProto& proto) {
  const auto [dtype, extents] = stored_form(proto);
  if (proto.is_external) return read_external(proto);
  if (!proto.raw) return from_list(proto);
  check_length(proto, proto.raw->size());
  if (bundle_ && !proto.raw->empty())
    return bundle_->model.part(proto.raw->data() - bytes_of(bundle_->model).data(), dtype, extents);
  return file_ ? Tensor::in_file(dtype, extents, proto.raw->data(), file_)
               : Tensor::borrow(dtype, extents, proto.raw->data(), owner_);
}

Tensor Storage::read_external(const TensorProto& proto) {
  const auto [dtype, extents] = stored_form(proto);
  const auto location = proto.external.find("location");
  if (location == proto.external.end()) fail("its data is external, but has no location");
  const Tensor file = external_bytes(location->second);
  const uint64_t offset = external_number(proto, "offset").value_or(0);
  // Some writers put a length of 0 for one that they leave to the tensor's size.
  uint64_t length = external_number(proto, "length").value_or(0);
  if (length == 0) length = byte_count(dtype, extents);
  check_length(proto, length);
  const std::string_view bytes = bytes_of(file);
  if (offset > bytes.size() || length > bytes.size() - offset) {
    fail("it needs {} bytes from offset {} of '{}', which has only {} and may be truncated", length, offset,
         location->second, bytes.size());
  }
  return file.part(static_cast<int64_t>(offset), dtype, extents);
}

Tensor Storage::external_bytes(std::string_view location) {
  if (!bundle_) return content_of(open_external(location));
  const auto found = bundle_->files.find(fs::path(location).lexically_normal());
  if (found == bundle_->files.end()) fail("its external data '{}' is not among the files that came with it", location);
  return found->second;
}

const std::shared_ptr<const MappedFile>& Storage::open_external(std::string_view location) {
  if (const auto found = external_.find(location); found != external_.end()) return found->second;
  if (!file_) fail("its data is in the file '{}', so the model must be given as a path and not as bytes", location);
  const fs::path relative(location);
  if (relative.is_absolute() || std::ranges::count(relative, "..") > 0 || location.find('\0') != std::string::npos) {
    fail("its external data '{}' must be a path inside the model's folder, without '..'", location);
  }
  const fs::path folder = fs::path(path_).parent_path();
  std::error_code missing;
  const fs::path target = fs::canonical(folder / relative, missing);
  if (missing) fail("cannot open its external data {}: {}", (folder / relative).string(), missing.message());
  // In the Hugging Face cache, the model and its data are both links into one other folder.
  if (!lies_in(target, fs::canonical(folder / ".", missing)) &&
      !lies_in(target, fs::canonical(path_, missing).parent_path())) {
    fail("its external data '{}' is a link that leads out of the model's folder", location);
  }
  std::shared_ptr<const MappedFile> file = MappedFile::open(target);
  if (const auto cause = failed_download(file->bytes())) fail("its external data '{}' is {}", location, *cause);
  return external_[location] = std::move(file);
}

}  // namespace tenon::onnx

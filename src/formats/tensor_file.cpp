#include "formats/tensor_file.h"

#include <strings.h>

#include <filesystem>

#include "formats/elements.h"
#include "formats/foreign.h"
#include "formats/npy.h"
#include "formats/npz.h"
#include "formats/safetensors.h"
#include "support/error.h"

namespace tenon {
namespace {

TensorFile read_content(const std::string& path, const std::shared_ptr<const MappedFile>& file) {
  const Tensor content = content_of(file);
  const std::string_view bytes = file->bytes();
  if (is_npy(bytes)) return {TensorFormat::npy, {{"", read_npy(content)}}};
  // Safetensors starts with a length, which may look like any other signature.
  if (is_safetensors(bytes)) return {TensorFormat::safetensors, read_safetensors(content)};
  if (is_npz(bytes)) return {TensorFormat::npz, read_npz(bytes)};
  if (is_json_object(bytes)) {
    return {TensorFormat::safetensors, read_shards(bytes, std::filesystem::path(path).parent_path())};
  }
  fail("expected an npy, npz or safetensors file, but {}", describe_foreign(bytes));
}

}  // namespace

TensorFile read_tensor_file(const std::string& path) {
  const auto file = MappedFile::open(path);
  try {
    return read_content(path, file);
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

std::optional<TensorFormat> format_of_extension(const std::string& path) {
  const std::string extension = std::filesystem::path(path).extension();
  if (strcasecmp(extension.c_str(), ".npy") == 0) return TensorFormat::npy;
  if (strcasecmp(extension.c_str(), ".npz") == 0) return TensorFormat::npz;
  if (strcasecmp(extension.c_str(), ".safetensors") == 0) return TensorFormat::safetensors;
  return std::nullopt;
}

void write_tensors(OutputFile& file, TensorFormat format, std::span<const NamedTensor> tensors) {
  if (format == TensorFormat::npz) return write_npz(file, tensors);
  if (format == TensorFormat::safetensors) return write_safetensors(file, tensors);
  expect(tensors.size() == 1, "an npy file holds one tensor");
  const NpyParts parts = npy_parts(tensors[0].tensor);
  file.write(parts.header);
  file.write(bytes_of(parts.data));
}

}  // namespace tenon

// Files of tensors, whatever their format.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/tensor.h"
#include "support/output_file.h"

namespace tenon {

/// An npy file holds one tensor without a name; the others are bundles of named tensors.
enum class TensorFormat : uint8_t { npy, npz, safetensors };

/// What a file of tensors holds.
struct TensorFile {
  TensorFormat format = TensorFormat::npy;
  std::vector<NamedTensor> tensors;
};

/// Reads an npy, npz or safetensors file, or the index of a sharded one. The content tells which, not the name.
/// The tensors may lie in the mapped file. Anything wrong is an `Error` that names the file and the cause.
TensorFile read_tensor_file(const std::string& path);

/// The format that the extension of `path` stands for, in any letter case.
std::optional<TensorFormat> format_of_extension(const std::string& path);

/// Writes `tensors` to `file`, which the caller commits. An npy file takes exactly one.
void write_tensors(OutputFile& file, TensorFormat format, std::span<const NamedTensor> tensors);

}  // namespace tenon

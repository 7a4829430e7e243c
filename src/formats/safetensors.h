// The safetensors format: the length of a JSON header, the header, then each tensor's bytes.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor.h"
#include "support/output_file.h"

namespace tenon {

/// Whether `bytes` start as a safetensors file does.
bool is_safetensors(std::string_view bytes);

/// The tensors in the bytes of `content`, in place and in the file's order. A tied tensor, which is stored once and
/// whose other names the metadata gives, follows under each of those.
std::vector<NamedTensor> read_safetensors(const Tensor& content);

/// The tensors that the `weight_map` of the JSON text `index` lists, from shards in `folder`.
std::vector<NamedTensor> read_shards(std::string_view index, const std::string& folder);

/// Writes a file in which each tensor is aligned for its type.
void write_safetensors(OutputFile& file, std::span<const NamedTensor> tensors);

}  // namespace tenon

// The GGUF format: typed metadata, a list of tensors, then their bytes, most often in blocks of small codes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor.h"

namespace tenon {

/// A way to store neighbouring elements of a row, under GGUF's number for it.
enum class BlockType : uint8_t {
  q4_0 = 2,
  q4_1 = 3,
  q5_0 = 6,
  q5_1 = 7,
  q8_0 = 8,
  q2_k = 10,
  q3_k = 11,
  q4_k = 12,
  q5_k = 13,
  q6_k = 14,
  tq2_0 = 35,
};

/// A tensor as a file holds it.
struct StoredTensor {
  std::string name;
  Extents extents;  ///< Outermost first.
  Tensor data;      ///< The elements, or for blocks u8[rows, blocks in a row, bytes in a block].
  std::optional<BlockType> blocks;
};

struct GgufFile {
  std::string metadata;  ///< A JSON object.
  std::vector<StoredTensor> tensors;
};

/// Whether the metadata's lists, of which a vocabulary's are long, are wanted whole or just as `null`.
enum class GgufLists : uint8_t { skip, keep };

/// Whether the file at `path` starts as a GGUF file does.
bool is_gguf_file(const std::string& path);

/// Reads a file of version 2 or 3, whose tensors stay in the mapped file. Anything wrong is an `Error` that names the
/// file and the cause.
GgufFile read_gguf(const std::string& path, GgufLists lists = GgufLists::skip);

}  // namespace tenon

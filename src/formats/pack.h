// The pack format: a model and all that it reads as one file, with a manifest of hashes. docs/pack.md defines it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor.h"
#include "support/output_file.h"

namespace tenon {

/// What a pack holds.
struct Pack {
  enum class Kind : uint8_t { program, onnx };

  Kind kind = Kind::program;
  std::string entry;                    ///< The one of `files` that is the model.
  std::map<std::string, Tensor> files;  ///< Their bytes, by relative paths without "." or "..".

  // Of a program.
  std::string graph;
  std::map<std::string, std::string> constants;
  uint64_t seed = 0;
  std::optional<std::vector<NamedTensor>> weights;
};

/// Whether `bytes` start as a pack does.
bool is_pack(std::string_view bytes);

/// The pack in the bytes of `content`, in place, after checking every byte. Anything wrong is an `Error`.
Pack read_pack(const Tensor& content);

/// Writes the same bytes for the same pack. The caller commits the file.
void write_pack(OutputFile& file, const Pack& pack);

}  // namespace tenon

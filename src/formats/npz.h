// NumPy's format for several arrays: a ZIP archive of npy files.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/tensor.h"
#include "support/output_file.h"

namespace tenon {

/// Whether `bytes` start as a ZIP archive does.
bool is_npz(std::string_view bytes);

/// The arrays in the archive, in its order and in memory of their own, with their checksums verified.
std::vector<NamedTensor> read_npz(std::string_view bytes);

/// Writes an uncompressed archive, whose bytes depend on the tensors alone.
void write_npz(OutputFile& file, std::span<const NamedTensor> tensors);

}  // namespace tenon

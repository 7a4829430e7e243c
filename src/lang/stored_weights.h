// From a tensor in a file to a parameter's value, with a formula for each of GGUF's block types.
#pragma once

#include "formats/gguf.h"
#include "ops/value.h"

namespace tenon::lang {

/// The tensor as `dtype`, to which it must convert. Blocks, and matrices of 16-bit floats, stay as the file has them.
Value stored_value(Graph& graph, const StoredTensor& stored, DType dtype);

}  // namespace tenon::lang

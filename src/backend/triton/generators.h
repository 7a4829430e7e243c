// The three kinds of kernel. Each writes its statements, and gives the number of programs that it needs.
#pragma once

#include "backend/triton/lowering.h"

namespace tenon::triton {

/// The most features of a key or a value that attention's tiles can hold.
constexpr int64_t kMostFeatures = 128;

/// A program takes some rows: it passes over them for each reduction along them, and then stores them.
Size write_loops(Lowering& lowering);
/// A program takes a tile of the product, and then its epilogue. Operands are read through their views, which makes a
/// convolution an implicit GEMM.
Size write_contraction(Lowering& lowering, NodeId anchor);
/// A program takes some queries of one head through the keys in blocks, with a running softmax.
Size write_attention(Lowering& lowering, NodeId anchor);

}  // namespace tenon::triton

// The passes that choose how the constant matrices of products are held.
#pragma once

#include "ops/schemes.h"

namespace tenon {

/// Quantises the large constant matrices of products, and tables that are one of those, unless they have as few bits.
Graph quantize_weights(Graph graph, const Scheme& scheme);

/// Keeps such matrices, and tables, in the narrow types that they are computed from. No product is rounded for it.
Graph keep_weights_narrow(const Graph& graph);
/// The same for those of at most 8 bits, which operands of bf16 would make larger.
Graph keep_small_weights_narrow(const Graph& graph);

/// Puts the f32 matrices that follow an RMS norm in strips too, where the norm and a gate share their kernel.
Graph strip_normed_products(const Graph& graph);

/// Whether the node is a gather of whole rows from a matrix.
bool takes_rows(const Graph& graph, const Node& node);

}  // namespace tenon

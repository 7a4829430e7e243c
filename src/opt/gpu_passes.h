// The passes that only GPUs use.
#pragma once

#include "ir/graph.h"

namespace tenon {

/// Replaces each quantised product by its definition, whose weights a GPU's tiles unpack as they read them.
Graph expand_quantized_products(const Graph& graph);

/// Cuts each long reduction that has few results into parts, which workgroups of their own then reduce.
Graph split_reductions(const Graph& graph);

/// Multiplies halves as they are where both operands of a product were only widened from them.
Graph use_half_products(const Graph& graph);

/// Rounds the queries, keys and values of attention to bf16.
Graph use_bf16_attention(const Graph& graph);

/// `pack_operands` for constants alone. A GPU reads any other operand where it lies.
Graph pack_weights(const Graph& graph);

/// Applies to a whole merged product what is done alike to each of its parts, such as adding a bias and rounding.
Graph merge_epilogues(const Graph& graph);

}  // namespace tenon

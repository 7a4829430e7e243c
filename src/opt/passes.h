// The passes over a graph. Each keeps what the graph computes, and drops the nodes that no output needs.
#pragma once

#include "ir/graph.h"

namespace tenon {

/// Brings equal computations to one form: views merged, broadcasts and transposes moved after maps, and operations
/// that change nothing removed. Only small whole powers, which become products, may round differently.
Graph canonicalize(const Graph& graph);

/// Computes now what depends only on constants, unless the result would be larger than they are.
Graph fold_constants(const Graph& graph);

/// Merges nodes that do the same to the same operands.
Graph eliminate_common_subexpressions(const Graph& graph);

/// Moves into each block those of its operands that are made of constants and sizes.
Graph sink_constants(const Graph& graph);

/// Turns each constant quantised matrix into parts in strips, which products and lookups read as they are. It is no
/// optional pass, since such a product rounds its other operand.
Graph lower_quantized(Graph graph);

/// Only drops unneeded nodes.
Graph eliminate_dead_code(const Graph& graph);

/// Takes the sums of products and convolutions of bytes, less zero points and times scales, in integers, and keeps
/// bytes that are only moved or pooled between two such layers as they are.
Graph use_integer_products(const Graph& graph);

/// Rounds the operands of f32 products to bf16. It expects convolutions to have been decomposed.
Graph use_bf16_products(const Graph& graph);

/// Recognises attention, softmax, the norms and GELU where they come in pieces. It expects canonical form.
Graph raise_patterns(const Graph& graph);

/// Folds constant scales and shifts for each channel, such as batch norm's, into the weights and one bias of the
/// convolution or product before them, and zero padding into the convolution after it. It expects canonical form.
Graph fold_scales(const Graph& graph);

/// Replaces each composite that no generator takes whole by its definition.
Graph decompose(const Graph& graph);

/// Computes 3 x 3 convolutions in Winograd's form, where that pays.
Graph use_winograd(const Graph& graph);

/// Keeps values in the order in which they were computed, such as channels last, for as long as their readers allow.
Graph choose_layouts(const Graph& graph);

/// Lays out the right operand of each product of f32, bf16 or bytes in panels: at load for a constant, else in a
/// kernel.
Graph pack_operands(const Graph& graph);

/// Joins the products of one input that feed one attention, such as its queries, keys and values, into one; and
/// likewise the paddings of one image for several windows.
Graph merge_siblings(const Graph& graph);

}  // namespace tenon

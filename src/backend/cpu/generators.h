// The generators of CPU kernels.
#pragma once

#include "ir/target.h"
#include "kernel/kernel.h"
#include "plan/unit.h"

namespace tenon::cpu {

/// The kernel for a unit, from the generator that it names.
kernel::Kernel generate(const Unit& unit, const Target& target);

/// Any mix of maps, views, gathers and reductions, in as many passes over each row as its reductions need.
kernel::Kernel generate_loops(const Unit& unit, const Target& target);
/// The same without passes, in squares that are computed along the axis `down` and stored along `across`, after which
/// all sizes are 1.
kernel::Kernel generate_transposing(const Unit& unit, const Target& target, int down, int across);
/// A scan or a scatter, one element after another.
kernel::Kernel generate_serial(const Unit& unit, const Target& target);
/// The positions of each row's first elements in order, by a merge sort behind a filter.
kernel::Kernel generate_sort(const Unit& unit, const Target& target);
/// A product with a packed operand, in register tiles, and its epilogue.
kernel::Kernel generate_contraction(const Unit& unit, const Target& target);
/// The same with a quantised matrix, or two whose products the epilogue joins.
kernel::Kernel generate_quantized(const Unit& unit, const Target& target);
/// The same where the matrices are exact, and the products are taken in f32.
kernel::Kernel generate_exact(const Unit& unit, const Target& target);
/// Attention in blocks of keys with a running softmax, and its epilogue.
kernel::Kernel generate_attention(const Unit& unit, const Target& target);

/// Winograd's transform of an input, or of the products with its epilogue.
kernel::Kernel generate_winograd(const Unit& unit, const Target& target);

}  // namespace tenon::cpu

// The generators of GPU kernels, which serve every dialect.
#pragma once

#include "backend/gpu/workgroup.h"

namespace tenon::gpu {

/// Maps, views, gathers and reductions across rows. A thread computes a vector or two, or a square of a transpose.
Kernel generate_elements(const Unit& unit, const Device& device);
/// The same with reductions along rows, each of which some threads of one workgroup share.
Kernel generate_rows(const Unit& unit, const Device& device);
/// A scan, in segments that start from the totals of those before.
Kernel generate_scan(const Unit& unit, const Device& device);
/// A scatter, in which each thread owns some of the result and makes the updates to it in order.
Kernel generate_scatter(const Unit& unit, const Device& device);
/// The positions of each row's first elements in order, by a merge sort in scratch memory.
Kernel generate_sort(const Unit& unit, const Device& device);
/// A product, whose right operand may be packed, and its epilogue.
Kernel generate_contraction(const Unit& unit, const Device& device);
/// Attention in blocks of keys with a running softmax, and its epilogue.
Kernel generate_attention(const Unit& unit, const Device& device);

/// The threads of a workgroup where nothing speaks for another number.
int usual_threads(const Device& device);
/// The lanes that make 16 bytes of the widest of the unit's large buffers.
int memory_lanes(const Unit& unit);
/// Whether `threads` in all leave much of the device idle.
bool is_few(const Size& threads, const Device& device);

}  // namespace tenon::gpu

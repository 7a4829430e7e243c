// Ordering a kernel's instructions so that its loads are in flight together.
#pragma once

#include "kernel/kernel.h"

namespace tenon::gpu {

/// Takes the arithmetic and the loads whose values nothing uses out of their blocks.
void drop_unused(kernel::Kernel& kernel);

/// Moves loads of the unit's inputs to the start of their blocks, as far as registers allow, and those of weights ahead
/// of the wait for the launch before. A GPU's compiler takes none across a store or a barrier.
void start_loads_early(kernel::Kernel& kernel, const Unit& unit);

/// The instruction that an address is an offset from.
const kernel::Instruction& base_of(const kernel::Kernel& kernel, kernel::Reg address);

}  // namespace tenon::gpu

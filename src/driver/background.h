// Work that nobody waits for.
#pragma once

#include <functional>

namespace tenon {

/// Calls `step` on a thread of low priority until it returns false or throws, and tells whether that thread started.
/// One step runs at a time in the process. `fork` and `exit` wait for it, so a step should be short; the work does not
/// go on in the child, nor after `exit` has begun.
bool in_background(std::function<bool()> step);

}  // namespace tenon

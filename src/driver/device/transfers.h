// Showing the host the buffers of a step that lie on a GPU.
#pragma once

#include <functional>

#include "driver/device/gpu.h"
#include "plan/unit.h"

namespace tenon {

/// What the host does with a step's results.
enum class Results : uint8_t { read, written };

/// Calls `action` with copies of the unit's buffers, and then sends the results to the device if it has written them.
void with_host_buffers(const Gpu& gpu, const Unit& unit, void* const* buffers, const int64_t* sizes, Results results,
                       const std::function<void(void* const* copies)>& action);

}  // namespace tenon

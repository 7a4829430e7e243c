// Passing tensors in a CUDA device's memory between Python and Tenon, by DLPack. Everything here needs the GIL.
#pragma once

#include "core/arrays.h"
#include "driver/device/gpu.h"

namespace tenon::python {

/// Whether the value is a DLPack tensor on a CUDA device.
bool is_on_cuda(nb::handle value);

/// Such a value as a dense tensor in the GPU's memory. Work that is queued on its producer's stream comes before any
/// run. Anything else is an `Error` that names `input`.
HeldTensor from_cuda(nb::handle value, std::string_view input);

/// A `DeviceArray` that takes over `tensor`, whose data is the GPU's and is complete.
nb::object to_device_array(const Gpu& gpu, Tensor tensor);

void bind_device_array(nb::module_& module);

}  // namespace tenon::python

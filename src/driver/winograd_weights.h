// Transforming filters for Winograd's convolution at load, straight into panels.
#pragma once

#include "ir/tensor.h"

namespace tenon {

/// Writes one panel of filters, for each point, of `pack(winograd_filter(weights))`, which has `panels` for each.
void pack_winograd_panel(const Tensor& weights, int64_t side, int64_t panel, int64_t panels, char* destination);

}  // namespace tenon

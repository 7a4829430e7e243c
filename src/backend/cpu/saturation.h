// x86's quickest product of bytes without VNNI adds two products in 16 bits, and saturates. That cannot happen where
// each pair of unsigned bytes adds up to at most 255, or each pair of signed ones to between -128 and 127. Real
// activations after a ReLU, and real weights, nearly always do, so a kernel looks, and takes a slower way if not.
#pragma once

#include <functional>

#include "kernel/builder.h"

namespace tenon::cpu {

/// An i64 that is 1 if a pair of the bytes of `element` in some runs of words is too large, else 0.
kernel::Reg has_large_pair(kernel::Builder& k, DType element, const Size& runs, const Size& run_length,
                           const std::function<kernel::Reg(const Size& run)>& run_address, int lanes);

}  // namespace tenon::cpu

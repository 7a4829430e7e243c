// What this machine can do at best, as the yardstick for a kernel's speed.
#pragma once

#include "driver/options.h"
#include "ir/dtype.h"

namespace tenon {

/// Rates on all the threads together.
struct MachineLimits {
  double flops_per_second = 0;  ///< f32 fused multiply-adds in registers, counted as two operations each.
  double bytes_per_second = 0;  ///< Reading a buffer far larger than the caches.
};

constexpr int64_t kBeyondCaches = 512 << 20;

/// Measures the limits with the target and threads of `options`, which takes about a second and about `bytes` of
/// memory.
MachineLimits measure_limits(const CompileOptions& options, int64_t bytes = kBeyondCaches);
/// The operations a second of products in registers whose `factors` are f32, bf16, or u8 for bytes.
double measure_products(const CompileOptions& options, DType factors);
/// The bytes a second at which a buffer of about `bytes` is read.
double measure_reading(const CompileOptions& options, int64_t bytes);

}  // namespace tenon

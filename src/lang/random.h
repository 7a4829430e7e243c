// Seeded random tensors. Each element is a function of the key and its position, computed with exactly rounded
// operations alone, so it has the same bits on every machine.
#pragma once

#include "ir/tensor.h"

namespace tenon::lang {

/// `offset` plus `scale` times a number that is uniform in [0, 1) or standard normal.
struct Distribution {
  enum class Kind : uint8_t { uniform, normal };

  Kind kind = Kind::uniform;
  double offset = 0;
  double scale = 1;
};

/// A tensor of floats from `distribution`.
Tensor random_tensor(DType dtype, Extents extents, const Distribution& distribution, uint64_t key);

}  // namespace tenon::lang

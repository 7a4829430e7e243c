// Ensembles of decision trees. Every row goes down every tree at once, one level in each turn of a loop.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "ops/value.h"

namespace tenon {

/// Trees whose nodes are numbered together. A leaf is a node that leads only to itself.
struct Forest {
  struct Decision {
    int64_t feature = 0;
    double threshold = 0;
    /// The nodes for a feature that is below the threshold, equal to it, above it, and NaN.
    std::array<int64_t, 4> next{};
  };
  /// What reaching a leaf gives to one target.
  struct Vote {
    int64_t leaf = 0;
    int64_t target = 0;
    double weight = 0;
  };

  std::vector<Decision> nodes;
  std::vector<int64_t> roots;
  std::vector<Vote> votes;
  int64_t targets = 1;
};

/// The votes for each row of x[rows, features], combined by add, max or min into f64[rows, targets]. A target that
/// gets no vote is 0. Throws an `Error` if the forest has a cycle, or names a node or a target that it lacks.
Value forest_scores(Value x, const Forest& forest, Function function);

}  // namespace tenon

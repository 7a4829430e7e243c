// Choosing the next token from logits.
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "driver/model.h"

namespace tenon {

/// How to choose. The three apply in this order.
struct Sampling {
  double temperature = 0;  ///< Divides the logits. 0 takes the first greatest.
  int64_t top_k = 0;       ///< Keeps only so many of the likeliest tokens. 0 keeps all.
  double top_p = 1;        ///< Keeps the fewest likeliest tokens that have this share of what is left.
  uint64_t seed = 0;
};

/// Equal logits and settings give the same tokens on every machine.
class Sampler {
 public:
  Sampler();

  /// Begins a new series of choices. Throws an `Error` for a setting that is out of range.
  void start(const Sampling& sampling);
  /// A position in the f32 vector `logits`. Throws an `Error` if one is NaN, or the greatest is not finite.
  int64_t choose(const Tensor& logits);

 private:
  struct Candidate {
    float chance;
    int32_t token;
  };

  void keep_likeliest(std::span<const float> chances);
  void keep_nucleus(double total);

  Model greatest_;
  std::optional<Model> softmax_;
  Sampling sampling_;
  std::mt19937_64 random_;
  std::vector<Candidate> candidates_;
};

}  // namespace tenon

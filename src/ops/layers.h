// Parts of layers that every front end needs, around the composites of ops/neural.h.
#pragma once

#include <optional>

#include "ops/value.h"

namespace tenon {

/// A vector with an element for each channel of x[n, c, space...], shaped to broadcast against `x`.
Value per_channel(Value vector, Value x);

/// What batch normalisation knows of each channel.
struct ChannelStatistics {
  Value mean;
  Value variance;
  Value gain;
  Value bias;
};
/// Each channel of x[n, c, space...] brought from the given mean and variance to the given bias and gain.
Value batch_norm(Value x, const ChannelStatistics& statistics, double epsilon);

/// by_group[..., groups] as [..., channels], with each element repeated for the channels of its group.
Value repeat_for_channels(Value by_group, const Size& channels);
/// Each group of neighbouring channels of x[n, c, space...] brought to zero mean and unit variance, sample by sample.
Value group_norm(Value x, const Size& groups, double epsilon);

/// Keys or values [..., groups, length, features] with each group repeated for the `heads` that share it.
Value repeat_heads(Value x, const Size& heads);

/// Which features make a pair: each with the one half a row on, or with its neighbour.
enum class Pairing : uint8_t { halves, interleaved };
/// The first pairs of features in each row of `x`, each turned by its angle. The tables have a column for each pair.
Value rotate_pairs(Value x, Value cosine, Value sine, Pairing pairing);

/// How the losses of samples become one.
enum class Reduction : uint8_t { mean, sum, none };
/// Which samples count towards a loss, and how much.
struct LossWeighting {
  std::optional<Value> class_weights;
  std::optional<int64_t> ignored_class;
  Reduction reduction = Reduction::mean;
};
/// The negated elements of log_probabilities[n, classes, ...] at the classes in targets[n, ...].
Value likelihood_loss(Value log_probabilities, Value targets, const LossWeighting& weighting);

}  // namespace tenon

// The layers and activations that networks are built from.
#pragma once

#include <memory>
#include <vector>

#include "ops/value.h"

namespace tenon {

/// The greater of `x` and 0; NaN stays NaN.
Value relu(Value x);
/// `x` times the standard normal distribution function of `x`.
Value gelu(Value x);
/// The approximation of `gelu` by tanh.
Value gelu_tanh(Value x);
/// `x` times its sigmoid.
Value silu(Value x);

/// The exponentials of `x`, scaled to sum to 1 along `axis`.
Value softmax(Value x, int64_t axis);
/// The logarithm of `softmax`, computed without forming it.
Value log_softmax(Value x, int64_t axis);
/// Each row of `x` shifted and scaled to zero mean and unit variance, with no gain or bias.
Value layer_norm(Value x, double epsilon);
/// Each row of `x` scaled to unit root mean square, with no gain.
Value rms_norm(Value x, double epsilon);
/// `x` brought to zero mean and unit variance along `axes`, times `gain`, which broadcasts along just those. It is
/// batch norm in training.
Value standardize(Value x, Value gain, std::vector<int64_t> axes, double epsilon);

/// How attention turns the product of a query and a key into a weight.
struct Scoring {
  /// A graph of scalar maps from the product, then one element of each of `extras`, to the score.
  std::shared_ptr<const Graph> score;
  /// Masks and biases, which broadcast to [batch..., queries, keys].
  std::vector<Value> extras;
  /// Whether a query that may see no key gives 0 instead of NaN.
  bool nan_as_zero = false;
};

/// softmax(score(q k^T)) v for q[batch..., m, d], k[batch..., n, d] and v[batch..., n, e]. Batches broadcast.
Value attention(Value q, Value k, Value v, const Scoring& scoring);

}  // namespace tenon

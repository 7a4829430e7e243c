#include "ops/layers.h"

#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "support/error.h"

namespace tenon {

Value per_channel(Value vector, Value x) {
  if (vector.rank() != 1)
    fail("expected a vector with one value for each channel, but got {}", to_string(vector.type()));
  vector = with_size(vector, 0, x.size(1), "there are {0} values for {1} channels");
  Shape shape(x.rank() - 1, 1);
  shape[0] = x.size(1);
  return reshape(vector, std::move(shape));
}

Value batch_norm(Value x, const ChannelStatistics& statistics, double epsilon) {
  const Value wide = widen(x);
  const auto channels = [&](Value vector) { return per_channel(cast(vector, wide.dtype()), wide); };
  const Value scale = channels(statistics.gain) / sqrt(channels(statistics.variance) + epsilon);
  return cast((wide - channels(statistics.mean)) * scale + channels(statistics.bias), x.dtype());
}

Value repeat_for_channels(Value by_group, const Size& channels) {
  if (by_group.size(-1) == channels) return by_group;
  Shape repeated = by_group.shape();
  repeated.push_back(floor_div(channels, by_group.size(-1)));
  Shape merged = by_group.shape();
  merged.back() = channels;
  return reshape(broadcast_to(unsqueeze(by_group, -1), repeated), std::move(merged));
}

Value group_norm(Value x, const Size& groups, double epsilon) {
  const Size channels = x.size(1);
  const Size members = groups == channels ? 1 : floor_div(channels, groups);
  x.graph->require({channels, Relation::equal, members * groups,
                    "{0} channels do not divide into " + to_string(groups) + " groups"});
  Along space{all_axes(x), true};
  space.axes.erase(space.axes.begin(), space.axes.begin() + 2);
  // Space is summed first and is never merged with the channels, so the image may have any layout.
  const auto group_means = [&](Value image) {
    const Value by_channel = mean(image, space);
    if (members == 1) return by_channel;
    const Value by_group = mean(reshape(by_channel, {x.size(0), groups, members}), {});
    return reshape(repeat_for_channels(by_group, channels), by_channel.shape());
  };
  const Value wide = widen(x);
  const Value deviation = wide - group_means(wide);
  return cast(deviation * (1 / sqrt(group_means(deviation * deviation) + epsilon)), x.dtype());
}

Value repeat_heads(Value x, const Size& heads) {
  if (x.size(-3) == heads) return x;
  Shape shared = x.shape();
  shared.insert(shared.end() - 2, floor_div(heads, x.size(-3)));
  const Value repeated = merge_axes(broadcast_to(unsqueeze(x, -3), shared), x.rank() - 3, x.rank() - 1);
  return with_size(repeated, -3, heads, "{1} heads of queries do not divide among the heads of keys and values");
}

Value rotate_pairs(Value x, Value cosine, Value sine, Pairing pairing) {
  const bool interleaved = pairing == Pairing::interleaved;
  const Size& pairs = cosine.size(-1);
  const Value first = slice(x, -1, {0, pairs, interleaved ? 2 : 1});
  const Value second = slice(x, -1, {interleaved ? 1 : pairs, pairs, interleaved ? 2 : 1});
  const int axis = interleaved ? -1 : -2;
  const Value real = unsqueeze(cosine * first - sine * second, axis);
  const Value imaginary = unsqueeze(sine * first + cosine * second, axis);
  const Value turned = merge_axes(concat({real, imaginary}, axis), x.rank() - 1, x.rank() + 1);
  if (turned.size(-1) == x.size(-1)) return turned;
  return concat({turned, slice(x, -1, {2 * pairs, x.size(-1) - 2 * pairs})}, -1);
}

Value likelihood_loss(Value log_probabilities, Value targets, const LossWeighting& weighting) {
  Graph& graph = *targets.graph;
  const Value given = cast(targets, DType::i64);
  const Value counts = weighting.ignored_class ? is_unequal(given, size_value(graph, *weighting.ignored_class))
                                               : fill(graph, Scalar::of(DType::boolean, 1), given.shape());
  const Value classes = where(counts, given, 0);
  const Value chosen = squeeze(take_along(log_probabilities, unsqueeze(classes, 1), 1), 1);
  const Value weights = weighting.class_weights ? take(*weighting.class_weights, classes, 0) : fill_like(chosen, 1);
  const Value losses = where(counts, -chosen * weights, 0);
  if (weighting.reduction == Reduction::none) return losses;
  const Value total = sum(losses, {all_axes(losses)});
  return weighting.reduction == Reduction::sum ? total : total / sum(where(counts, weights, 0), {all_axes(weights)});
}

}  // namespace tenon

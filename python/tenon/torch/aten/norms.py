"""The norms. Each also gives statistics, which are dropped unless a backward pass reads them."""

from collections.abc import Sequence

from tenon import _ops as ops
from tenon._ops import Value
from tenon.torch.aten.table import Op, Operand, Size, count_of, lowers


def inverse_root(x: Value) -> Value:
    """One over the square root."""
    return 1 / ops.apply("sqrt", [x])


def affine(op: Op, x: Value, gain: Value | None, bias: Value | None) -> Value:
    """`x` times the gain and plus the bias, where there are any."""
    x = x if gain is None else x * op.tensor(gain)
    return x if bias is None else x + op.tensor(bias)


def by_channel(vector: Value | None, x: Value) -> Value | None:
    """`per_channel` of a vector that may be missing."""
    return None if vector is None else ops.per_channel(vector, x)


@lowers("native_layer_norm")
def layer_norm(
    op: Op, x: Value, sizes: Sequence[Size], gain: Value | None, bias: Value | None, epsilon: float
) -> tuple[Value, Value, Value]:
    x, axes = op.tensor(x), range(-len(sizes), 0)
    rows = ops.reshape(x, [*x.shape[: -len(sizes)], count_of(x, axes)])
    y = affine(op, ops.reshape(ops.layer_norm(rows, epsilon), x.shape), gain, bias)
    mean = ops.mean(x, axes, keep=True)
    deviation = x - mean
    return y, mean, inverse_root(ops.mean(deviation * deviation, axes, keep=True) + epsilon)


@lowers("_native_batch_norm_legit_no_training")
def batch_norm(
    op: Op,
    x: Value,
    gain: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    _momentum: object,
    epsilon: Operand,
) -> tuple[Value, Value, Value]:
    scale = affine(op, inverse_root(op.tensor(variance) + op.tensor(epsilon)), gain, None)
    centred = op.tensor(x) - ops.per_channel(op.tensor(mean), x)
    nothing = ops.broadcast_to(op.tensor(0), [0])
    return affine(op, centred, by_channel(scale, x), by_channel(bias, x)), nothing, nothing


@lowers("_native_batch_norm_legit.no_stats")
def batch_norm_by_batch(
    op: Op, x: Value, gain: Value | None, bias: Value | None, _training: bool, _momentum: object, epsilon: Operand
) -> tuple[Value, Value, Value]:
    mean, variance = channel_moments(op.tensor(x), [0, *range(2, x.rank)])
    y = batch_norm(op, x, gain, bias, mean, variance, None, epsilon)[0]
    return y, mean, inverse_root(variance + op.tensor(epsilon))


def channel_moments(x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    """The mean and the variance of each channel."""
    mean = ops.mean(x, axes)
    deviation = x - ops.per_channel(mean, x)
    return mean, ops.mean(deviation * deviation, axes)


@lowers("_native_batch_norm_legit_functional")
def batch_norm_with_update(
    op: Op,
    x: Value,
    gain: Value | None,
    bias: Value | None,
    running_mean: Value,
    running_variance: Value,
    training: bool,
    momentum: Operand,
    epsilon: Operand,
) -> tuple[Value, ...]:
    running = (running_mean, running_variance)
    if not training:
        return *batch_norm(op, x, gain, bias, *running, momentum, epsilon), *running
    axes = [0, *range(2, x.rank)]
    mean, variance = channel_moments(op.tensor(x), axes)
    count, share = op.tensor(count_of(x, axes)), op.tensor(momentum)
    seen = (mean, variance * (count / (count - 1)))
    updated = (share * new + (1 - share) * op.tensor(old) for old, new in zip(running, seen, strict=True))
    return *batch_norm_by_batch(op, x, gain, bias, training, momentum, epsilon), *updated


@lowers("native_group_norm")
def group_norm(
    op: Op,
    x: Value,
    gain: Value | None,
    bias: Value | None,
    samples: Size,
    channels: Size,
    _pixels: Size,
    groups: int,
    epsilon: Operand,
) -> tuple[Value, Value, Value]:
    # Space is summed first and is never merged with the channels, so the image may have any layout.
    def group_means(image: Value) -> Value:
        return ops.mean(ops.reshape(ops.mean(image, range(2, x.rank)), [samples, groups, channels // groups]), [-1])

    def spread(by_group: Value) -> Value:
        return ops.reshape(ops.repeat_for_channels(by_group, channels), [samples, channels, *[1] * (x.rank - 2)])

    mean = group_means(op.tensor(x))
    deviation = op.tensor(x) - spread(mean)
    scale = inverse_root(group_means(deviation * deviation) + op.tensor(epsilon))
    return affine(op, deviation * spread(scale), by_channel(gain, x), by_channel(bias, x)), mean, scale

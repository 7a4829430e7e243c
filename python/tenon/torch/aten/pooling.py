"""Pools over images [n, c, space...], whose first axis may be missing."""

from collections.abc import Callable, Sequence
from typing import Any

from tenon import _ops as ops
from tenon._ops import Value
from tenon.torch.aten.table import Op, Size, count_of, for_each_axis, gradients_of, lowers


def axes_of_space(op: Op) -> int:
    """How many axes the operator pools."""
    return 3 if "3d" in op.node.target.name() else 2


def pooled(
    op: Op,
    x: Value,
    pool: Callable[[Value, ops.Pooling], Value],
    window: tuple[Sequence[int], Sequence[int], Sequence[int], Sequence[int]],
    ceil_mode: bool,
) -> Value:
    """`pool` with a window's taps, strides, padding and dilations."""
    space = axes_of_space(op)
    taps, strides, padding, dilations = (for_each_axis(each, space) for each in window)
    pooling = ops.Pooling(taps, ops.Convolution(strides or taps, dilations, padding, padding, 1), ceil_mode)
    y = pool(x if x.rank == space + 2 else ops.unsqueeze(x, 0), pooling)
    return ops.reshape(y, y.shape[-x.rank :])


@lowers("max_pool2d_with_indices max_pool3d_with_indices")
def max_pool(
    op: Op,
    x: Value,
    taps: Sequence[int],
    strides: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilations: Sequence[int] = (1,),
    ceil_mode: bool = False,
) -> tuple[Value, Value]:
    window = (taps, strides, padding, dilations)
    pixels = op.graph.size(count_of(x, range(-axes_of_space(op), 0)))
    offsets = pooled(op, x, ops.max_pool_offsets, window, ceil_mode)
    return pooled(op, x, ops.max_pool, window, ceil_mode), ops.apply("remainder", [offsets, pixels])


@lowers("max_pool2d_with_indices_backward max_pool3d_with_indices_backward", unread=[7])
def max_pool_backward(op: Op, seed: Value, x: Value, *attributes: Any) -> Value | None:
    return gradients_of(lambda image: max_pool(op, image, *attributes[:-1])[0], seed, [x])[0]


@lowers("avg_pool2d avg_pool3d")
def average_pool(
    op: Op,
    x: Value,
    taps: Sequence[int],
    strides: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> Value:
    def pool(image: Value, pooling: ops.Pooling) -> Value:
        return ops.sum_pool(image, pooling) / divisor if divisor else ops.average_pool(image, pooling, counts_padding)

    return pooled(op, op.tensor(x), pool, (taps, strides, padding, [1]), ceil_mode)


@lowers("avg_pool2d_backward avg_pool3d_backward")
def average_pool_backward(op: Op, seed: Value, x: Value, *attributes: Any) -> Value | None:
    return gradients_of(lambda image: average_pool(op, image, *attributes), seed, [x])[0]


def average_parts(op: Op, x: Value, axis: int, count: Size) -> Value:
    """The means of `count` parts of an axis, which overlap unless they divide it."""
    size = x.shape[axis]
    if size % count == 0:
        return ops.mean(ops.reshape(x, [*x.shape[:axis], count, size // count, *x.shape[axis + 1 :]]), [axis + 1])
    grid = [count, (size - 1) // count + 2]
    part, whole, parts = op.graph.iota([count, 1], 0), op.graph.size(size), op.graph.size(count)
    start, end = part * whole / parts, ((part + 1) * whole + parts - 1) / parts
    position = start + op.graph.iota(grid, 1)
    trailing: list[Size] = [1] * (x.rank - axis - 1)
    taken = ops.take(x, ops.minimum(position, whole - 1), axis)
    total = ops.reduce("add", ops.where(ops.reshape(position < end, grid + trailing), taken, 0), [axis + 1])
    return total / op.tensor(ops.reshape(end - start, [count, *trailing]))


@lowers("_adaptive_avg_pool2d _adaptive_avg_pool3d")
def adaptive_pool(op: Op, x: Value, sizes: Sequence[Size]) -> Value:
    x = op.tensor(x)
    for axis, count in enumerate(sizes, x.rank - len(sizes)):
        x = average_parts(op, x, axis, count)
    return x


@lowers("_adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward")
def adaptive_pool_backward(op: Op, seed: Value, x: Value) -> Value | None:
    return gradients_of(lambda image: adaptive_pool(op, image, seed.shape[-axes_of_space(op) :]), seed, [x])[0]

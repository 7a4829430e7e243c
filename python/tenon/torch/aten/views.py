"""Operators that only move elements."""

import itertools
from collections.abc import Sequence

from tenon import _ops as ops
from tenon._ops import Value
from tenon.torch.aten.table import Op, Operand, Size, UnsupportedError, lowers


def from_start(position: Size, size: Size) -> Size:
    """A position along an axis of `size`, which counts from the end if it is negative."""
    return position + size * ops.least(ops.greatest(-position, 0), 1)


def clamped(position: Size | None, size: Size) -> Size:
    """Where a slice starts."""
    return 0 if position is None else ops.least(ops.greatest(from_start(position, size), 0), size)


def positions_along(op: Op, axis: int) -> Value:
    """The result's positions along one axis, with the others of size 1."""
    axis %= len(op.shape)
    return op.graph.iota([size if other == axis else 1 for other, size in enumerate(op.shape)], axis)


@lowers("view _unsafe_view squeeze squeeze.dim squeeze.dims unsqueeze alias detach lift_fresh prims::view_of")
def view(op: Op, x: Value, _how: object = None) -> Value:
    return ops.reshape(x, op.shape)


@lowers("view.dtype")
def view_as_type(op: Op, x: Value, _dtype: object) -> Value:
    return ops.bitcast(x, op.dtype)


@lowers("as_strided")
def as_strided(op: Op, x: Value, *_layout: object) -> Value:
    """Only where it changes the strides of axes of size 1, as pooling to one pixel does."""
    before, after = op.node.args[0].meta["val"], op.node.meta["val"]

    def places(tensor: object) -> list[str]:
        steps = (step for size, step in zip(op.shape, tensor.stride(), strict=True) if size != 1)  # type: ignore[attr-defined]
        return [str(step) for step in (*steps, tensor.storage_offset())]  # type: ignore[attr-defined]

    if x.shape != op.shape or places(before) != places(after):
        raise UnsupportedError("it depends on how its operand lies in memory")
    return x


@lowers("expand")
def expand(op: Op, x: Value, _sizes: object, *, implicit: bool = False) -> Value:
    return ops.broadcast_to(x, op.shape)


@lowers("prims::broadcast_in_dim")
def broadcast_in_dim(op: Op, x: Value, _sizes: object, axes: Sequence[int]) -> Value:
    sizes = dict(zip(axes, x.shape, strict=True))
    return ops.broadcast_to(ops.reshape(x, [sizes.get(axis, 1) for axis in range(len(op.shape))]), op.shape)


@lowers("permute")
def permute(op: Op, x: Value, order: Sequence[int]) -> Value:
    return ops.permute(x, order)


@lowers("transpose.int t")
def transpose(op: Op, x: Value, first: int = 0, second: int = -1) -> Value:
    order = list(range(x.rank))
    if order:
        order[first], order[second] = order[second], order[first]
    return ops.permute(x, order)


@lowers("slice.Tensor")
def slice_(op: Op, x: Value, axis: int = 0, start: Size | None = None, _end: object = None, step: int = 1) -> Value:
    count = op.shape[axis]
    # If anything is taken, a start that is not negative lies inside.
    is_plain = isinstance(start, int) and start >= 0 and count != 0
    first = start if start is not None and is_plain else clamped(start, x.shape[axis])
    return ops.part(x, axis, first, count, 1 if count in (0, 1) else step)


@lowers("select.int")
def select(op: Op, x: Value, axis: int, index: Size) -> Value:
    position = from_start(index, x.shape[axis])
    op.graph.require_at_most(0, position, "the index lies before the start")
    op.graph.require_at_most(position, x.shape[axis] - 1, "the index is {0}, but the last is {1}")
    return ops.reshape(ops.part(x, axis, position, 1), op.shape)


@lowers("split_with_sizes")
def split_with_sizes(op: Op, x: Value, sizes: Sequence[Size], axis: int = 0) -> list[Value]:
    starts = itertools.accumulate(sizes, initial=0)
    return [ops.part(x, axis, start, size) for start, size in zip(starts, sizes, strict=False)]


def on_diagonal(op: Op, shape: Sequence[Size], offset: int, first: int, second: int) -> tuple[list[Value], list[int]]:
    """The indices and the sources of a gather or a scatter for a diagonal of `shape`."""
    along, rank = op.graph.iota(shape, -1), len(shape) + 1
    positions = {first % rank: along + max(-offset, 0), second % rank: along + max(offset, 0)}
    others = itertools.count()
    sources = [ops.INDEXED if axis in positions else next(others) for axis in range(rank)]
    return [positions[axis] for axis in sorted(positions)], sources


@lowers("diagonal")
def diagonal(op: Op, x: Value, offset: int = 0, first: int = 0, second: int = 1) -> Value:
    positions, sources = on_diagonal(op, op.shape, offset, first, second)
    return ops.gather([x, *positions], sources)


@lowers("unfold")
def unfold(op: Op, x: Value, axis: int, size: Size, step: int) -> Value:
    x = ops.reshape(x, x.shape or [1])
    return ops.reshape(ops.move_axis(ops.window(x, axis, size, step), axis % x.rank + 1, -1), op.shape)


@lowers("flip prims::rev")
def flip(op: Op, x: Value, axes: Sequence[int]) -> Value:
    for axis in axes if x.rank > 0 else ():
        x = ops.flip(x, axis)
    return x


@lowers("repeat")
def repeat(op: Op, x: Value, counts: Sequence[Size]) -> Value:
    sizes = [1] * (len(counts) - x.rank) + x.shape
    spaced = ops.reshape(x, [each for size in sizes for each in (1, size)])
    repeated = ops.broadcast_to(spaced, [each for pair in zip(counts, sizes, strict=True) for each in pair])
    return ops.reshape(repeated, op.shape)


@lowers("cat")
def cat(op: Op, parts: Sequence[Value], axis: int = 0) -> Value:
    # An empty vector may join tensors of any shape.
    return ops.concat([op.tensor(part, op.dtype) for part in parts if part.shape != [0] or op.shape == [0]], axis)


@lowers("constant_pad_nd")
def pad(op: Op, x: Value, amounts: Sequence[Size], value: Operand = 0) -> Value:
    if not isinstance(value, int | float):
        raise UnsupportedError("it pads with a number that only a run knows")
    untouched = [0] * (x.rank - len(amounts) // 2)
    return ops.pad(x, [*untouched, *amounts[-2::-2]], [*untouched, *amounts[::-2]], op.tensor(value, op.dtype))


@lowers("slice_scatter")
def slice_scatter(
    op: Op, x: Value, source: Value, axis: int = 0, start: Size | None = None, _end: object = None, step: int = 1
) -> Value:
    size, count, first = x.shape[axis], source.shape[axis], clamped(start, x.shape[axis])
    source = op.tensor(source, op.dtype)
    if step == 1 or count in (0, 1):
        after = ops.part(x, axis, first + count, size - first - count)
        return ops.concat([ops.part(x, axis, 0, first), source, after], axis)
    offset = op.graph.iota([size], 0) - op.graph.size(first)
    which = ops.minimum(ops.maximum(offset / step, 0), op.graph.size(count - 1))
    is_replaced = ops.reshape(ops.is_equal(which * step, offset), positions_along(op, axis).shape)
    return ops.where(is_replaced, ops.take(source, which, axis), x)


@lowers("select_scatter")
def select_scatter(op: Op, x: Value, source: Value, axis: int, index: Size) -> Value:
    is_replaced = ops.is_equal(positions_along(op, axis), op.graph.size(from_start(index, x.shape[axis])))
    return ops.where(is_replaced, ops.unsqueeze(op.tensor(source, op.dtype), axis), x)


@lowers("diagonal_scatter")
def diagonal_scatter(op: Op, x: Value, source: Value, offset: int = 0, first: int = 0, second: int = 1) -> Value:
    positions, sources = on_diagonal(op, source.shape, offset, first, second)
    return ops.scatter([x, op.tensor(source, op.dtype), *positions], sources, "select")

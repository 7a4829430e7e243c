"""Operators that read and write at positions that tensors give."""

import functools
import math
from collections.abc import Sequence

from tenon import _ops as ops
from tenon._ops import Value
from tenon.torch.aten.table import Op, Operand, Size, UnsupportedError, count_of, gradients_of, is_float, lowers

COMBINATIONS = {"sum": "add", "add": "add", "mean": "add", "prod": "multiply", "multiply": "multiply"}
COMBINATIONS |= {"amax": "max", "amin": "min"}
BAG_MODES = ("sum", "mean", "max")


def nonnegative(indices: Value) -> Value:
    """The indices of an operator that, unlike Tenon's, does not count from the end."""
    return ops.checked(indices, indices >= 0, "an index is negative")


def with_an_axis(x: Value) -> Value:
    """`x`, or a vector of its one element."""
    return ops.reshape(x, x.shape or [1])


def flat(x: Value) -> Value:
    """All the elements as a vector."""
    return ops.reshape(x, [count_of(x, range(x.rank))])


@lowers("embedding")
def embedding(op: Op, table: Value, indices: Value, *_for_gradients: object) -> Value:
    return ops.take(table, nonnegative(indices), 0)


@lowers("_embedding_bag _embedding_bag_forward_only")
def embedding_bag(
    op: Op,
    table: Value,
    indices: Value,
    offsets: Value,
    _scales_gradient: bool = False,
    mode: int = 0,
    _sparse: bool = False,
    weights: Value | None = None,
    _has_last_offset: bool = False,
    padding: int = -1,
) -> list[Value]:
    """The bags, and for the backward pass each index's bag, the bags' sizes, and the rows of their greatest."""
    (count,), (bags, width) = indices.shape, op.shape
    indices = ops.cast(indices, "i64")

    def totals(values: Value, places: Value, size: Size, start: float = 0, combine: str = "add") -> Value:
        empty = ops.broadcast_to(op.tensor(start, values.dtype), [size, *values.shape[1:]])
        places = ops.reshape(nonnegative(places), [places.shape[0], *[1] * (values.rank - 1)])
        return ops.put_along(empty, ops.broadcast_to(places, values.shape), values, 0, combine)

    def ones_like(x: Value) -> Value:
        return ops.broadcast_to(op.tensor(1, "i64"), x.shape)

    owners = ops.part(ops.scan("add", totals(ones_like(offsets), offsets, count + 1), 0), 0, 0, count) - 1
    # Padding goes to one more bag, which is dropped.
    places = ops.where(ops.is_equal(indices, padding), op.graph.size(bags), owners)
    rows, sizes = op.tensor(embedding(op, table, indices)), totals(ones_like(places), places, bags + 1)
    rows = rows if weights is None else rows * ops.unsqueeze(op.tensor(weights), 1)
    column = ops.unsqueeze(sizes, 1)
    if BAG_MODES[mode] == "max":
        result = ops.where(column > 0, totals(rows, places, bags + 1, -math.inf, "max"), 0)
        is_greatest = ops.is_equal(rows, ops.take(result, places, 0))
        positions = ops.where(is_greatest, op.graph.iota([count, width], 0), op.graph.size(count))
        first = ops.minimum(totals(positions, places, bags + 1, 2**62, "min"), op.graph.size(count))
        greatest = ops.take(ops.pad(indices, [0], [1], op.tensor(0, "i64")), first, 0)
    else:
        result, greatest = totals(rows, places, bags + 1), sizes
        result = result / op.tensor(ops.maximum(column, 1)) if BAG_MODES[mode] == "mean" else result
    parts = (result, owners, sizes, greatest)
    return [ops.part(part, 0, 0, shape[0]) for part, shape in zip(parts, op.shapes, strict=True)]


@lowers("index_select")
def index_select(op: Op, x: Value, axis: int, indices: Value) -> Value:
    return ops.reshape(ops.take(with_an_axis(x), nonnegative(indices), axis), op.shape)


@lowers("gather")
def gather(op: Op, x: Value, axis: int, indices: Value, *, sparse_grad: bool = False) -> Value:
    return ops.reshape(ops.take_along(with_an_axis(x), with_an_axis(nonnegative(indices)), axis), op.shape)


def put(op: Op, x: Value, axis: int, indices: Value, source: Operand, combine: str) -> Value:
    """`x` with as much of `source` as there are indices."""
    indices = with_an_axis(nonnegative(indices))
    updates = op.tensor(source, x.dtype)
    for other in range(updates.rank):
        updates = ops.part(updates, other, 0, indices.shape[other])
    updates = ops.broadcast_to(updates, indices.shape)
    combine = "or" if x.dtype == "bool" and combine == "add" else combine
    return ops.reshape(ops.put_along(with_an_axis(x), indices, updates, axis, combine), op.shape)


@lowers("scatter.src scatter.value scatter.reduce scatter.value_reduce")
def scatter(op: Op, x: Value, axis: int, indices: Value, source: Operand, *, reduce: str | None = None) -> Value:
    return put(op, x, axis, indices, source, COMBINATIONS[reduce] if reduce else "select")


@lowers("scatter_add")
def scatter_add(op: Op, x: Value, axis: int, indices: Value, source: Value) -> Value:
    return put(op, x, axis, indices, source, "add")


@lowers("scatter_reduce.two")
def scatter_reduce(
    op: Op, x: Value, axis: int, indices: Value, source: Value, reduce: str, *, include_self: bool = True
) -> Value:
    combine = COMBINATIONS[reduce]
    if not include_self:
        # Any one update is as good a start for the greatest or the least as their identity.
        x = put(op, x, axis, indices, {"add": 0, "multiply": 1}.get(combine, source), "select")
    combined = put(op, x, axis, indices, source, combine)
    if reduce != "mean":
        return combined
    counts = put(op, ops.broadcast_to(op.tensor(include_self), op.shape), axis, indices, 1, "add")
    divisor = ops.maximum(counts, 1)
    return op.tensor(combined) / divisor if is_float(op.dtype) else ops.floor_divide(combined, divisor)


def access(x: Value, indices: Sequence[Value | None]) -> tuple[list[Value], list[int]]:
    """NumPy's advanced indexing as the indices and the sources of a gather or a scatter."""
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if any(index.dtype in ("bool", "u8") for index in given.values()):
        raise UnsupportedError("a mask makes its sizes depend on data")
    common = functools.reduce(Value.__add__, (ops.cast(index, "i64") for index in given.values())).shape
    # The axes of the indices stand where they index, or come first if other axes lie between those.
    first = min(given) if max(given) - min(given) < len(given) else 0
    others = [axis for axis in range(x.rank) if axis not in given]
    shape: list[Size] = [x.shape[axis] for axis in others]
    shape[first:first] = common
    places = {axis: place if place < first else place + len(common) for place, axis in enumerate(others)}
    trailing: list[Size] = [1] * (len(others) - first)
    spread = (ops.reshape(ops.cast(index, "i64"), index.shape + trailing) for index in given.values())
    return [ops.broadcast_to(index, shape) for index in spread], [places.get(a, ops.INDEXED) for a in range(x.rank)]


@lowers("index.Tensor _unsafe_index.Tensor")
def index(op: Op, x: Value, indices: Sequence[Value | None]) -> Value:
    positions, sources = access(x, indices)
    return ops.gather([x, *positions], sources)


@lowers("index_put _unsafe_index_put")
def index_put(op: Op, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool = False) -> Value:
    x, values = op.tensor(x), op.tensor(values)
    combine = "select" if not accumulate else "or" if op.dtype == "bool" else "add"
    *skipped, mask = indices
    if mask is not None and mask.dtype == "bool" and not any(skipped) and all(size == 1 for size in values.shape):
        mask = ops.reshape(mask, mask.shape + [1] * (x.rank - len(skipped) - mask.rank))
        value = ops.reshape(values, [])
        return ops.where(mask, ops.apply(combine, [x, value]) if accumulate else value, x)
    positions, sources = access(x, indices)
    shape = positions[0].shape
    values = ops.reshape(values, values.shape[max(values.rank - len(shape), 0) :])
    return ops.scatter([x, ops.broadcast_to(values, shape), *positions], sources, combine)


@lowers("masked_scatter")
def masked_scatter(op: Op, x: Value, mask: Value, source: Value) -> Value:
    chosen = flat(ops.broadcast_to(mask, op.shape))
    # The element before the source's first is what the positions ahead of any chosen one read.
    elements = ops.pad(flat(source), [1], [0], op.tensor(0, op.dtype))
    taken = ops.take(elements, ops.scan("add", ops.cast(chosen, "i64"), 0), 0)
    return ops.where(mask, ops.reshape(taken, op.shape), x)


@lowers("replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward")
def replication_pad_backward(op: Op, seed: Value, x: Value, amounts: Sequence[Size]) -> Value | None:
    def forward(padded: Value) -> Value:
        for axis, before in zip(range(-1, -x.rank - 1, -1), amounts[::2], strict=False):
            source = ops.maximum(op.graph.iota([seed.shape[axis]], 0) - op.graph.size(before), 0)
            padded = ops.take(padded, ops.minimum(source, op.graph.size(x.shape[axis] - 1)), axis)
        return padded

    return gradients_of(forward, seed, [x])[0]

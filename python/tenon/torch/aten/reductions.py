"""Operators that combine or order the elements along axes."""

import math
from collections.abc import Sequence
from typing import TypeAlias

from tenon import _ops as ops
from tenon._ops import Value
from tenon.torch.aten.indexing import flat, with_an_axis
from tenon.torch.aten.pointwise import number, power
from tenon.torch.aten.table import Op, Operand, Size, count_of, lowers

Axes: TypeAlias = Sequence[int] | int | None


def axes_of(x: Value, axes: Axes) -> Sequence[int]:
    """The axes to reduce, where none stand for all. A scalar has none, although PyTorch lets one be named."""
    return [] if x.rank == 0 else [axes] if isinstance(axes, int) else axes or list(range(x.rank))


def _reduction(names: str, function: str) -> None:
    @lowers(names)
    def reduce(op: Op, x: Value, axes: Axes = None, keep: bool = False) -> Value:
        return ops.reduce(function, number(op, op.tensor(x, op.dtype)), axes_of(x, axes), keep)


def _extreme(function: str) -> None:
    @lowers(f"arg{function}")
    def position(op: Op, x: Value, axis: int | None = None, _keep: bool = False) -> Value:
        x = flat(x) if axis is None or x.rank == 0 else x
        return ops.reshape(ops.arg_extreme(function, x, axis or 0), op.shape)

    @lowers(f"{function}.dim")
    def with_position(op: Op, x: Value, axis: int, keep: bool = False) -> tuple[Value, Value]:
        return ops.reduce(function, x, axes_of(x, axis), keep), position(op, x, axis)


def _scan(name: str, function: str) -> None:
    @lowers(name)
    def scan(op: Op, x: Value, axis: int) -> Value:
        return ops.reshape(ops.scan(function, with_an_axis(op.tensor(x, op.dtype)), axis), op.shape)


_reduction("sum sum.dim_IntList", "add")
_reduction("prod prod.dim_int", "multiply")
_reduction("amax max", "max")
_reduction("amin min", "min")
_extreme("max")
_extreme("min")
_scan("cumsum", "add")
_scan("cumprod", "multiply")


@lowers("any any.dim any.dims")
def any_(op: Op, x: Value, axes: Axes = None, keep: bool = False) -> Value:
    return ops.reduce("max", ops.cast(ops.cast(x, "bool"), "u8"), [] if axes == [] else axes_of(x, axes), keep)


@lowers("mean mean.dim")
def mean(op: Op, x: Value, axes: Axes = None, keep: bool = False) -> Value:
    return ops.mean(op.tensor(x), axes_of(x, axes), keep)


@lowers("var_mean.correction")
def var_mean(
    op: Op, x: Value, axes: Axes = None, *, correction: Operand | None = None, keepdim: bool = False
) -> tuple[Value, Value]:
    x, axes = op.tensor(x), axes_of(x, axes)
    centre = ops.mean(x, axes, keep=True)
    deviation = x - centre
    freedom = op.tensor(count_of(x, axes)) - op.tensor(1 if correction is None else correction)
    variance = ops.reduce("add", deviation * deviation, axes, keepdim) / ops.maximum(freedom, 0)
    return variance, ops.reshape(centre, op.shape)


@lowers("var.correction")
def var(op: Op, x: Value, axes: Axes = None, *, correction: Operand | None = None, keepdim: bool = False) -> Value:
    return var_mean(op, x, axes, correction=correction, keepdim=keepdim)[0]


def distances(op: Op, a: Value, b: Value, order: float) -> Value:
    """The norms of the differences, along the last axis."""
    gaps = ops.apply("abs", [op.tensor(a) - op.tensor(b)])
    if order == math.inf:
        return ops.maximum(ops.reduce("max", gaps, [-1]), 0)
    if order == 0:
        return ops.reduce("add", ops.minimum(ops.apply("ceil", [gaps]), 1), [-1])
    return power(op, ops.reduce("add", power(op, gaps, order), [-1]), 1 / order)


@lowers("_cdist_forward")
def cdist(op: Op, a: Value, b: Value, order: float, _mode: object) -> Value:
    return distances(op, ops.unsqueeze(a, a.rank - 1), ops.unsqueeze(b, b.rank - 2), order)


@lowers("_pdist_forward")
def pdist(op: Op, x: Value, order: float = 2) -> Value:
    # Counted from the end, the pairs of the row `r` from the last one start at r (r + 1) / 2.
    pair, last = op.graph.size(op.shape[0] - 1) - op.graph.iota(op.shape, 0), op.graph.size(x.shape[0] - 1)
    row = ops.cast((ops.apply("sqrt", [ops.cast(pair * 8 + 1, "f64")]) - 1) / 2, "i64")
    column = pair - row * (row + 1) / 2
    return distances(op, ops.take(x, last - 1 - row, 0), ops.take(x, last - column, 0), order)


@lowers("_softmax")
def softmax(op: Op, x: Value, axis: int, _to_float: bool = False) -> Value:
    return ops.reshape(ops.softmax(with_an_axis(op.tensor(x)), axis), op.shape)


@lowers("_safe_softmax")
def safe_softmax(op: Op, x: Value, axis: int, _dtype: object = None) -> Value:
    is_hidden = ops.is_equal(ops.reduce("max", op.tensor(x), axes_of(x, axis), keep=True), -math.inf)
    return ops.where(is_hidden, 0, softmax(op, x, axis))


@lowers("_log_softmax")
def log_softmax(op: Op, x: Value, axis: int, _to_float: bool) -> Value:
    return ops.reshape(ops.log_softmax(with_an_axis(op.tensor(x)), axis), op.shape)


@lowers("topk")
def topk(op: Op, x: Value, count: Size, axis: int = -1, largest: bool = True, _sorted: bool = True) -> list[Value]:
    return [ops.reshape(each, op.shape) for each in ops.sort(with_an_axis(x), axis, count, descending=largest)]


@lowers("sort sort.stable")
def sort(op: Op, x: Value, dim: int = -1, descending: bool = False, *, stable: bool | None = None) -> list[Value]:
    return topk(op, x, with_an_axis(x).shape[dim], dim, descending)

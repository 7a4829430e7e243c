"""The table of operators, and what each one's function is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import torch

from tenon import _ops as ops
from tenon._ops import Graph, Symbolic, Value

Size: TypeAlias = int | Symbolic
Operand: TypeAlias = Value | Symbolic | float
Function = TypeVar("Function", bound=Callable[..., Any])

DTYPES: dict[torch.dtype, str] = {
    torch.bool: "bool",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.uint8: "u8",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}


class UnsupportedError(Exception):
    """Says why a node must run in PyTorch."""


def is_float(dtype: str) -> bool:
    """Whether the element type has fractions."""
    return dtype in ("f16", "bf16", "f32", "f64")


def widened(dtype: str) -> str:
    """The type in which PyTorch computes with this one."""
    return "f32" if dtype in ("f16", "bf16") else dtype


@dataclass(frozen=True)
class Op:
    """One node that is being lowered. The type is that of its first result. PyTorch has inferred it, and the shapes."""

    graph: Graph
    node: torch.fx.Node
    dtype: str
    shapes: Sequence[list[Size]]  # Those of all its results that are tensors.
    random_key: Callable[[], Value]  # Each call gives the key of another stream.

    @property
    def shape(self) -> list[Size]:
        """The shape of its first result."""
        return list(self.shapes[0])

    def tensor(self, x: Operand, dtype: str | None = None) -> Value:
        """`x` as a value of `dtype`, or else of the type in which the result is computed."""
        dtype = dtype or widened(self.dtype)
        if isinstance(x, Value | Symbolic):
            return ops.cast(x if isinstance(x, Value) else self.graph.size(x), dtype)
        return self.graph.fill(dtype, int(x) if isinstance(x, bool) else x)


@dataclass(frozen=True)
class Row:
    """How to lower an operator. The function takes an `Op`, then the operator's arguments, and gives its results.

    It is not given the keywords that only describe the result, such as `dtype`; and what it gives is cast to that type.
    """

    function: Callable[..., Any]
    unread: Sequence[int]  # The positions of arguments that it ignores, which a forward pass then need not save.
    multiplies: bool  # Whether it has a matrix product of its result's type.


TABLE: dict[Any, Row] = {}


def operator_named(name: str) -> Any:
    """An overload such as "add.Tensor", "relu" or "prims::iota", or None if this release of PyTorch lacks it."""
    space, _, name = name.rpartition("::")
    packet, _, overload = name.partition(".")
    return getattr(getattr(getattr(torch.ops, space or "aten"), packet, None), overload or "default", None)


def lowers(names: str, *, unread: Sequence[int] = (), multiplies: bool = False) -> Callable[[Function], Function]:
    """Enters a function in the table for each of the overloads, which spaces separate."""

    def enter(function: Function) -> Function:
        for operator in filter(None, map(operator_named, names.split())):
            TABLE[operator] = Row(function, unread, multiplies)
        return function

    return enter


def gradients_of(
    forward: Callable[..., Value], seed: Value, xs: Sequence[Value | None], wanted: Sequence[bool] | None = None
) -> list[Value | None]:
    """The gradient of `forward(*xs)` for each x that is there and wanted. The forward nodes die if unused."""
    # Each gets a node of its own, since one x may be another, or be computed from it.
    apart = [None if x is None else ops.identity(ops.widen(x)) for x in xs]
    asked = {place: x for place, x in enumerate(apart) if x is not None and (wanted is None or wanted[place])}
    y = forward(*apart)
    found = dict(zip(asked, ops.gradients(y, fit(seed, y.dtype, y.shape), list(asked.values())), strict=True))
    return [found.get(place) for place in range(len(xs))]


def fit(x: Value, dtype: str, shape: Sequence[Size]) -> Value:
    """`x` in another type, and with its sizes written as in `shape`. A run checks those that might differ."""
    if x.shape != shape:
        if x.rank != len(shape):
            raise UnsupportedError(f"Tenon gives it {x.rank} axes, but PyTorch {len(shape)}")
        for axis, size in enumerate(shape):
            x = ops.with_size(x, axis, size, "a size is {0} where PyTorch expects {1}")
    return ops.cast(x, dtype)


def count_of(x: Value, axes: Sequence[int]) -> Size:
    """The product of the sizes along the axes."""
    count: Size = 1
    for axis in axes:
        count = count * x.shape[axis]
    return count


def for_each_axis(values: Sequence[int], count: int) -> list[int]:
    """An attribute of a window, for which one number may stand for all axes."""
    return list(values) * count if len(values) == 1 else list(values)

"""Strided tensors as views of dense blocks of memory, which is how Tenon reads them without a copy."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import torch

from tenon import _ops as ops
from tenon._ops import Graph, Value
from tenon.torch.aten.table import DTYPES, Size

Memory: TypeAlias = tuple[str, Sequence[int], int]  # Dense elements: their type, their sizes and their address.


class Layout(NamedTuple):
    """What code must know of strides. The block has an axis for each of `order`, and one more for the step."""

    order: tuple[int, ...]  # The tensor's axes, outermost first, but for those along which it is repeated.
    gaps: tuple[int, ...]  # The axes of the block of which the tensor is only a part.


class Located(NamedTuple):
    """A tensor in its block."""

    layout: Layout | None  # None if the tensor is its block.
    memory: Memory
    starts: tuple[int, ...]  # Along each axis with a gap.
    owner: Any


def order_of(strides: Sequence[int]) -> list[int]:
    """The axes from the outermost to the innermost."""
    return sorted(range(len(strides)), key=lambda axis: -strides[axis])


def inverse_of(order: Sequence[int]) -> list[int]:
    """The permutation that undoes `order`."""
    return sorted(range(len(order)), key=order.__getitem__)


def locate(tensor: Any) -> Located:
    """Where a tensor lies. It is copied only if its elements overlap, or if no block around it fits its storage."""
    if not tensor.is_contiguous():
        room = tensor.untyped_storage().nbytes() // tensor.element_size()
        if found := _block_around(tuple(tensor.shape), tensor.stride(), tensor.storage_offset(), room):
            layout, extents, starts, lead = found
            address = tensor.const_data_ptr() - lead * tensor.element_size()
            return Located(layout, (DTYPES[tensor.dtype], extents, address), starts, tensor)
        tensor = tensor.contiguous()
    return Located(None, (DTYPES[tensor.dtype], tensor.shape, tensor.const_data_ptr()), (), tensor)


@functools.lru_cache(maxsize=4096)
def _block_around(
    shape: tuple[int, ...], strides: tuple[int, ...], offset: int, room: int
) -> tuple[Layout, list[int], tuple[int, ...], int] | None:
    """The layout, the block's sizes, the starts, and how many elements of the block come before the tensor's first."""
    single = [axis for axis, size in enumerate(shape) if size == 1]
    order = [axis for axis in order_of(strides) if shape[axis] > 1 and strides[axis] > 0]
    sizes, steps = [*(shape[axis] for axis in order), 1], [*(strides[axis] for axis in order), 1]
    outer = [sizes[0] * steps[0], *steps[:-1]]
    if any(wide % step or wide < size * step for wide, size, step in zip(outer, sizes, steps, strict=True)):
        return None
    extents = [wide // step for wide, step in zip(outer, steps, strict=True)]
    gaps = [axis for axis, size in enumerate(sizes) if extents[axis] != size]
    # A kernel may read the gaps, so all of the block must lie in the storage.
    for starts in ([offset % outer[axis] // steps[axis] for axis in gaps], [0] * len(gaps)):
        lead = sum(start * steps[axis] for start, axis in zip(starts, gaps, strict=True))
        fits = all(start + sizes[axis] <= extents[axis] for start, axis in zip(starts, gaps, strict=True))
        if fits and offset - lead + math.prod(extents) <= room:
            layout = Layout((*single, *order), tuple(len(single) + axis for axis in gaps))
            return layout, [1] * len(single) + extents, tuple(starts), lead
    return None


def _view(block: Value, layout: Layout, shape: Sequence[Size], starts: Sequence[Size]) -> Value:
    sizes = [*(shape[axis] for axis in layout.order), 1]
    for axis, start in zip(layout.gaps, starts, strict=True):
        block = ops.part(block, axis, start, sizes[axis])
    repeated = [axis for axis in range(len(shape)) if axis not in layout.order]
    stored = ops.reshape(block, sizes[:-1] + [1] * len(repeated))
    return ops.broadcast_to(ops.permute(stored, inverse_of([*layout.order, *repeated])), shape)


def as_input(graph: Graph, name: str, located: Located, shape: Sequence[Size]) -> Value:
    """Any tensor of that layout. It takes one input and, if it has gaps, another for `as_sizes` of its starts."""
    dtype, layout = located.memory[0], located.layout
    if layout is None:
        return graph.input(name, dtype, shape)
    sizes = [*(shape[axis] for axis in layout.order), 1]
    extents = [ops.symbol(f"{name}.pitch{axis}") if axis in layout.gaps else size for axis, size in enumerate(sizes)]
    block = graph.input(name, dtype, extents)
    starts = [ops.symbol(f"{name}.start{axis}") for axis in layout.gaps]
    if starts:
        graph.input(f"{name}.starts", "bool", [0, *starts])
    return _view(block, layout, shape, starts)


def as_sizes(numbers: Sequence[int]) -> Memory:
    """Memory without elements, whose sizes hand numbers to a run."""
    return "bool", (0, *numbers), 0


def as_constant(graph: Graph, located: Located) -> Value:
    """The tensor as a weight."""
    block = graph.constant(located.memory, located.owner)
    return block if located.layout is None else _view(block, located.layout, located.owner.shape, located.starts)


def with_strides(tensor: Any, strides: tuple[int, ...]) -> Any:
    """The same elements with the strides that PyTorch has inferred."""
    actual = tensor.stride()
    if actual == strides:
        return tensor
    if all(size == 1 or a == b for size, a, b in zip(tensor.shape, actual, strides, strict=True)) or not tensor.numel():
        with torch._C._AutoDispatchBelowADInplaceOrView():
            return tensor.as_strided(tensor.shape, strides)
    if any(size > 1 and step == 0 for size, step in zip(tensor.shape, strides, strict=True)):
        return tensor
    return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)

"""Tenon's operations, where PyTorch has none that means the same. A script holds the functions that it uses.

u16, u32 and u64 are carried as the signed types with the same bits, and the types of 8 bits or fewer as uint8.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf, nan

import torch
import torch.nn.functional as F
from torch import Tensor


class Error(Exception):
    """A fault in the model's inputs or files."""


def require(holds: bool, message: str, left: int, right: int = 0) -> None:
    """Fails with the message, in which {0} and {1} stand for two sizes, unless a condition on them holds."""
    if not holds:
        raise Error(message.replace("{0}", str(left)).replace("{1}", str(right)))


def broadcast_size(*sizes: int) -> int:
    """The first size that is not 1."""
    return next((size for size in sizes if size != 1), 1)


def read_sizes(x: Tensor, message: str) -> list[int]:
    """The elements, none of which may be negative."""
    sizes: list[int] = x.tolist()
    for size in sizes:
        require(size >= 0, message, size)
    return sizes


def checked(x: Tensor, condition: Tensor, message: str) -> Tensor:
    """x, if the condition holds everywhere."""
    if not condition.all():
        raise Error(message)
    return x


def in_range(indices: Tensor, size: int, place: str) -> Tensor:
    """The indices, if each names an element of an axis from its start or its end."""
    outside = (indices < -size) | (indices >= size)
    if outside.any():
        raise Error(f"{place}index {int(indices[outside][0])} is out of range for an axis of size {size}")
    return indices


def relu(x: Tensor) -> Tensor:
    """As torch.relu, but -0 gives 0."""
    return F.threshold(x, 0, 0)


def maximum(a: Tensor, b: Tensor) -> Tensor:
    """a where it is greater or NaN, else b."""
    return torch.where((a > b) | a.isnan(), a, b)


def minimum(a: Tensor, b: Tensor) -> Tensor:
    """a where it is less or NaN, else b."""
    return torch.where((a < b) | a.isnan(), a, b)


def softmax_exp(x: Tensor) -> Tensor:
    """exp, with 0 in place of a subnormal."""
    power = x.exp()
    return power.masked_fill(power < torch.finfo(x.dtype).tiny, 0)


def float_remainder(a: Tensor, b: Tensor) -> Tensor:
    """C's fmod. PyTorch's gives NaN where the quotient overflows, so a larger multiple of b is taken off first."""
    if a.dtype == torch.float32:
        return torch.fmod(a.double(), b.double()).float()
    for multiple in (b * 2.0**700 * 2.0**700, b * 2.0**700):
        a = torch.where(multiple.isfinite(), torch.fmod(a, multiple), a)
    return torch.fmod(a, b)


def two_sum(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The rounded sum, and its error."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def odd_sum(a: Tensor, b: Tensor) -> Tensor:
    """The f64 sum rounded to the neighbour whose last bit is 1, after which another rounding is still right."""
    total, error = two_sum(a, b)
    is_even = total.view(torch.int64) & 1 == 0
    return torch.where(is_even & (error.abs() > 0), torch.nextafter(total, error * inf), total)


def fma(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """a * b + c, rounded once, after Boldo and Melquiond. In f64 it may round twice near overflow or underflow."""
    if a.dtype == torch.float32:
        return odd_sum(a.double() * b.double(), c.double()).float()
    a_high, b_high = (x * 134217729.0 - (x * 134217729.0 - x) for x in (a, b))
    a_low, b_low = a - a_high, b - b_high
    product = a * b
    lost = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    total, error = two_sum(product, c)
    rest = odd_sum(error, lost)
    return torch.where(rest.abs() > 0, total + rest, total)


def flip_sign(x: Tensor) -> Tensor:
    """Signed numbers that are in the order of the unsigned ones in x, or the reverse."""
    return x ^ torch.iinfo(x.dtype).min


def maximum_unsigned(a: Tensor, b: Tensor) -> Tensor:
    """The greater of u16, u32 or u64 numbers."""
    return torch.where(flip_sign(a) > flip_sign(b), a, b)


def minimum_unsigned(a: Tensor, b: Tensor) -> Tensor:
    """The lesser of u16, u32 or u64 numbers."""
    return torch.where(flip_sign(a) < flip_sign(b), a, b)


def zero_extend(x: Tensor) -> Tensor:
    """The u16 or u32 numbers in x as int64."""
    return x.long() & (1 << 8 * x.element_size()) - 1


def divide(a: Tensor, b: Tensor, place: str) -> Tensor:
    """The quotient of integers, rounded towards zero. It wraps."""
    checked(b, b != 0, place + "integer division by zero")
    if a.dtype == torch.uint8:
        return a // b
    return torch.where(b == -1, -a, torch.div(a, b.masked_fill(b == -1, 1), rounding_mode="trunc"))


def divide_unsigned(a: Tensor, b: Tensor, place: str) -> Tensor:
    """The quotient of u16, u32 or u64 numbers."""
    if a.dtype != torch.int64:
        return divide(zero_extend(a), zero_extend(b), place).to(a.dtype)
    estimate = divide((a >> 1) & torch.iinfo(a.dtype).max, b, place).masked_fill(b < 0, 0) << 1
    return estimate + (flip_sign(a - estimate * b) >= flip_sign(b))


def remainder(division: Callable[[Tensor, Tensor, str], Tensor], a: Tensor, b: Tensor, place: str) -> Tensor:
    """What a division of integers leaves, which has the sign of a."""
    return a - division(a, b, place) * b


def shift_left(x: Tensor, count: Tensor) -> Tensor:
    """A count outside the width shifts every bit out."""
    inside = count & (8 * x.element_size() - 1)
    return torch.where(inside == count, x << inside, 0)


def shift_right(x: Tensor, count: Tensor) -> Tensor:
    """Keeps the sign. A count outside the width shifts every bit out."""
    last = 8 * x.element_size() - 1
    return x >> torch.where(count & last == count, count, last)


def shift_right_unsigned(x: Tensor, count: Tensor) -> Tensor:
    """Shifts zeros in. A count outside the width shifts every bit out."""
    last = 8 * x.element_size() - 1
    inside = count & last
    kept = ~(~torch.zeros_like(inside) << (last - inside) << 1)
    return torch.where(inside == count, (x >> inside) & kept, 0)


def saturate(x: Tensor, dtype: torch.dtype, signed: bool = True) -> Tensor:
    """Floats cut towards zero, and held within an integer type. NaN gives 0."""
    bits = 8 * dtype.itemsize
    low, end = (-(2.0 ** (bits - 1)), 2.0 ** (bits - 1)) if signed else (0.0, 2.0**bits)
    x = x.double().nan_to_num(0.0).clamp(low, end)
    wrapped = torch.where(x >= 2.0**63, x - 2.0**64, x).long()
    return wrapped.masked_fill(x == end, 2 ** (bits - 1) - 1 if signed else -1).to(dtype)


def u64_to_float(x: Tensor, dtype: torch.dtype) -> Tensor:
    """The nearest floats to the u64 numbers in x."""
    half = ((x >> 1) & torch.iinfo(x.dtype).max) | (x & 1)
    return torch.where(x < 0, half.to(dtype) * 2, x.to(dtype))


def positions(size: int, trailing: int, device: torch.device) -> Tensor:
    """0, 1, 2 and so on along an axis that has others after it."""
    return torch.arange(size, device=device).view(size, *[1] * trailing)


def stepped(x: Tensor, axis: int, start: int, count: int, step: int) -> Tensor:
    """A slice whose step need not be positive."""
    return x.index_select(axis, start + step * torch.arange(count, device=x.device))


def padded(x: Tensor, before: Sequence[int], shape: Sequence[int], value: float) -> Tensor:
    """x within a larger tensor. F.pad would round a large integer."""
    result = x.new_full(shape, value)
    result[tuple(slice(start, start + size) for start, size in zip(before, x.shape, strict=True))] = x
    return result


def windows(x: Tensor, axis: int, count: int, taps: int, stride: int, dilation: int) -> Tensor:
    """A view with an axis split into positions and taps."""
    shape, strides = list(x.shape), list(x.stride())
    shape[axis : axis + 1] = count, taps
    strides[axis : axis + 1] = strides[axis] * stride, strides[axis] * dilation
    return x.as_strided(shape, strides)


def seeded(x: Tensor, axis: int, identity: float) -> Tensor:
    """x, or the result of an empty reduction if the axis has no element."""
    return x if x.shape[axis] else x.new_full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), identity)


def reduce_in_order(x: Tensor, axis: int, combine: Callable[[Tensor, Tensor], Tensor], identity: float) -> Tensor:
    """Combines the elements along an axis one at a time."""
    total = x.new_full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), identity)
    for position in range(x.shape[axis]):
        total = combine(x.narrow(axis, position, 1), total)
    return total


def scan_in_order(x: Tensor, axis: int, combine: Callable[[Tensor, Tensor], Tensor], identity: float) -> Tensor:
    """The running totals along an axis, each rounded before the next."""
    result = torch.empty_like(x)
    total = x.new_full((), identity)
    for position in range(x.shape[axis]):
        total = result.select(axis, position).copy_(combine(total, x.select(axis, position)))
    return result


def integer_matmul(a: Tensor, b: Tensor) -> Tensor:
    """A product that wraps. PyTorch has one only on the CPU."""
    return (a.cpu().long() @ b.cpu().long()).to(a.device)


def scatter(
    data: Tensor, indices: Sequence[Tensor], updates: Tensor, combine: Callable[[Tensor, Tensor], Tensor] | None = None
) -> Tensor:
    """A copy of data in which the updates, in row-major order, replace data[indices] or are combined with it."""
    offsets = torch.zeros(updates.shape, dtype=torch.int64, device=data.device)
    for along, size in zip(indices, data.shape, strict=True):
        offsets = offsets * size + torch.where(along < 0, along + size, along)
    result, offsets, updates = data.flatten().clone(), offsets.flatten(), updates.flatten()
    if combine is torch.add and data.device.type == "cpu":
        return result.index_add_(0, offsets, updates).view(data.shape)
    offsets, order = offsets.sort(stable=True)
    targets, counts = offsets.unique_consecutive(return_counts=True)
    ends = counts.cumsum(0)
    if combine is None:
        result[targets] = updates[order[ends - 1]]
        return result.view(data.shape)
    while len(targets):
        result[targets] = combine(result[targets], updates[order[ends - counts]])
        targets, ends, counts = targets[counts > 1], ends[counts > 1], counts[counts > 1] - 1
    return result.view(data.shape)


def stacked(items: list[Tensor], shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """What a loop gave in its turns, of which there may be none."""
    return torch.stack(items) if items else torch.empty(shape, dtype=dtype, device=device)


def standardize(x: Tensor, gain: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    """x with zero mean and unit variance along the axes, times the gain."""
    centred = x - x.mean(axes, keepdim=True)
    return centred * (gain / (centred.square().mean(axes, keepdim=True) + epsilon).sqrt())


def attention(q: Tensor, k: Tensor, v: Tensor, scale: float, mask: Tensor | None = None) -> Tensor:
    """PyTorch's attention, but a query that the mask lets see no key gives NaN."""
    if 0 in (*q.shape, *v.shape):
        return q.new_zeros((*q.shape[:-1], v.shape[-1]))
    if mask is None:
        return F.scaled_dot_product_attention(q, k, v, scale=scale)
    is_blind = (~mask if mask.dtype == torch.bool else mask.isneginf()).all(-1, keepdim=True)
    mask = mask.expand(*mask.shape[:-1], k.shape[-2]).contiguous().expand(*q.shape[:-1], k.shape[-2])
    return F.scaled_dot_product_attention(q, k, v, mask, scale=scale).masked_fill(is_blind, nan)


def attend(scores: Tensor, v: Tensor, nan_as_zero: bool = False) -> Tensor:
    """The values, weighed by the softmax of the scores."""
    weights = scores.softmax(-1)
    return (weights.nan_to_num(0.0) if nan_as_zero else weights) @ v

"""What Triton's kernels share. A script holds the functions that it uses.

Kernels carry bf16 as int16, since Triton's interpreter cannot compute with it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from operations import Error
from shell import any_device
from torch import Tensor

INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


def triton_device(device: str | torch.device | None) -> torch.device:
    """A device on which the kernels can run. The default is the GPU, or the CPU for Triton's interpreter."""
    if INTERPRETED:
        return any_device(device)
    advice = "set TRITON_INTERPRET=1 to interpret them on the CPU"
    if device is None and not torch.cuda.is_available():
        raise Error(f"Triton's kernels need a GPU, and PyTorch finds none or no driver; {advice}")
    chosen = any_device(device or "cuda")
    if chosen.type == "cpu":
        raise Error(f"Triton's kernels need a GPU; {advice}")
    return chosen


OPTIONS = {"num_stages": 2, "enable_fp_fusion": False}


CUDA_OPTIONS = {"enable_reflect_ftz": False}


def buffers_of(result: Tensor, tensors: Sequence[Tensor], faults: int) -> list[Tensor]:
    """What a kernel takes: the result, dense operands, and a flag and an index for each fault that it can report."""
    carriers = {torch.bool: torch.uint8, torch.bfloat16: torch.int16}
    dense = [x.contiguous() if x.numel() else x.new_empty(1) for x in (result, *tensors)]
    buffers = [x.view(carriers.get(x.dtype, x.dtype)) for x in dense]
    return [*buffers, result.new_zeros((faults, 2), dtype=torch.int64)] if faults else buffers


def launch(
    kernel: Any,
    programs: int,
    result: Tensor,
    tensors: Sequence[Tensor],
    sizes: Sequence[int] = (),
    faults: Sequence[tuple[str, int]] = (),
) -> Tensor:
    """Fills the result. Each fault is a message and a size. Unless that is -1, it is {1} there, and an index is {0}."""
    if programs <= 0 or result.numel() == 0:
        return result
    buffers = buffers_of(result, tensors, len(faults))
    with numpy_quiet() if INTERPRETED else torch.cuda.device(result.device):
        kernel[(programs,)](*buffers, *sizes, **OPTIONS, **(CUDA_OPTIONS if torch.version.cuda else {}))
    for (happened, index), (message, size) in zip(buffers[-1].tolist() if faults else [], faults, strict=True):
        if happened:
            raise Error(message.replace("{0}", str(index)).replace("{1}", str(size)) if size >= 0 else message)
    return result


def numpy_quiet() -> Any:
    """Keeps the interpreter from warning about the lanes that are masked off."""
    import numpy

    return numpy.errstate(all="ignore")


@triton.jit
def floor_div(a, b):
    """The quotient by a positive number, rounded down."""
    return tl.where(a < 0, a - b + 1, a) // b


@triton.jit
def round_even(x, WHOLE: tl.constexpr):
    """The nearest whole numbers. From WHOLE on, the type has no others."""
    magnitude = tl.abs(x)
    rounded = (magnitude + WHOLE) - WHOLE
    return tl.where((magnitude > 0) & (magnitude < WHOLE), tl.where(x < 0, rounded * -1.0, rounded), x)


@triton.jit
def to_bf16(x):
    """The bits of the nearest bf16 numbers."""
    bits = x.to(tl.int32, bitcast=True)
    return tl.where(x != x, 0x7FC0, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).to(tl.int16)


@triton.jit
def from_bf16(bits):
    """The f32 numbers for the bits of bf16 ones."""
    return (bits.to(tl.int32) << 16).to(tl.float32, bitcast=True)


@triton.jit
def dot_bf16(a, b, total):
    """Adds the product of two tiles of bf16 bits."""
    if INTERPRETED:
        total = tl.dot(from_bf16(a), from_bf16(b), total)
    else:
        total = tl.dot(a.to(tl.bfloat16, bitcast=True), b.to(tl.bfloat16, bitcast=True), total)
    return total

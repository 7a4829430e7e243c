"""Fused loops over tensors far larger than the caches, as a share of the bandwidth that a plain copy reaches."""

import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.nn import functional

import tenon
from bench.gpu.timing import awaited, latency, relative_error

SHAPE = (65536, 4096)
MOST_ERROR = {"f32": 1e-5, "bf16": 1e-2}


@dataclass(frozen=True)
class Loop:
    """A formula of `x` and `a`, in the language and in PyTorch. It reads each once, and writes one result."""

    name: str
    formula: str
    expected: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


LOOPS = [
    Loop("axpy", "2 * x + a", lambda x, a: 2 * x + a),
    Loop("gated gelu", "gelu(x) * a", lambda x, a: functional.gelu(x) * a),
    Loop("gated silu", "silu(x) * a", lambda x, a: functional.silu(x) * a),
    Loop("softmax", "softmax(x + a)", lambda x, a: torch.softmax(x + a, -1)),
    Loop("layer norm", "layer_norm(x + a)", lambda x, a: functional.layer_norm(x + a, SHAPE[1:])),
    Loop("rms norm", "rms_norm(x + a)", lambda x, a: functional.rms_norm(x + a, SHAPE[1:], eps=1e-6)),
]


def compiled(loop: Loop, dtype: str) -> tenon.Model:
    """The loop for any number of rows."""
    tensor = f"{dtype}[Rows, {SHAPE[1]}]"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "loop.tn"
        path.write_text(f"graph loop(x: {tensor}, a: {tensor}) -> (y: {tensor}) {{\n    y = {loop.formula}\n}}\n")
        return tenon.compile(path, backend="cuda", no_fallback=True)


def bandwidth(rounds: int) -> float:
    """The bytes a second that the better of PyTorch's copy and its addition reads and writes."""
    x, a, y = torch.randn((3, *SHAPE), device="cuda")
    runs = [(2, awaited(lambda: y.copy_(x))), (3, awaited(lambda: torch.add(x, a, out=y)))]
    return float(max(count * x.nbytes / latency(run, 0.03) for count, run in runs for _ in range(rounds)))


def measure_one(loop: Loop, dtype: str, inputs: dict[str, torch.Tensor], rounds: int) -> tuple[float, float]:
    """The time and the error."""
    model = compiled(loop, dtype)
    error = relative_error(model.run(inputs)["y"], loop.expected(*(each.float() for each in inputs.values())))
    return statistics.median(latency(lambda: model.run(inputs), 0.02) for _ in range(rounds)), error


def measure(rounds: int) -> bool:
    """Prints a table, and tells whether the results were right."""
    limit = bandwidth(rounds)
    print(f"Fused loops over {SHAPE[0]} x {SHAPE[1]}; the memory's bandwidth is {limit / 1e9:.0f} GB/s")
    is_right = True
    for dtype, element in {"f32": torch.float32, "bf16": torch.bfloat16}.items():
        torch.manual_seed(0)
        inputs = {name: torch.randn(SHAPE, dtype=element, device="cuda") for name in "xa"}
        for loop in LOOPS:
            seconds, error = measure_one(loop, dtype, inputs, rounds)
            rate = 3 * inputs["x"].nbytes / seconds
            figures = f"{seconds * 1e6:8.1f} us {rate / 1e9:6.0f} GB/s {rate / limit:5.0%}   error {error:.1e}"
            print(f"{loop.name:<12}{dtype:<5}{figures}")
            is_right &= error < MOST_ERROR[dtype]
    return is_right

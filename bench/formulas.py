"""`tenon.expr` against `torch.compile`: the latency of a formula, and the time of its first call."""

import functools
import os
import statistics
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.cases import Arrays
from bench.check import TOLERANCE, relative_error
from bench.engines import Engine, Session
from bench.measure import Settings, time_in_turns
from bench.report import table
from bench.worker import Loaded, Worker

SHAPE = (4096, 1024)


def gate(x: Any, a: Any) -> Any:
    """A sigmoid gate in PyTorch."""
    return x * (1.702 * a).sigmoid()


def rms_norm(x: Any) -> Any:
    """An RMS norm in PyTorch."""
    return x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()


def softmax(x: Any) -> Any:
    """A softmax in PyTorch."""
    return x.softmax(-1)


@dataclass(frozen=True)
class Formula:
    """One computation, as each side would write it."""

    name: str
    text: str
    function: Callable[..., Any]
    inputs: str = "x"


FORMULAS = (
    Formula("expr-gate", "x * sigmoid(1.702 * a)", gate, "xa"),
    Formula("expr-rms", "x / sqrt(rowmean(x^2) + 1e-6)", rms_norm),
    Formula("expr-softmax", "exp(x - rowmax(x)) / rowsum(exp(x - rowmax(x)))", softmax),
)


@dataclass(frozen=True)
class Result:
    """The figures of one formula. Times are in seconds, and the error is against `torch.compile`."""

    name: str
    seconds: float
    peer_seconds: float
    first_call_seconds: float
    peer_first_call_seconds: float
    error: float

    def faults(self) -> list[str]:
        """The checks that failed, in words."""
        return [] if self.error <= TOLERANCE else [f"Tenon differs from torch.compile by {self.error:.1e}"]


def load_tenon(formula: Formula, tenon: Any, _path: Path, feeds: Arrays, threads: int) -> Session:
    """`tenon.expr`, after its first call."""
    run = functools.partial(tenon.expr, formula.text, *feeds.values(), threads=threads)
    run()
    return Session(run, lambda result: {"result": result})


def load_inductor(formula: Formula, torch: Any, _path: Path, feeds: Arrays, threads: int) -> Session:
    """`torch.compile` for the one shape, after a first call with an empty cache."""
    # A worker's cache folder is empty when it starts, and is removed when it ends.
    cache = os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TENON_CACHE_DIR"]
    torch.set_num_threads(threads)
    run = functools.partial(torch.compile(formula.function, dynamic=False), *map(torch.from_numpy, feeds.values()))
    run()
    if not any("at::vec::Vectorized" in source.read_text() for source in Path(cache).rglob("*.cpp")):
        raise RuntimeError("Inductor wrote no vector code, so it would be no fair peer")
    return Session(run, lambda result: {"result": result.numpy()})


def measure(formula: Formula, settings: Settings) -> Result:
    """Checks and measures a formula."""
    random = np.random.default_rng(0)
    feeds = {name: random.standard_normal(SHAPE, np.float32) for name in formula.inputs}
    engines = (
        Engine("Tenon", "tenon", functools.partial(load_tenon, formula)),
        Engine("torch.compile", "torch", functools.partial(load_inductor, formula)),
    )
    with ExitStack() as stack:
        workers, first_calls = [], []
        for engine in engines:
            workers.append(stack.enter_context(Worker(engine, Path(), feeds, settings.threads)))
            first_calls.append(workers[-1].call(Loaded.load_seconds))
        ours, theirs = map(statistics.median, time_in_turns(workers, settings.rounds).values())
        error = relative_error(*(worker.call(Loaded.outputs) for worker in workers))
    return Result(formula.name, ours, theirs, first_calls[0], first_calls[1], error)


def as_text(results: list[Result]) -> str:
    """The results as a table, and the checks that failed."""
    rows = [
        [
            result.name,
            f"{result.seconds * 1e3:.2f} ms",
            f"{result.peer_seconds * 1e3:.2f} ms",
            f"{result.peer_seconds / result.seconds:.2f}x",
            f"{result.first_call_seconds * 1e3:.0f} ms",
            f"{result.peer_first_call_seconds:.1f} s",
            f"1/{result.peer_first_call_seconds / result.first_call_seconds:.0f}",
        ]
        for result in results
    ]
    header = ["formula", "Tenon", "torch.compile", "speed-up", "Tenon's first call", "torch.compile's", "ratio"]
    faults = "".join(f"{result.name}: {fault}\n" for result in results for fault in result.faults())
    return table(f"Formulas on {SHAPE[0]} x {SHAPE[1]} arrays", header, rows) + faults

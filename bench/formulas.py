"""`tenon.expr` against `torch.compile`: the latency of a formula, and the time of its first call."""

import functools
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.cases import Arrays
from bench.check import TOLERANCE, relative_error
from bench.duel import Duel, measure_duels
from bench.engines import Engine, Session, require_vector_code
from bench.measure import median_seconds
from bench.part import INDUCTOR, Outcome, Settings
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
    require_vector_code(Path(cache))
    return Session(run, lambda result: {"result": result.numpy()})


def measure_one(formula: Formula, settings: Settings) -> Duel:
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
        ours, theirs = median_seconds(workers, settings.rounds)
        error = relative_error(*(worker.call(Loaded.outputs) for worker in workers))
    return Duel(formula.name, ours, theirs, first_calls[0], first_calls[1], error, TOLERANCE)


def measure(settings: Settings) -> Outcome:
    """Prints the table for the chosen formulas."""
    title = f"Formulas on {SHAPE[0]} x {SHAPE[1]} arrays, against torch.compile. The start is the first call."
    return measure_duels(FORMULAS, measure_one, settings, title=title, peer=INDUCTOR, key="formulas")

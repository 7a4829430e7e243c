"""Runs each program in a process on ONNX Runtime and in one on Tenon, in turns, and compares their answers."""

import functools
import math
import statistics
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.cases import Arrays
from bench.check import relative_error
from bench.engines import ONNX_RUNTIME, TENON, Engine, Session
from bench.measure import Settings, time_in_turns
from bench.programs.jobs import FOLDER, PACKAGES, Program
from bench.report import table
from bench.worker import Loaded, Worker


@dataclass(frozen=True)
class Result:
    """How a program did. Start-up is its imports, its loading of models and its first job."""

    name: str
    seconds: float
    peer_seconds: float
    start_seconds: float
    peer_start_seconds: float
    error: float
    tolerance: float

    def faults(self) -> list[str]:
        """The checks that failed, in words."""
        return [] if self.error <= self.tolerance else [f"its answers differ from ONNX Runtime's by {self.error:.1e}"]


def load_program(program: Program, runtime: Any, *_: object) -> Session:
    """The program's job, on whichever module `import onnxruntime` then gives. It chooses its own threads."""
    if runtime.__name__ == "tenon.onnxruntime":
        runtime.install()
    sys.path.insert(0, str(PACKAGES))
    job = program.start()
    if sys.modules["onnxruntime"] is not runtime:
        raise RuntimeError(f"{program.name} does not run on {runtime.__name__}")
    return Session(job, dict)


def difference(answers: Arrays, expected: Arrays) -> float:
    """The relative error of the floats, or infinity if any other answer differs."""
    floats = {name: array for name, array in expected.items() if array.dtype.kind == "f"}
    if any(not np.array_equal(answers[name], array) for name, array in expected.items() if name not in floats):
        return math.inf
    return relative_error(answers, floats) if floats else 0.0


def measure(program: Program, settings: Settings) -> Result:
    """Checks and times a program whose files are prepared."""
    load = functools.partial(load_program, program)
    workers, answers, starts = [], [], []
    with ExitStack() as stack:
        for engine in (Engine(TENON.name, "tenon.onnxruntime", load), Engine(ONNX_RUNTIME.name, "onnxruntime", load)):
            workers.append(stack.enter_context(Worker(engine, FOLDER, {}, settings.threads)))
            loading = workers[-1].call(Loaded.load_seconds)
            start = time.perf_counter()
            answers.append(workers[-1].call(Loaded.outputs))
            starts.append(loading + time.perf_counter() - start)
        ours, theirs = map(statistics.median, time_in_turns(workers, settings.rounds).values())
    return Result(program.name, ours, theirs, starts[0], starts[1], difference(*answers), program.tolerance)


def as_text(results: list[Result]) -> str:
    """The results as a table, and the checks that failed."""
    rows = [
        [
            result.name,
            f"{result.seconds * 1e3:.1f} ms",
            f"{result.peer_seconds * 1e3:.1f} ms",
            f"{result.peer_seconds / result.seconds:.2f}x",
            f"{result.start_seconds:.2f} s",
            f"{result.peer_start_seconds:.2f} s",
            f"{result.error:.1e}",
        ]
        for result in results
    ]
    header = ["program", "Tenon", "ONNX Runtime", "speed-up", "Tenon's start-up", "ONNX Runtime's", "difference"]
    faults = "".join(f"{result.name}: {fault}\n" for result in results for fault in result.faults())
    return table("Programs, unchanged, through install()", header, rows) + faults

"""Runs each program in a process on ONNX Runtime and in one on Tenon, in turns, and compares their answers."""

import functools
import math
import subprocess
import sys
import time
from contextlib import ExitStack
from typing import Any

import numpy as np

from bench.cases import Arrays
from bench.check import relative_error
from bench.duel import Duel, measure_duels
from bench.engines import ONNX_RUNTIME, TENON, Engine, Session
from bench.measure import median_seconds
from bench.part import Outcome, Settings
from bench.programs import prepare
from bench.programs.jobs import FOLDER, PACKAGES, PROGRAMS, Program
from bench.worker import Loaded, Worker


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


def measure_one(program: Program, settings: Settings) -> Duel:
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
        ours, theirs = median_seconds(workers, settings.rounds)
    return Duel(program.name, ours, theirs, starts[0], starts[1], difference(*answers), program.tolerance)


def measure(settings: Settings) -> Outcome:
    """Prints the table for the chosen programs."""
    if not prepare.is_prepared():
        subprocess.run([sys.executable, "-m", prepare.__name__], stdout=sys.stderr, check=True)
    title = "Programs, unchanged, through install(). The start is the imports, the loading and the first job."
    return measure_duels(PROGRAMS, measure_one, settings, title=title, peer=ONNX_RUNTIME.name, key="programs")

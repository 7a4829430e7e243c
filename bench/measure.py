"""How the parts take their figures, and all those of one model's case."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Protocol, TypeVar

import tenon
from bench.cases import Case, Suite, load_arrays
from bench.check import TOLERANCE, Inspection, inspect, relative_error
from bench.engines import ENGINES, ONNX_RUNTIME, TENON, Engine
from bench.part import Settings
from bench.worker import Loaded, Worker, WorkerError, in_fresh_process

TURN_SECONDS = 0.3
TURN_RUNS = 3
PAUSE_SECONDS = 0.25  # Long enough for the last engine's idle threads to stop spinning.
COLD_STARTS = 3
FASTER_PEER = "the faster"


class Named(Protocol):
    """A case of any part."""

    @property
    def name(self) -> str: ...


Subject = TypeVar("Subject", bound=Named)
Measured = TypeVar("Measured")


@dataclass(frozen=True)
class Figures:
    """How one engine did on one case."""

    version: str
    configuration: str
    seconds: float
    turn_seconds: list[float]
    peak_bytes: int
    error: float


@dataclass(frozen=True)
class Result:
    """Everything measured on one case. Each dictionary is keyed by the engine's name."""

    name: str
    suite: Suite | None
    inspection: Inspection
    engines: dict[str, Figures]
    load_seconds: dict[str, float]
    peak_bytes_by_length: dict[str, dict[int, int]]

    def speedup(self, peer: str) -> float:
        """How many times as fast as `peer` Tenon is. `FASTER_PEER` stands for whichever is faster on this case."""
        if peer == FASTER_PEER:
            return min(self.speedup(name) for name in self.engines if name != TENON.name)
        return self.engines[peer].seconds / self.engines[TENON.name].seconds

    def faults(self) -> list[str]:
        """The checks that failed, in words."""
        checks = {
            f"{name} differs from PyTorch by {figures.error:.1e}": figures.error <= TOLERANCE
            for name, figures in self.engines.items()
        }
        checks[f"{self.inspection.fallback_nodes} nodes fall back"] = self.inspection.fallback_nodes == 0
        checks["the bits depend on the threads"] = self.inspection.same_bits_on_any_threads
        checks["the bits depend on the batch"] = self.inspection.same_bits_in_a_batch
        return [fault for fault, passed in checks.items() if not passed]


def prepare_cases(cases: Iterable[Case]) -> None:
    """Makes the files that the cache lacks."""
    for case in cases:
        if not case.is_prepared():
            subprocess.run([sys.executable, "-m", "bench.prepare", case.model.name], stdout=sys.stderr, check=True)


def measure_each(
    subjects: Iterable[Subject], measure_one: Callable[[Subject, Settings], Measured], settings: Settings
) -> list[Measured]:
    """The results of those that could be measured. The others say why not."""
    results = []
    for subject in subjects:
        print(f"Measuring {subject.name}", file=sys.stderr)
        try:
            results.append(measure_one(subject, settings))
        except (tenon.Error, WorkerError, BrokenProcessPool) as error:
            print(f"{subject.name} failed, and is in no table or mean: {error}", file=sys.stderr)
    return results


def time_in_turns(workers: list[Worker], rounds: int) -> dict[Worker, list[float]]:
    """Each worker's latency in each round. The order rotates, so that drift in the machine favours nobody."""
    turns: dict[Worker, list[float]] = {worker: [] for worker in workers}
    for number in range(rounds):
        first = number % len(workers)
        for worker in workers[first:] + workers[:first]:
            time.sleep(PAUSE_SECONDS)
            turns[worker].append(worker.call(Loaded.time_turn, TURN_SECONDS, TURN_RUNS))
    return turns


def median_seconds(workers: list[Worker], rounds: int) -> list[float]:
    """Each worker's median latency over its turns."""
    return [statistics.median(turns) for turns in time_in_turns(workers, rounds).values()]


def race(case: Case, settings: Settings) -> dict[str, Figures]:
    """Each engine's speed, memory and error, in its fastest configuration."""
    feeds, expected = load_arrays(case.inputs_path), load_arrays(case.expected_path)
    best: dict[str, Figures] = {}
    with ExitStack() as stack:
        workers = [stack.enter_context(Worker(engine, case.model.path, feeds, settings.threads)) for engine in ENGINES]
        # An answer also says that the worker has finished loading.
        versions = {worker: worker.call(Loaded.version) for worker in workers}
        for worker, turns in time_in_turns(workers, settings.rounds).items():
            # Sending the outputs takes memory, so the peak is read first.
            peak = worker.call(Loaded.peak_bytes)
            error = relative_error(worker.call(Loaded.outputs), expected)
            engine = worker.engine
            figures = Figures(versions[worker], engine.configuration, statistics.median(turns), turns, peak, error)
            if engine.name not in best or figures.seconds < best[engine.name].seconds:
                best[engine.name] = figures
    return best


def cold_starts(case: Case, engines: list[Engine], threads: int) -> dict[str, float]:
    """Each engine's median time to load the model in a fresh process, with the file in the system's cache."""
    feeds = load_arrays(case.inputs_path)
    seconds: dict[str, list[float]] = {engine.name: [] for engine in engines}
    for engine in engines * COLD_STARTS:
        with Worker(engine, case.model.path, feeds, threads) as worker:
            seconds[engine.name].append(worker.call(Loaded.load_seconds))
    return {name: statistics.median(times) for name, times in seconds.items()}


def peak_at_length(case: Case, engine: Engine, length: int, threads: int) -> int:
    """The peak memory of a fresh process that runs the case at another sequence length."""
    with Worker(engine, case.model.path, case.model.feeds({**case.sizes, "length": length}), threads) as worker:
        return worker.call(Loaded.peak_bytes)


def measure_case(case: Case, settings: Settings) -> Result:
    """Checks and measures a case whose files are prepared."""
    inspection = in_fresh_process(inspect, case, settings.threads)
    figures = race(case, settings)
    compared = [] if settings.speed_only else [TENON, ONNX_RUNTIME]
    growth = {
        engine.name: {length: peak_at_length(case, engine, length, settings.threads) for length in case.lengths}
        for engine in compared
        if case.lengths
    }
    return Result(case.name, case.suite, inspection, figures, cold_starts(case, compared, settings.threads), growth)

"""Processes of their own for the engines, so that none shares threads, an allocator or a memory count."""

import multiprocessing
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

from bench.cases import Arrays
from bench.engines import Engine

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# A forked child would count its parent's memory as its own.
SPAWN = multiprocessing.get_context("spawn")


def in_fresh_process(job: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
    """The result of `job` from a process that has ended by the time it is returned."""
    with ProcessPoolExecutor(1, SPAWN) as pool:
        return pool.submit(job, *args, **kwargs).result()


def status_bytes(field: str) -> int:
    """A count of memory from this process's status."""
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024


class Loaded:
    """A model in one engine, as the worker process holds it."""

    def __init__(self, engine: Engine, path: Path, feeds: Arrays, threads: int) -> None:
        self.module = engine.imported()
        start = time.perf_counter()
        self.session = engine.load(self.module, path, feeds, threads)
        self.seconds = time.perf_counter() - start

    def load_seconds(self) -> float:
        """How long the engine took from the file to a model that is ready to run."""
        return self.seconds

    def version(self) -> str:
        """The engine's release."""
        return str(self.module.__version__)

    def time_run(self) -> float:
        """How long one run takes, with nothing before it."""
        start = time.perf_counter()
        self.session.run()
        return time.perf_counter() - start

    def time_turn(self, seconds: float, runs: int) -> float:
        """The median latency over at least that long and that many runs, after one that warms the caches."""
        run, clock = self.session.run, time.perf_counter
        run()
        latencies: list[float] = []
        end = clock() + seconds
        while len(latencies) < runs or clock() < end:
            start = clock()
            run()
            latencies.append(clock() - start)
        return statistics.median(latencies)

    def peak_bytes(self) -> int:
        """The most memory that this process has held, after one more run."""
        self.session.run()
        return status_bytes("VmHWM")

    def outputs(self) -> Arrays:
        """The outputs of one run."""
        return self.session.name_outputs(self.session.run())


def serve(connection: Connection, engine: Engine, path: Path, feeds: Arrays, threads: int) -> None:
    """Loads the model, then answers calls until the other end closes."""
    # OpenVINO reports over the network when it can import this package.
    cast(dict[str, Any], sys.modules)["openvino_telemetry"] = None
    with tempfile.TemporaryDirectory() as empty:
        os.environ["TENON_CACHE_DIR"] = empty
        loaded = Loaded(engine, path, feeds, threads)
        while True:
            try:
                method, args, kwargs = connection.recv()
            except EOFError:
                return
            connection.send(method(loaded, *args, **kwargs))


class WorkerError(Exception):
    """A worker ended without answering. It has printed why."""


class Worker:
    """A process that holds a `Loaded` until its `with` block ends."""

    def __init__(self, engine: Engine, path: Path, feeds: Arrays, threads: int) -> None:
        self.engine = engine
        self.connection, theirs = SPAWN.Pipe()
        self.process = SPAWN.Process(target=serve, args=(theirs, engine, path, feeds, threads))
        self.process.start()
        theirs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()
        self.process.join()

    def call(
        self,
        method: Callable[Concatenate[Loaded, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """The result of a method of `Loaded` in the worker."""
        try:
            self.connection.send((method, args, kwargs))
            return cast(Result, self.connection.recv())
        except (EOFError, ConnectionError):
            self.process.join()
            raise WorkerError(f"{self.engine.name}'s process ended with status {self.process.exitcode}") from None

"""Measures built libraries: their size, their speed against the same model in process, and how soon they answer."""

import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from bench.cases import CASES, Case, load_arrays
from bench.engines import ONNX_RUNTIME, TENON
from bench.measure import median_seconds, prepare_cases
from bench.part import Outcome, Ratio, Settings, combined
from bench.startup import first_result
from bench.worker import Loaded, Worker, in_fresh_process

LIBRARY_CASES = [case for case in CASES if case.name in {"minilm-1x128", "resnet50-1"}]
STARTS = 5


def build(case: Case, folder: Path, place: str) -> Path:
    """The case's model as a shared library, with its weights in that place."""
    path = folder / place / f"lib{case.model.name}.so"
    command = [sys.executable, "-m", "tenon", "build", str(case.model.path), "-o", str(path), "--store-weights", place]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return path


def measure_case(case: Case, folder: Path, threads: int, rounds: int) -> Outcome:
    """Prints a row for each place of the weights, and says whether both libraries give the in-process bits."""
    libraries = {place: build(case, folder, place) for place in ("embedded", "file")}
    starters = [(ONNX_RUNTIME, case.model.path), *((TENON, path) for path in libraries.values())]
    turns = [
        [in_fresh_process(first_result, *each, case.inputs_path, threads) for each in starters] for _ in range(STARTS)
    ]
    peer_start, *starts = (1e3 * statistics.median(times) for times in zip(*turns, strict=True))

    feeds = load_arrays(case.inputs_path)
    with ExitStack() as stack:
        paths = [case.model.path, *libraries.values()]
        workers = [stack.enter_context(Worker(TENON, path, feeds, threads)) for path in paths]
        wanted, *outputs = (worker.call(Loaded.outputs) for worker in workers)
        own, *latencies = (1e3 * seconds for seconds in median_seconds(workers, rounds))
    ratios = []
    for (place, path), latency, start in zip(libraries.items(), latencies, starts, strict=True):
        speed = f"{latency:>9.2f}{own:>15.2f}{latency / own:>8.3f}"
        first = f"{start:>10.1f}{peer_start:>17.1f}{start / peer_start:>8.2f}"
        print(f"{case.name:<14}{place:<10}{path.stat().st_size / 1e6:>11.2f}{speed}{first}", flush=True)
        ratios.append(Ratio(f"{case.name}, {place}", ONNX_RUNTIME.name, peer_start / start))
    is_right = all(np.array_equal(each[name], array) for each in outputs for name, array in wanted.items())
    if not is_right:
        print(f"The library's bits differ from the in-process ones for {case.name}.")
    return Outcome(is_right, ratios)


def measure(settings: Settings) -> Outcome:
    """Prints the table. The ratios are those of the first result."""
    prepare_cases(LIBRARY_CASES)
    speed = f"{'run ms':>9}{'in process ms':>15}{'ratio':>8}"
    first = f"{'first ms':>10}{'ONNX Runtime ms':>17}{'ratio':>8}"
    print(f"\n{'case':<14}{'weights':<10}{'library MB':>11}{speed}{first}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        return combined([measure_case(case, Path(folder), settings.threads, settings.rounds) for case in LIBRARY_CASES])

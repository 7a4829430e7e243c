"""Measures the time from a model's file to its first result, and what a hot shape gains from kernels of its own."""

import functools
import os
import statistics
import tempfile
import time
from pathlib import Path

import tenon
from bench.cases import CASES, Case, load_arrays
from bench.engines import ONNX_RUNTIME, TENON, Engine
from bench.language import turn
from bench.measure import prepare_cases
from bench.part import Outcome, Ratio, Settings
from bench.worker import in_fresh_process

STARTUP_CASES = [case for case in CASES if case.name in {"minilm-1x128", "resnet50-1"}]
HOT_CASES = [case for case in CASES if case.name in {"minilm-1x16", "mobilenet-1"}]
WARM_UP_SECONDS = 10


def first_result(engine: Engine, path: Path, inputs: Path, threads: int, cache: str | None = None) -> float:
    """The seconds to load the model and run it once, with any `cache` as Tenon's. Importing the engine is left out."""
    if cache:
        os.environ["TENON_CACHE_DIR"] = cache
    module, feeds = engine.imported(), load_arrays(inputs)
    start = time.perf_counter()
    session = engine.load(module, path, feeds, threads)
    session.run()
    return time.perf_counter() - start


def measure_start(case: Case, threads: int, rounds: int) -> list[Ratio]:
    """Prints the medians over fresh processes, which take turns."""
    times = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as cache:
            arguments = case.model.path, case.inputs_path, threads, cache
            times.append(
                [in_fresh_process(first_result, engine, *arguments) for engine in (TENON, TENON, ONNX_RUNTIME)]
            )
    cold, warm, peer = (1e3 * statistics.median(column) for column in zip(*times, strict=True))
    print(f"{case.name:<14}{cold:>16.0f}{warm:>15.0f}{peer:>17.0f}{warm / peer:>8.2f}", flush=True)
    return [
        Ratio(f"{case.name}, {cache} cache", ONNX_RUNTIME.name, peer / ours)
        for cache, ours in (("empty", cold), ("warm", warm))
    ]


def measure_hot_shape(case: Case, threads: int, rounds: int) -> None:
    """Prints the latency of a shape that has been hot for a while, without specialisation and with it."""
    feeds = load_arrays(case.inputs_path)
    models = [tenon.compile(case.model.path, threads=threads, disable_pass=off) for off in ("specialize", ())]
    end = time.monotonic() + WARM_UP_SECONDS
    while models[1].stats.specialized == 0 and time.monotonic() < end:
        models[1].run(feeds)
    turns = [[turn(functools.partial(model.run, feeds)) for model in models] for _ in range(rounds)]
    general, special = (1e3 * statistics.median(column) for column in zip(*turns, strict=True))
    kept = f"{models[1].stats.specialized} of {models[1].stats.kernels}"
    print(f"{case.name:<14}{general:>12.3f}{special:>16.3f}{general / special:>10.3f}{kept:>14}", flush=True)


def measure(settings: Settings) -> Outcome:
    """Prints both tables. The ratios are those of the first result."""
    prepare_cases(STARTUP_CASES + HOT_CASES)
    threads, rounds = settings.threads, settings.rounds
    print(f"\n{'first result':<14}{'empty cache ms':>16}{'warm cache ms':>15}{'ONNX Runtime ms':>17}{'ratio':>8}")
    ratios = [ratio for case in STARTUP_CASES for ratio in measure_start(case, threads, rounds)]
    print(f"\n{'hot shape':<14}{'general ms':>12}{'specialised ms':>16}{'speed-up':>10}{'kernels kept':>14}")
    for case in HOT_CASES:
        measure_hot_shape(case, threads, rounds)
    return Outcome(passed=True, ratios=ratios)

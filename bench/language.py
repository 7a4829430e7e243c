"""Measures the language: BERT written in it against the same model's ONNX file, and how its costs grow."""

import contextlib
import functools
import importlib
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import tenon
from bench.cases import CASES, MINILM, Pretrained, load_arrays
from bench.check import TOLERANCE
from bench.measure import TURN_SECONDS, prepare_cases
from bench.part import Outcome, Settings
from tenon import _core

MINILM_CASES = [case for case in CASES if case.model is MINILM]
PROGRAM = Path(__file__).resolve().parents[1] / "examples" / "bert.tn"
NODE_COUNTS = (10_000, 100_000)


def seconds(work: Callable[[], object]) -> float:
    """How long one call takes."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def turn(work: Callable[[], object]) -> float:
    """The median time of the calls that fit in one turn, after a pause in which the other model's threads sleep."""
    time.sleep(0.05)
    times = [seconds(work)]
    while sum(times) < TURN_SECONDS:
        times.append(seconds(work))
    return statistics.median(times)


def compare_with_onnx(threads: int, rounds: int) -> bool:
    """Prints the latencies of both forms of MiniLM, and says whether the program matches PyTorch."""
    assert isinstance(MINILM.module, Pretrained)
    hub = importlib.import_module("huggingface_hub")
    weights = hub.hf_hub_download(MINILM.module.repository, "model.safetensors")
    models = tenon.compile(PROGRAM, weights=weights, threads=threads), tenon.compile(MINILM.path, threads=threads)
    print(f"\n{'case':<14}{'program ms':>12}{'ONNX ms':>10}{'ratio':>8}{'error':>10}")
    errors = []
    for case in MINILM_CASES:
        feeds = load_arrays(case.inputs_path)
        expected = load_arrays(case.expected_path)
        errors.append(max(np.abs(array - expected[name]).max() for name, array in models[0].run(feeds).items()))
        turns = [[turn(functools.partial(model.run, feeds)) for model in models] for _ in range(rounds)]
        ours, theirs = (1e3 * statistics.median(times) for times in zip(*turns, strict=True))
        print(f"{case.name:<14}{ours:>12.2f}{theirs:>10.2f}{ours / theirs:>8.3f}{errors[-1]:>10.1e}")
    return bool(max(errors) <= TOLERANCE)


def chain(nodes: int) -> str:
    """A flat program that is one line, and one node of the graph, after another."""
    steps = ("{} @ W", "{} + B", "tanh({})", "{} * B")
    lines = ["V0 = Input(8, 16)", "W = Input(16, 16)", "B = Input(8, 16)"]
    lines += [f"V{index + 1} = " + steps[index % len(steps)].format(f"V{index}") for index in range(nodes)]
    return "\n".join([*lines, f"Y = Output(V{nodes})\n"])


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Discards what native code writes to standard output."""
    saved = os.dup(1)
    with Path(os.devnull).open("w") as sink:
        os.dup2(sink.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def measure_growth(threads: int) -> None:
    """Prints the time to check and to compile programs of each size."""
    print(f"\n{'nodes':>8}{'check s':>10}{'us a node':>11}{'compile s':>11}{'us a node':>11}", flush=True)
    for nodes in NODE_COUNTS:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "chain.th"
            path.write_text(chain(nodes))
            compiling = seconds(functools.partial(tenon.compile, path, threads=threads, no_cache=True))
            with silenced():
                checking = seconds(functools.partial(_core.run_command, [b"tenon", b"check", os.fsencode(path)]))
        row = f"{nodes:>8}{checking:>10.3f}{1e6 * checking / nodes:>11.1f}"
        print(f"{row}{compiling:>11.3f}{1e6 * compiling / nodes:>11.1f}", flush=True)


def measure(settings: Settings) -> Outcome:
    """Prints both tables, and says whether the program's outputs are right."""
    prepare_cases(MINILM_CASES)
    is_right = compare_with_onnx(settings.threads, settings.rounds)
    measure_growth(settings.threads)
    if not is_right:
        print(f"\n{PROGRAM.name} differs from PyTorch by more than {TOLERANCE}.")
    return Outcome(is_right)

"""`torch.compile` with Tenon against Inductor: latency with live and frozen weights, and the first call's time."""

import functools
import os
import statistics
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bench.cases import CACHE, Arrays, Input
from bench.check import TOLERANCE, relative_error
from bench.engines import Engine, Session
from bench.measure import time_in_turns
from bench.report import table
from bench.worker import Loaded, Worker


@dataclass(frozen=True)
class Network:
    """A `transformers` class in its usual configuration, with seeded weights."""

    name: str
    loader: str
    input: Input
    configuration: Mapping[str, object] = field(default_factory=dict)

    def feeds(self) -> Arrays:
        """Its one input."""
        return {"input": self.input.draw(np.random.default_rng(0), {})}


NETWORKS = (
    Network("bert", "BertModel", Input((1, 128), range(30522))),
    Network("gpt2", "GPT2LMHeadModel", Input((1, 128), range(50257)), {"use_cache": False}),
    Network("resnet50", "ResNetForImageClassification", Input((1, 3, 224, 224)), {"num_labels": 1000}),
)
# "torch" and "torch-cold" stand for all the cases of speed, and of the first result.
GROUPS = {f"{group}-{network.name}": group for group in ("torch", "torch-cold") for network in NETWORKS}


def load(
    network: Network, backend: str | None, torch: Any, cache: Path, feeds: Arrays, threads: int, *, is_frozen: bool
) -> Session:
    """The network as the back end compiles it, or eager without one. Its first run compiles."""
    import transformers

    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache)
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    loader = getattr(transformers, network.loader)
    module = loader(loader.config_class(**network.configuration)).eval()
    if backend == "inductor":
        from torch._inductor import config

        config.freezing = is_frozen
        module = torch.compile(module, dynamic=False)
    elif backend:
        module = torch.compile(module, backend=backend, dynamic=False, options={"freeze": None if is_frozen else False})

    def name_outputs(result: Any) -> Arrays:
        if backend == "inductor" and not any(
            "at::vec::Vectorized" in path.read_text() for path in cache.rglob("*.cpp")
        ):
            raise RuntimeError("Inductor wrote no vector code, so it would be no fair peer")
        return {"result": result[0].numpy()}

    return Session(functools.partial(module, torch.from_numpy(feeds["input"])), name_outputs)


def start(network: Network, backend: str | None, cache: Path, threads: int, *, is_frozen: bool = False) -> Worker:
    """A process that holds the network."""
    engine = Engine(backend or "eager", "torch", functools.partial(load, network, backend, is_frozen=is_frozen))
    return Worker(engine, cache, network.feeds(), threads)


def speed_row(network: Network, threads: int, rounds: int) -> tuple[list[str], float]:
    """The latencies, and Tenon's greatest error against eager PyTorch. Inductor's cache is kept from run to run."""
    sides = [(None, False), ("tenon", False), ("inductor", False), ("tenon", True), ("inductor", True)]
    with ExitStack() as stack:
        workers, outputs = [], []
        for backend, is_frozen in sides:
            workers.append(
                stack.enter_context(start(network, backend, CACHE / "inductor", threads, is_frozen=is_frozen))
            )
            outputs.append(workers[-1].call(Loaded.outputs))
        eager, *compiled = map(statistics.median, time_in_turns(workers, rounds).values())
    row = [network.name, f"{eager * 1e3:.1f} ms"]
    for ours, theirs in (compiled[:2], compiled[2:]):
        row += [f"{ours * 1e3:.1f} ms", f"{theirs * 1e3:.1f} ms", f"{theirs / ours:.2f}x"]
    return row, max(relative_error(outputs[side], outputs[0]) for side in (1, 3))


def cold_row(network: Network, threads: int) -> list[str]:
    """The time of the first call of each back end as it comes, in a new process with empty caches."""
    seconds = []
    for backend in ("tenon", "inductor"):
        with (
            tempfile.TemporaryDirectory() as empty,
            start(network, backend, Path(empty), threads, is_frozen=backend == "tenon") as worker,
        ):
            seconds.append(worker.call(Loaded.time_run))
            worker.call(Loaded.outputs)
    return [network.name, f"{seconds[0]:.1f} s", f"{seconds[1]:.1f} s", f"{seconds[0] / seconds[1]:.2f}"]


def measure(names: set[str], threads: int, rounds: int) -> bool:
    """Prints the tables for the named cases, and says whether Tenon's results were right."""
    results = [speed_row(network, threads, rounds) for network in NETWORKS if f"torch-{network.name}" in names]
    if results:
        header = ["model", "eager", "Tenon", "Inductor", "speed-up", "Tenon, frozen", "Inductor, frozen", "speed-up"]
        rows = [[*row, f"{error:.0e}"] for row, error in results]
        print(table("Through torch.compile", [*header, "error"], rows), end="")
    if rows := [cold_row(network, threads) for network in NETWORKS if f"torch-cold-{network.name}" in names]:
        print(table("The first result through torch.compile", ["model", "Tenon", "Inductor", "ratio"], rows), end="")
    return all(error <= TOLERANCE for _, error in results)

"""`torch.compile` with Tenon against Inductor: latency in each one's configurations, and the first call's time."""

import functools
import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bench import part
from bench.cases import CACHE, Arrays, Input
from bench.check import TOLERANCE, relative_error
from bench.engines import Engine, Session, require_vector_code
from bench.measure import median_seconds
from bench.part import Outcome, Ratio, Settings
from bench.report import measure_rows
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


@dataclass(frozen=True)
class Side:
    """A back end of `torch.compile` with its options, or eager PyTorch without one."""

    name: str
    backend: str | None
    options: Mapping[str, object] = field(default_factory=dict)
    is_dynamic: bool = False


EAGER = Side("eager", None)
TENON = Side("Tenon", "tenon")
INDUCTOR = Side("Inductor", "inductor")
SIDES = (
    EAGER,
    TENON,
    Side("not frozen", "tenon", {"freeze": False}),
    INDUCTOR,
    Side("frozen", "inductor", {"freezing": True}),
    Side("tuned", "inductor", {"freezing": True, "cpp_wrapper": True, "max_autotune": True}),
    # For free sizes Inductor takes its products from oneDNN instead of MKL, which is slow on AMD's processors.
    Side("dynamic", "inductor", {"freezing": True, "cpp_wrapper": True}, is_dynamic=True),
)


def load(network: Network, side: Side, torch: Any, cache: Path, feeds: Arrays, threads: int) -> Session:
    """The network as the side runs it. Its first run compiles."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache)
    import transformers
    from torch._inductor import config

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    loader = getattr(transformers, network.loader)
    module = loader(loader.config_class(**network.configuration)).eval()
    config.freezing = bool(side.options.get("freezing"))  # Dynamo reads this one, before the options apply.
    if side.backend:
        module = torch.compile(module, backend=side.backend, dynamic=side.is_dynamic, options=dict(side.options))

    def name_outputs(result: Any) -> Arrays:
        if side.backend == "inductor":
            require_vector_code(cache)
        return {"result": result[0].numpy()}

    return Session(functools.partial(module, torch.from_numpy(feeds["input"])), name_outputs)


def start(network: Network, side: Side, cache: Path, threads: int) -> Worker:
    """A process that holds the network."""
    return Worker(Engine(side.name, "torch", functools.partial(load, network, side)), cache, network.feeds(), threads)


def speed_row(network: Network, settings: Settings) -> tuple[list[str], Outcome]:
    """The latencies, and whether every side agrees with eager. Inductor's cache is kept from run to run."""
    cache = CACHE / "inductor" / network.name
    with ExitStack() as stack:
        workers, outputs = [], []
        for side in SIDES:
            workers.append(stack.enter_context(start(network, side, cache, settings.threads)))
            outputs.append(workers[-1].call(Loaded.outputs))
        seconds = median_seconds(workers, settings.rounds)
    best = min(each for side, each in zip(SIDES, seconds, strict=True) if side.backend == "inductor")
    error = max(relative_error(each, outputs[SIDES.index(EAGER)]) for each in outputs)
    ours, eager = seconds[SIDES.index(TENON)], seconds[SIDES.index(EAGER)]
    ratios = [Ratio(network.name, part.EAGER, eager / ours), Ratio(network.name, part.INDUCTOR, best / ours)]
    row = [network.name, *(f"{each * 1e3:.1f}" for each in seconds), f"{best / ours:.2f}x", f"{error:.0e}"]
    return row, Outcome(error <= TOLERANCE, ratios)


def first_call(network: Network, side: Side, cache: Path, threads: int) -> float:
    """The seconds that it takes in a new process."""
    with start(network, side, cache, threads) as worker:
        seconds = worker.call(Loaded.time_run)
        worker.call(Loaded.outputs)
    return seconds


def cold_row(network: Network, settings: Settings) -> tuple[list[str], Outcome]:
    """The first call of each back end as it comes, with empty caches, and then Inductor's with what that has left."""
    threads = settings.threads
    with tempfile.TemporaryDirectory() as empty:
        ours, cold, warm = (first_call(network, side, Path(empty), threads) for side in (TENON, INDUCTOR, INDUCTOR))
    row = [network.name, f"{ours:.1f}", f"{cold:.1f}", f"{ours / cold:.2f}", f"{warm:.1f}"]
    return row, Outcome(passed=True, ratios=[Ratio(network.name, part.INDUCTOR, cold / ours)])


def measure_speed(settings: Settings) -> Outcome:
    """Prints the latencies of the chosen networks."""
    networks = [network for network in NETWORKS if f"torch-{network.name}" in settings.names]
    header = ["model", *(side.name for side in SIDES), "over Inductor's best", "error"]
    return measure_rows("Median latency in ms through torch.compile.", header, networks, speed_row, settings)


def measure_cold(settings: Settings) -> Outcome:
    """Prints the times of the chosen networks' first calls."""
    networks = [network for network in NETWORKS if f"torch-cold-{network.name}" in settings.names]
    header = ["model", "Tenon", "Inductor", "ratio", "Inductor, warm cache"]
    return measure_rows("Seconds to the first result through torch.compile.", header, networks, cold_row, settings)

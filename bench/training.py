"""A step of training against eager PyTorch and Inductor: its time, and the process's peak memory."""

import ctypes
import functools
import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.cases import CACHE, Arrays
from bench.engines import Engine, Session, require_vector_code
from bench.measure import median_seconds
from bench.part import EAGER, INDUCTOR, Outcome, Ratio, Settings
from bench.report import measure_rows
from bench.worker import Loaded, Worker

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
CHECKED_STEPS = 3
# Each step magnifies the roundings of the one before.
TOLERANCE = 2e-3
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # Of malloc.h.


@dataclass(frozen=True)
class Job:
    """An example, with other values for its constants if it is the GPT."""

    name: str
    batch: int
    sizes: Mapping[str, int] | None = None

    def feeds(self) -> Arrays:
        """One batch."""
        random = np.random.default_rng(0)
        if self.sizes:
            return {name: random.integers(0, 256, (self.batch, self.sizes["context"])) for name in ("tokens", "next")}
        images = random.standard_normal((self.batch, 3, 224, 224), np.float32)
        return {"images": images, "label": random.integers(0, 1000, self.batch)}


JOBS = (
    Job("train-gpt", 16, {"context": 128, "width": 128, "heads": 4, "depth": 4}),
    Job("train-gpt-wide", 8, {"context": 256, "width": 384, "heads": 6, "depth": 6}),
    Job("train-resnet18", 16),
)


def load_tenon(job: Job, tenon: Any, start: Path, feeds: Arrays, threads: int) -> Session:
    """The example's own `train` block at a constant rate. It writes the first weights to `start`."""
    optimizer = "adamw(lr = 1e-3, weight_decay = 0.1)" if job.sizes else "sgd(lr = 1e-3, momentum = 0.9)"
    path = EXAMPLES / ("gpt.tn" if job.sizes else "resnet.tn")
    trainer = tenon.Trainer(
        path, set=job.sizes or {}, threads=threads, optimizer=optimizer, schedule="constant()", batch_size=job.batch
    )
    trainer.save(start)
    return Session(functools.partial(trainer.step, feeds), lambda loss: {"loss": np.array(loss)})


def keep_freed_memory() -> None:
    """Stops malloc from giving large blocks back, which would cost PyTorch their page faults in every step."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(M_MMAP_MAX, 0)
    mallopt(M_TRIM_THRESHOLD, -1)


def load_torch(job: Job, torch: Any, start: Path, feeds: Arrays, threads: int, *, is_compiled: bool) -> Session:
    """The same step, with channels last and a fused optimiser, which are the fastest."""
    from safetensors.torch import load_file

    from bench.training_networks import GPT, ResNet18

    keep_freed_memory()
    cache = CACHE / "inductor-training"
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache)
    torch.set_num_threads(threads)
    module = GPT(**job.sizes) if job.sizes else ResNet18().to(memory_format=torch.channels_last)
    module.load_state_dict(load_file(start))
    if job.sizes:
        optimizer = torch.optim.AdamW(module.parameters(), 1e-3, weight_decay=0.1, fused=True)
    else:
        optimizer = torch.optim.SGD(module.parameters(), 1e-3, momentum=0.9, fused=True)
    forward = torch.compile(module, dynamic=False) if is_compiled else module
    batch = [torch.from_numpy(array) for array in feeds.values()]

    def step() -> float:
        loss = forward(*batch)
        loss.backward()
        if job.sizes:
            torch.nn.utils.clip_grad_norm_(module.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.detach())

    def name_outputs(loss: float) -> Arrays:
        if is_compiled:
            require_vector_code(cache)
        return {"loss": np.array(loss)}

    return Session(step, name_outputs)


def row_of(job: Job, settings: Settings) -> tuple[list[str], Outcome]:
    """The figures, and whether Tenon's first losses are close to eager PyTorch's."""
    engines = [
        Engine("Tenon", "tenon", functools.partial(load_tenon, job)),
        Engine(EAGER, "torch", functools.partial(load_torch, job, is_compiled=False)),
        Engine(INDUCTOR, "torch", functools.partial(load_torch, job, is_compiled=True)),
    ]
    with ExitStack() as stack:
        start = Path(stack.enter_context(tempfile.TemporaryDirectory()), "start.safetensors")
        workers, losses = [], []
        for engine in engines:
            workers.append(stack.enter_context(Worker(engine, start, job.feeds(), settings.threads)))
            losses.append(np.array([workers[-1].call(Loaded.outputs)["loss"] for _ in range(CHECKED_STEPS)]))
        seconds = median_seconds(workers, settings.rounds)
        peaks = [worker.call(Loaded.peak_bytes) for worker in workers]
    error = float(np.abs(losses[0] / losses[1] - 1).max())
    row = [job.name, *(f"{each * 1e3:.1f} ms" for each in seconds), f"{min(seconds[1:]) / seconds[0]:.2f}x"]
    row += [*(f"{peak / 2**20:.0f}" for peak in peaks), f"{error:.0e}"]
    ratios = [
        Ratio(job.name, peer.name, each / seconds[0]) for peer, each in zip(engines[1:], seconds[1:], strict=True)
    ]
    return row, Outcome(error <= TOLERANCE, ratios)


def measure(settings: Settings) -> Outcome:
    """Prints the table for the chosen jobs."""
    jobs = [job for job in JOBS if job.name in settings.names]
    header = ["job", "Tenon", "eager", "Inductor", "over the faster", "MiB", "eager's", "Inductor's", "error"]
    return measure_rows("A step of training", header, jobs, row_of, settings)

"""Timing work on a GPU as its caller meets it: from the call until the result is complete."""

import statistics
import time
from collections.abc import Callable

import torch

Run = Callable[[], object]


def latency(run: Run, seconds: float = 0.15) -> float:
    """The median time of a call that waits for the GPU itself, after a few that are not timed."""
    for _ in range(5):
        run()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < 10:
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def awaited(run: Run) -> Run:
    """PyTorch's work with the wait that each of Tenon's runs ends in."""
    stream = torch.cuda.current_stream()

    def call() -> object:
        result = run()
        stream.synchronize()
        return result

    return call


def relative_error(got: object, wanted: torch.Tensor) -> float:
    """The norm of the difference over that of what is wanted."""
    return float((torch.from_dlpack(got).float() - wanted).norm() / wanted.norm())

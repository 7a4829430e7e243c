"""What must hold of a result before its speed means anything."""

import math
from dataclasses import dataclass

import numpy as np

import tenon
from bench.cases import Arrays, Case, load_arrays

TOLERANCE = 1e-4


def relative_error(outputs: Arrays, expected: Arrays) -> float:
    """The largest difference in any output, relative to that output's largest expected value."""
    if any(outputs[name].shape != array.shape for name, array in expected.items()):
        return math.inf
    errors = [np.abs(outputs[name] - array).max() / np.abs(array).max() for name, array in expected.items()]
    return float(np.nan_to_num(np.max(errors), nan=math.inf, posinf=math.inf))


def same_bits(left: Arrays, right: Arrays) -> bool:
    """Whether the outputs are equal byte for byte."""
    return all(array.tobytes() == right[name].tobytes() for name, array in left.items())


def last_sample(arrays: Arrays) -> Arrays:
    """The last sample of a batch, as a batch of one."""
    return {name: array[-1:] for name, array in arrays.items()}


@dataclass(frozen=True)
class Inspection:
    """What Tenon says and shows of itself on one case."""

    flops: int
    kernels: int
    fallback_nodes: int
    same_bits_on_any_threads: bool
    same_bits_in_a_batch: bool


def count_flops(case: Case, model: tenon.Model, feeds: Arrays) -> int:
    """The floating-point operations in the matrix products of one run, by the plan for exactly these sizes."""
    dims = {
        axis: size
        for port in model.inputs
        for axis, size in zip(port.shape or (), feeds[port.name].shape, strict=True)
        if isinstance(axis, str)
    }
    return int(tenon.compile(case.model.path, dims=dims).plan(json=True)["flops"])


def inspect(case: Case, threads: int) -> Inspection:
    """Holds Tenon to its promise of the same bits, and reads its plan."""
    feeds = load_arrays(case.inputs_path)
    on_one_thread = tenon.compile(case.model.path, threads=1).run(feeds)
    model = tenon.compile(case.model.path, threads=max(threads, 2))
    others = case.model.feeds(case.sizes, seed=1)
    batch = {name: np.concatenate([others[name], array]) for name, array in feeds.items()}
    return Inspection(
        flops=count_flops(case, model, feeds),
        kernels=model.stats.kernels,
        fallback_nodes=model.stats.fallback_nodes,
        same_bits_on_any_threads=same_bits(model.run(feeds), on_one_thread),
        same_bits_in_a_batch=same_bits(model.run(last_sample(feeds)), last_sample(model.run(batch))),
    )

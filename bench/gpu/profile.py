"""Shows the time of each kernel of a model as it runs inside its CUDA graph, from the GPU's own clock."""

import argparse
import functools
import statistics
from collections import defaultdict

import numpy as np
import torch

import tenon
from bench.gpu.timing import Run, latency

RUNS = 20


def kernel_spans(run: Run) -> list[tuple[float, float]]:
    """When each of Tenon's kernels starts and ends in several runs, in microseconds."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as recording:
        for _ in range(RUNS):
            run()
    ranges = (event.time_range for event in recording.events() if event.name == "tenon_kernel")
    return sorted((each.start, each.end) for each in ranges)


def as_text(model: tenon.Model, run: Run) -> str:
    """A row for each kernel. Kernels may overlap, so each is charged from the end of the one before to its own."""
    whole = latency(run) * 1e6
    steps = [step for region in model.plan(json=True)["regions"] for step in region["steps"]]
    steps = [step for step in steps if step["kernel"] is not None]
    spans = kernel_spans(run)
    if not steps or len(spans) != RUNS * len(steps):
        return f"{whole:.1f} us a run, which does not launch each step once; `tenon bench --profile` can follow it\n"
    starts, ends = np.array(spans).reshape(RUNS, len(steps), 2).transpose(2, 0, 1)
    charged = np.median(np.diff(ends, prepend=starts[:, :1]), axis=0)
    times = defaultdict(list)
    for step, time in zip(steps, charged, strict=True):
        times[step["kernel"]].append(time)
    lines = ["kernel  calls  each us  all us  what"]
    for kernel, each in sorted(times.items(), key=lambda item: -sum(item[1])):
        step = next(step for step in steps if step["kernel"] == kernel)
        what = f"{step['generator']} {step['results'][0]['shape']}: {', '.join(dict.fromkeys(step['operations']))}"
        lines.append(f"{kernel:6}{len(each):7}{statistics.mean(each):9.2f}{sum(each):8.1f}  {what[:90]}")
    lines.append(f"{len(steps)} launches take {charged.sum():.1f} us of a run's {whole:.1f} us")
    return "\n".join(lines) + "\n"


def assignment(text: str) -> tuple[str, int]:
    """An argument such as Batch=8."""
    name, _, value = text.partition("=")
    return name, int(value)


def seeded_input(port: tenon.Port) -> torch.Tensor:
    """Normal numbers, or ones for integers, on the GPU."""
    if port.shape is None or not all(isinstance(size, int) for size in port.shape):
        raise SystemExit(f"give each size of {port} with --dim")
    dtype = getattr(torch, port.dtype.name)
    return (torch.randn if dtype.is_floating_point else torch.ones)(port.shape, dtype=dtype, device="cuda")


def main() -> None:
    """The command line."""
    parser = argparse.ArgumentParser(prog="./dev gpu profile", description=__doc__)
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--dim", type=assignment, action="append", default=[], metavar="NAME=SIZE")
    parser.add_argument("--set", type=assignment, action="append", default=[], metavar="CONST=NUMBER")
    parser.add_argument("--precision")
    parser.add_argument("--quantize")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    options = {"precision": arguments.precision, "quantize": arguments.quantize}
    for path in arguments.models:
        model = tenon.compile(path, backend="cuda", dims=dict(arguments.dim), set=dict(arguments.set), **options)
        inputs = {port.name: seeded_input(port) for port in model.inputs if not port.has_default}
        print(f"{path}\n{as_text(model, functools.partial(model.run, inputs))}")


if __name__ == "__main__":
    main()

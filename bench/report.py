"""The figures as Markdown tables, and as JSON."""

import dataclasses
import itertools
import statistics
from collections.abc import Callable, Sequence

from bench.engines import ONNX_RUNTIME, TENON
from bench.measure import FASTER_PEER, Result, Subject, measure_each
from bench.part import Machine, Outcome, Settings, combined

MEBIBYTE = 1 << 20


def table(title: str, header: list[str], rows: list[list[str]]) -> str:
    """A titled table with its figures to the right, or nothing if it has no rows."""
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0]] + ["-" * (width - 1) + ":" for width in widths[1:]]
    lines = []
    for label, *figures in (header, rule, *rows):
        cells = [label.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]
        lines.append(f"| {' | '.join(cells)} |\n")
    return f"\n{title}\n\n{''.join(lines)}"


def measure_rows(
    title: str,
    header: list[str],
    subjects: Sequence[Subject],
    row_of: Callable[[Subject, Settings], tuple[list[str], Outcome]],
    settings: Settings,
) -> Outcome:
    """Prints a table with a row for each subject. One that cannot be measured has none, and fails the part."""
    results = measure_each(subjects, row_of, settings)
    print(table(title, header, [row for row, _ in results]), end="")
    return combined([Outcome(len(results) == len(subjects)), *(outcome for _, outcome in results)])


def peers(results: list[Result]) -> list[str]:
    """What Tenon is compared with: each other engine, and the faster of them case by case."""
    return [*(name for name in results[0].engines if name != TENON.name), FASTER_PEER]


def mean_speedups(results: list[Result]) -> dict[str, dict[str, float]]:
    """For each suite, Tenon's speed over each peer's as a geometric mean over the suite's cases."""
    return {
        suite: {
            peer: statistics.geometric_mean(result.speedup(peer) for result in results if result.suite == suite)
            for peer in peers(results)
        }
        for suite in dict.fromkeys(result.suite for result in results if result.suite)
    }


def latency_table(results: list[Result]) -> str:
    """Latencies, and Tenon's speed as a multiple of each peer's."""
    names = list(results[0].engines)
    rows = [
        [
            result.name if result.suite else f"({result.name})",
            *(f"{figures.seconds * 1e3:#.4g}" for figures in result.engines.values()),
            *(f"{result.speedup(peer):.2f}x" for peer in peers(results)),
        ]
        for result in results
    ]
    for suite, means in mean_speedups(results).items():
        rows.append([f"geometric mean of {suite}", *[""] * len(names), *(f"{mean:.2f}x" for mean in means.values())])
    title = "Median latency in ms, and Tenon's speed over each peer's. A case in brackets is outside the means."
    return table(title, ["case", *names, *(f"over {peer}" for peer in peers(results))], rows)


def rate_table(results: list[Result], machine: Machine) -> str:
    """The rate of the matrix products, and its share of the limit."""
    rows = []
    for result in results:
        rates = [result.inspection.flops / figures.seconds for figures in result.engines.values()]
        cells = [f"{rate / 1e9:.1f} ({rate / machine.flops_per_second:4.0%})" for rate in rates]
        rows.append([result.name, f"{result.inspection.flops / 1e9:.3g}", *cells])
    return table("GFLOP/s, and the share of the machine's limit.", ["case", "GFLOP", *results[0].engines], rows)


def load_table(results: list[Result]) -> str:
    """Tenon's cold compile against ONNX Runtime's creation of a session."""
    rows = []
    for result in results:
        if result.load_seconds:
            ours, theirs = result.load_seconds[TENON.name], result.load_seconds[ONNX_RUNTIME.name]
            kernels = result.inspection.kernels
            rows.append([result.name, str(kernels), f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.2f}x"])
    title = "Seconds from the file to a model that is ready to run, in a fresh process."
    return table(title, ["case", "kernels", TENON.name, ONNX_RUNTIME.name, "ratio"], rows)


def memory_table(results: list[Result]) -> str:
    """Each worker's peak memory."""
    rows = [
        [result.name, *(f"{figures.peak_bytes / MEBIBYTE:.0f}" for figures in result.engines.values())]
        for result in results
    ]
    return table("Peak memory of the whole process, in MiB.", ["case", *results[0].engines], rows)


def growth_table(result: Result) -> str:
    """Peak memory by sequence length, with its slope, which stays level where growth is linear."""
    rows, lengths = [], list[int]()
    for name, peaks in result.peak_bytes_by_length.items():
        lengths = list(peaks)
        slopes = [(peaks[long] - peaks[short]) / (long - short) for short, long in itertools.pairwise(lengths)]
        cells = [f"{peak / MEBIBYTE:.0f}" for peak in peaks.values()]
        rows.append([name, *cells, ", then ".join(f"{slope / 1024:.0f}" for slope in slopes)])
    title = f"Peak memory in MiB of {result.name} at other sequence lengths."
    return table(title, ["length", *map(str, lengths), "KiB for each added position"], rows)


def check_table(results: list[Result]) -> str:
    """Each engine's error, and whether every check passed."""
    rows = [
        [
            result.name,
            *(f"{figures.error:.1e}" for figures in result.engines.values()),
            "; ".join(result.faults()) or "passed",
        ]
        for result in results
    ]
    title = "Difference from PyTorch over its largest output. Checks: 1e-4, no fallback, the same bits."
    return table(title, ["case", *results[0].engines, "checks"], rows)


def as_text(results: list[Result], machine: Machine) -> str:
    """The whole report."""
    versions = ", ".join(f"{name} {figures.version}" for name, figures in results[0].engines.items())
    heading = (
        f"{versions}\n{machine.processor}, {machine.threads} threads: at most "
        f"{machine.flops_per_second / 1e9:.0f} GFLOP/s in f32 and {machine.bytes_per_second / 1e9:.0f} GB/s read\n"
    )
    tables = [latency_table(results), rate_table(results, machine), load_table(results), memory_table(results)]
    return "".join([heading, *tables, *map(growth_table, results), check_table(results)])


def as_json(results: list[Result]) -> dict[str, object]:
    """Every figure, in seconds and bytes."""
    cases = [
        dataclasses.asdict(result)
        | {"speedups": {peer: result.speedup(peer) for peer in peers(results)}, "faults": result.faults()}
        for result in results
    ]
    return {"cases": cases, "mean_speedups": mean_speedups(results)}

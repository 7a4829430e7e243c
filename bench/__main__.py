"""Gets the models, checks every output, times Tenon and its peers in turns, and prints the ratios."""

import argparse
import os
import re
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

import tenon
from bench import chart, record
from bench.part import Machine, Outcome, Part, Settings
from bench.parts import DEFAULT, NAMES, PARTS
from bench.record import Record
from tenon import _core

HEADINGS = {part.name: part.heading for part in PARTS if part.heading}


def positive(text: str) -> int:
    """An argument that counts something."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a number above 0, but got {text}")
    return int(text)


def cases_named(name: str) -> frozenset[str]:
    """The cases that a name stands for."""
    if name not in NAMES:
        raise argparse.ArgumentTypeError(f"{name!r} is not among {', '.join(NAMES)}")
    return NAMES[name]


def output(text: str) -> Path:
    """An argument that names a file to write, which is refused now rather than after the measuring."""
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"expected a file in a folder that exists, but got {text}")
    return path


def parse_arguments(words: Sequence[str] | None) -> argparse.Namespace:
    """The command line."""
    defaults = ", ".join(part.name for part in PARTS if part.is_default)
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        type=cases_named,
        metavar="NAME",
        help=f"all, a part, a model or a case; default: {defaults}",
    )
    add("--threads", type=positive, default=2, help="for every engine; default: 2")
    add("--rounds", type=positive, default=7, help="turns for each engine; default: 7")
    add("--speed-only", action="store_true", help="leave out compile time and the growth of memory")
    add("--json", type=output, metavar="FILE", help="also write the figures to this file")
    add("--chart", type=output, metavar="FILE", help="also draw the speed over each peer in this file, as SVG")
    add(
        "--from",
        dest="saved",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="measure nothing: chart these files of --json",
    )
    arguments = parser.parse_args(words)
    if arguments.saved and (arguments.names or arguments.json or not arguments.chart):
        parser.error("--from needs --chart, and takes no names and no --json")
    return arguments


def measure_machine(threads: int) -> Machine:
    """The processor's name, and the best of a few measurements of its limits."""
    info = Path("/proc/cpuinfo").read_text()
    name = next(iter(re.findall(r"model name\s*: (.*)", info)), os.uname().machine)
    # A virtual machine may give one name to several generations.
    vectors = " with AVX-512" if " avx512f " in info else " with AVX2" if " avx2 " in info else ""
    flops, bandwidths = zip(*(_core.measure_limits(threads) for _ in range(3)), strict=True)
    return Machine(name + vectors, threads, max(flops), max(bandwidths))


def outcome_of(part: Part, settings: Settings) -> Outcome:
    """A part that breaks has failed, and the others still run."""
    try:
        return part.measure(settings)
    except Exception:
        traceback.print_exc()
        return Outcome(passed=False)
    finally:
        sys.stdout.flush()


def measure(arguments: argparse.Namespace) -> Record:
    """Runs the named parts. The JSON file is written after each, so that a run which is stopped keeps its figures."""
    # Workers inherit these. NumPy does none of the timed work, so it needs no threads that could spin.
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", OPENBLAS_NUM_THREADS="1")
    os.environ.pop("OPENBLAS_CORETYPE", None)
    names = frozenset(name for named in arguments.names for name in named) or DEFAULT
    machine = measure_machine(arguments.threads)
    settings = Settings(names, arguments.threads, arguments.rounds, arguments.speed_only, machine)
    run = Record(machine, {"Tenon": f"Tenon {tenon.__version__}"})
    for part in PARTS:
        if part.names & names:
            run.add(part.name, outcome_of(part, settings))
            if arguments.json:
                arguments.json.write_text(record.as_json(run))
    return run


def main(words: Sequence[str] | None = None) -> int:
    """Runs the benchmark. The status is 1 if any check failed, or if the chart could not be drawn."""
    arguments = parse_arguments(words)
    runs = [] if arguments.saved else [measure(arguments)]
    failed = [name for run in runs for name, outcome in run.outcomes.items() if not outcome.passed]
    if failed:
        print(f"\nFailed: {', '.join(failed)}")
    if arguments.chart:
        try:
            records = runs or [record.read(path) for path in arguments.saved]
            arguments.chart.write_text(chart.draw(records, HEADINGS), encoding="utf-8")
        except (OSError, ValueError) as error:
            print(f"./dev bench: error: {error}", file=sys.stderr)
            return 1
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())

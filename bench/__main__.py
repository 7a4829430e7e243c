"""Gets the models, checks every output, times Tenon and its peers in turns, and prints the ratios."""

import argparse
import json
import os
import re
import subprocess
import sys
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import tenon
from bench import report
from bench.cases import CASES, Case
from bench.measure import Settings, measure
from bench.worker import WorkerError
from tenon import _core


def positive(text: str) -> int:
    """An argument that counts something."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a number above 0, but got {text}")
    return int(text)


def cases_named(name: str) -> list[Case]:
    """The case with this name, or all the cases of the model with this name."""
    found = [case for case in CASES if name in {case.name, case.model.name}]
    if not found:
        raise argparse.ArgumentTypeError(f"{name!r} is not among {', '.join(case.name for case in CASES)}")
    return found


def parse_arguments() -> argparse.Namespace:
    """The command line."""
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", type=cases_named, metavar="NAME", help="a model or a case; default: all")
    parser.add_argument("--threads", type=positive, default=2, help="for every engine; default: 2")
    parser.add_argument("--rounds", type=positive, default=7, help="turns for each engine; default: 7")
    parser.add_argument("--speed-only", action="store_true", help="leave out compile time and the growth of memory")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure to this file")
    return parser.parse_args()


def measure_machine(threads: int) -> report.Machine:
    """The processor's name, and the best of a few measurements of its limits."""
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    flops, bandwidths = zip(*(_core.measure_limits(threads) for _ in range(3)), strict=True)
    return report.Machine(names[0] if names else os.uname().machine, threads, max(flops), max(bandwidths))


def main() -> int:
    """Runs the benchmark. The status is 1 if any check failed."""
    arguments = parse_arguments()
    cases = [case for case in CASES if not arguments.names or any(case in named for named in arguments.names)]
    settings = Settings(arguments.threads, arguments.rounds, arguments.speed_only)
    # Workers inherit these. NumPy does none of the timed work, so it needs no threads that could spin.
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", OPENBLAS_NUM_THREADS="1")
    os.environ.pop("OPENBLAS_CORETYPE", None)

    for case in cases:
        if not case.is_prepared():
            subprocess.run([sys.executable, "-m", "bench.prepare", case.model.name], stdout=sys.stderr, check=True)
    machine = measure_machine(settings.threads)
    results = []
    for case in cases:
        print(f"Measuring {case.name}", file=sys.stderr)
        try:
            results.append(measure(case, settings))
        except (tenon.Error, WorkerError, BrokenProcessPool) as error:
            print(f"{case.name} failed: {error}", file=sys.stderr)

    if results:
        print(report.as_text(results, machine), end="")
        if arguments.json:
            arguments.json.write_text(json.dumps(report.as_json(results, machine), indent=2) + "\n")
    if len(results) < len(cases):
        print(f"\n{len(cases) - len(results)} of {len(cases)} cases failed, and are in no table or mean.")
    return int(len(results) < len(cases) or any(result.faults() for result in results))


if __name__ == "__main__":
    sys.exit(main())

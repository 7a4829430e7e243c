"""Gets the models, checks every output, times Tenon and its peers in turns, and prints the ratios."""

import argparse
import dataclasses
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import TypeVar

import tenon
from bench import backends, chat, formulas, language, library, load, mpi, narrow, pytorch, report, startup, training
from bench.cases import CASES, Case
from bench.formulas import FORMULAS, Formula
from bench.measure import Settings, measure
from bench.programs import prepare, race
from bench.programs.jobs import PROGRAMS, Program
from bench.worker import WorkerError
from tenon import _core

Subject = TypeVar("Subject", Case, Formula, Program)
Result = TypeVar("Result")

# The group of each case. That of a model's cases is the model.
GROUPS = {case.name: case.model.name for case in CASES} | {formula.name: "expr" for formula in FORMULAS}
GROUPS |= {name: name for name in ("language", "library", "narrow", "startup", "backends", "load")}
GROUPS |= {"chat": "chat", "perplexity": "perplexity"}
GROUPS |= {program.name: "programs" for program in PROGRAMS} | {job.name: "train" for job in training.JOBS}
GROUPS |= pytorch.GROUPS | mpi.GROUPS


def positive(text: str) -> int:
    """An argument that counts something."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a number above 0, but got {text}")
    return int(text)


def cases_named(name: str) -> list[str]:
    """The name of this case, or those of all the cases of this group."""
    found = [case for case, group in GROUPS.items() if name in {case, group}]
    if not found:
        raise argparse.ArgumentTypeError(f"{name!r} is not among {', '.join(GROUPS)}")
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


def measure_each(
    subjects: list[Subject], measure_one: Callable[[Subject, Settings], Result], settings: Settings
) -> list[Result]:
    """The results of those that could be measured. The others say why not."""
    results = []
    for subject in subjects:
        print(f"Measuring {subject.name}", file=sys.stderr)
        try:
            results.append(measure_one(subject, settings))
        except (tenon.Error, WorkerError, BrokenProcessPool) as error:
            print(f"{subject.name} failed: {error}", file=sys.stderr)
    return results


def main() -> int:
    """Runs the benchmark. The status is 1 if any check failed."""
    arguments = parse_arguments()
    names = {name for named in arguments.names for name in named}
    cases = [case for case in CASES if not names or case.name in names]
    chosen_formulas = [formula for formula in FORMULAS if not names or formula.name in names]
    programs = [program for program in PROGRAMS if not names or program.name in names]
    settings = Settings(arguments.threads, arguments.rounds, arguments.speed_only)
    # Workers inherit these. NumPy does none of the timed work, so it needs no threads that could spin.
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", OPENBLAS_NUM_THREADS="1")
    os.environ.pop("OPENBLAS_CORETYPE", None)

    extras = {"language": language.MINILM_CASES, "library": library.LIBRARY_CASES}
    extras["narrow"] = [each.case for each in narrow.NARROWS]
    extras["backends"] = backends.BACKEND_CASES
    extras["startup"] = startup.STARTUP_CASES + startup.HOT_CASES
    for case in cases + [case for name in extras.keys() & names for case in extras[name]]:
        if not case.is_prepared():
            subprocess.run([sys.executable, "-m", "bench.prepare", case.model.name], stdout=sys.stderr, check=True)
    if programs and not prepare.is_prepared():
        subprocess.run([sys.executable, "-m", "bench.programs.prepare"], stdout=sys.stderr, check=True)
    machine = measure_machine(settings.threads)
    results = measure_each(cases, measure, settings)
    formula_results = measure_each(chosen_formulas, formulas.measure, settings)
    program_results = measure_each(programs, race.measure, settings)

    tables = [report.as_text(results, machine)] if results else []
    tables += [formulas.as_text(formula_results)] if formula_results else []
    tables += [race.as_text(program_results)] if program_results else []
    print("".join(tables), end="")
    if arguments.json and tables:
        figures: dict[str, object] = {"machine": dataclasses.asdict(machine)}
        figures |= report.as_json(results, machine) if results else {}
        figures["formulas"] = [dataclasses.asdict(result) for result in formula_results]
        figures["programs"] = [dataclasses.asdict(result) for result in program_results]
        arguments.json.write_text(json.dumps(figures, indent=2) + "\n")
    count = len(cases) + len(chosen_formulas) + len(programs)
    failed = count - len(results) - len(formula_results) - len(program_results)
    if failed:
        print(f"\n{failed} of {count} cases failed, and are in no table or mean.")
    faults = [result.faults() for result in results] + [result.faults() for result in formula_results]
    faults += [result.faults() for result in program_results]
    is_wrong = "language" in names and not language.measure(settings.threads, settings.rounds)
    if "chat" in names:
        chat.measure_speed(settings.threads, settings.rounds, machine.bytes_per_second)
    is_wrong |= "perplexity" in names and not chat.measure_perplexity(settings.threads)
    is_wrong |= not pytorch.measure(names, settings.threads, settings.rounds)
    is_wrong |= "library" in names and not library.measure(settings.threads, settings.rounds)
    is_wrong |= "narrow" in names and not narrow.measure(settings.threads, settings.rounds)
    is_wrong |= not training.measure(names, settings.threads, settings.rounds)
    is_wrong |= not mpi.measure(names, settings.rounds)
    is_wrong |= "backends" in names and not backends.check()
    is_wrong |= "load" in names and not load.measure(settings.threads)
    if "startup" in names:
        startup.measure(settings.threads, settings.rounds)
    return int(failed > 0 or any(faults) or is_wrong)


if __name__ == "__main__":
    sys.exit(main())

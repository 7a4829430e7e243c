"""Fuzzes the parsers, judges random graphs, and looks for races in the runtime."""

import argparse
import os
import resource
import subprocess
import sys
from pathlib import Path

from tools.fuzz.corpus import CORPORA, LONGEST, ROOT, TESTS, write_corpus

PARTS = [*CORPORA, "graphs", "threads"]
RELEASE = Path(os.environ.get("TENON_BUILD", ROOT / "build" / "release"))
FUZZ = ROOT / "build" / "fuzz"
FAULTS = FUZZ / "faults"
MOST_MEGABYTES = 2048
MOST_SECONDS = 60
TSAN = ["-fsanitize=thread", "-O1", "-g"]


def fuzz_parser(name: str, seconds: int) -> bool:
    """Runs libFuzzer, which adds to the corpus, until the time is up or an input fails."""
    corpus, log = FUZZ / "corpus" / name, FUZZ / f"{name}.log"
    write_corpus(name, corpus)
    flags = {
        "max_total_time": seconds,
        "max_len": LONGEST,
        "timeout": MOST_SECONDS,
        "rss_limit_mb": MOST_MEGABYTES,
        "artifact_prefix": FAULTS / f"{name}-",
        "cross_over": 0,
        "print_final_stats": 1,
    }
    command = [FUZZ / "tests/fuzz/fuzz_parsers", f"--{name}", corpus, *(f"-{key}={flags[key]}" for key in flags)]
    with log.open("w") as output:
        passed = subprocess.run([str(word) for word in command], stderr=output).returncode == 0
    lines = log.read_text(errors="replace").splitlines()
    shown = [line for line in lines if line.startswith("Done") or not (passed or line.startswith(("#", "INFO")))]
    print(*shown, sep="\n")
    return passed


def judge_graphs(first: int, count: int) -> bool:
    """Judges the graphs of so many seeds."""
    program = RELEASE / "tests/fuzz/fuzz_graphs"
    return subprocess.run([program, str(first), str(first + count)], cwd=FAULTS).returncode == 0


def look_for_races() -> bool:
    """Runs under ThreadSanitizer the runtime's tests, and a built model that several threads call at changing sizes."""
    folder = FUZZ / "threads"
    folder.mkdir(exist_ok=True)
    source, flags = ROOT / "src", [*TSAN, f"-I{ROOT / 'src'}", "-I."]
    runtime, tests = sorted(source.glob("runtime/*.c")), sorted(TESTS.glob("runtime/*.cpp"))
    objects = [f"{path.stem}.o" for path in runtime]
    commands: list[list[str | Path]] = [
        ["clang-22", *flags, "-D_GNU_SOURCE", "-c", *runtime],
        ["clang++-22", *flags, "-std=c++20", *tests, *objects, "-lfmt", "-lgtest", "-lgtest_main", "-o", "tests"],
        ["./tests", "--gtest_brief=1"],
        [RELEASE / "tenon", "build", ROOT / "examples/transformer.tn", "--target", "native", "-o", "libmodel.a"],
        ["clang-22", *flags, TESTS / "fuzz/callers.c", "libmodel.a", "-lm", "-o", "callers"],
        ["./callers"],
    ]
    environment = {**os.environ, "CC": " ".join(["clang-22", *TSAN])}
    return all(subprocess.run(command, cwd=folder, env=environment).returncode == 0 for command in commands)


def cpu_seconds() -> float:
    """What the processes that have ended took."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> int:
    """Runs each part, also after one has failed."""
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--seconds", type=int, default=600, help="for each parser (600)")
    parser.add_argument("--graphs", type=int, default=20_000, help="how many (20000)")
    parser.add_argument("--seed", type=int, default=0, help="of the first graph (0)")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(sorted(unknown))}; the parts are {', '.join(PARTS)}")
    if arguments.seconds < 1:
        parser.error("--seconds must be at least 1")

    FAULTS.mkdir(parents=True, exist_ok=True)
    failed = []
    for part in arguments.parts or PARTS:
        start = cpu_seconds()
        if part in CORPORA:
            passed = fuzz_parser(part, arguments.seconds)
        else:
            passed = judge_graphs(arguments.seed, arguments.graphs) if part == "graphs" else look_for_races()
        print(f"{part}: {'clean' if passed else 'FAILED'} after {cpu_seconds() - start:.0f} s of CPU", flush=True)
        failed += [] if passed else [part]
    if failed:
        print(f"failed: {', '.join(failed)}; see {FAULTS}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())

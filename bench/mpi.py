"""Two ranks of one thread against one: training, also against DistributedDataParallel, and decoding a 1B model."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from bench import mpi_rank, training
from bench.part import DISTRIBUTED, Outcome, Ratio, Settings, combined
from bench.report import table

LAUNCHER = "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader"
LAUNCHER += " --mca oob_tcp_if_include lo --timeout 600"

Figures: TypeAlias = dict[str, Any]


def on_two_cores(*command: object) -> str:
    """What the command prints."""
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    words = ["taskset", "--cpu-list", cores, *map(str, command)]
    return subprocess.run(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=True).stdout


def turn(ranks: int, *job: object) -> Figures:
    """Rank 0's figures from a fresh launch, with the greatest peak of any rank."""
    with tempfile.TemporaryDirectory() as folder:
        on_two_cores(*LAUNCHER.split(), "-np", ranks, sys.executable, "-P", "-m", mpi_rank.__name__, folder, *job)
        each = [json.loads(Path(folder, f"{rank}.json").read_text()) for rank in range(ranks)]
    return {**each[0], "peak": max(figures["peak"] for figures in each)}


def in_turns(launches: Mapping[str, tuple[Any, ...]], rounds: int) -> dict[str, Figures]:
    """The last figures of each, with its median time."""
    turns: dict[str, list[Figures]] = {name: [] for name in launches}
    for name in [*launches] * rounds:
        turns[name].append(turn(*launches[name]))
    return {
        name: taken[-1] | {"seconds": statistics.median(each["seconds"] for each in taken)}
        for name, taken in turns.items()
    }


def predicted_seconds(path: Path, split: str, *options: object) -> float:
    """What `tenon plan` says of one rank, or of two under a split."""
    options += "--threads", 1, "--ranks", 1 if split == "none" else 2, "--parallel", split
    plan = on_two_cores(sys.executable, "-P", "-m", "tenon", "plan", path, "--json", *options)
    return float(json.loads(plan)["splits"][split]["predicted_seconds"])


def time_cells(seconds: float, predicted: float | None) -> list[str]:
    """A measured time, its prediction, and how far that is off."""
    if predicted is None:
        return [f"{seconds * 1e3:.1f} ms", "", ""]
    return [f"{seconds * 1e3:.1f} ms", f"{predicted * 1e3:.1f} ms", f"{predicted / seconds - 1:+.0%}"]


def measure_training(rounds: int) -> Outcome:
    """Prints the table, and says whether all had the same losses."""
    with tempfile.TemporaryDirectory() as folder:
        start = Path(folder, "start.safetensors")
        launches = {"Tenon, 1 rank": (1, "tenon", start), "Tenon, 2 ranks": (2, "tenon", start)}
        results = in_turns(launches | {f"{DISTRIBUTED}, 2 ranks": (2, "torch", start)}, rounds)
    alone = results["Tenon, 1 rank"]
    errors = [np.abs(np.divide(each["losses"], alone["losses"]) - 1).max() for each in results.values()]
    job = training.JOBS[0]
    options = ["--train", f"--batch-size={job.batch}", f"--dim=Length={job.feeds()['tokens'].shape[1]}"]
    options += [f"--set={name}={value}" for name, value in (job.sizes or {}).items()]
    predictions = [predicted_seconds(training.EXAMPLES / "gpt.tn", split, *options) for split in ("none", "data")]
    rows = [
        [name, *time_cells(each["seconds"], predicted), f"{alone['seconds'] / each['seconds']:.2f}x", f"{error:.0e}"]
        for (name, each), predicted, error in zip(results.items(), [*predictions, None], errors, strict=True)
    ]
    header = ["", "step", "predicted", "off by", "speed", "error"]
    print(table("Training the small GPT, with one thread a rank", header, rows), end="")
    speed = results[f"{DISTRIBUTED}, 2 ranks"]["seconds"] / results["Tenon, 2 ranks"]["seconds"]
    return Outcome(bool(max(errors) <= training.TOLERANCE), [Ratio("mpi-train", DISTRIBUTED, speed)])


def measure_decoding(rounds: int) -> Outcome:
    """Prints the table, and says whether the splits gave the logits of one rank."""
    from bench import gguf_files

    path = gguf_files.model_file("llama1b", "Q8_0")
    ranks = {"none": 1, "tensor": 2, "pipeline": 2}
    results = in_turns({split: (count, "decode", path, split) for split, count in ranks.items()}, rounds)
    alone = results["none"]
    rows, errors = [], {}
    for split, each in results.items():
        times = time_cells(each["seconds"], predicted_seconds(path, split, f"--set=context={mpi_rank.CONTEXT}"))
        errors[split] = np.abs(np.subtract(each["logits"], alone["logits"])).max() / np.abs(alone["logits"]).max()
        peaks = f"{each['peak'] / 1e6:.0f} MB", f"{each['peak'] / alone['peak']:.0%}"
        rows.append([split, str(ranks[split]), *times, *peaks, f"{errors[split]:.0e}"])
    header = ["split", "ranks", "token", "predicted", "off by", "peak of a rank", "of one rank's", "error"]
    print(table(f"Decoding with {path.stem}, with one thread a rank", header, rows), end="")
    return Outcome(not any(errors.values()))


CASES = {"mpi-train": measure_training, "mpi-decode": measure_decoding}


def measure(settings: Settings) -> Outcome:
    """Prints the chosen tables."""
    return combined([measure_one(settings.rounds) for name, measure_one in CASES.items() if name in settings.names])

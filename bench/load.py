"""One model under load: many callers, crowded processors, idleness, and jobs ten times the usual size."""

import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np

import tenon
from bench.cases import Arrays
from bench.part import Outcome, Settings
from bench.report import table
from bench.worker import SPAWN, in_fresh_process, status_bytes

PROGRAM = Path(__file__).resolve().parents[1] / "examples" / "transformer.tn"
CALLERS = 8
RUNS = 100_000
PARTS = 10  # Memory is read after each.
MOST_GROWTH = 16 << 20
USUAL = {"depth": 2, "batch": 8, "length": 512}


def tokens(batch: int, length: int) -> Arrays:
    """Seeded inputs."""
    return {"tokens": np.random.default_rng([batch, length]).integers(0, 256, (batch, length))}


def many_callers(threads: int) -> tuple[int, list[int]]:
    """The runs whose bits differ from those of a lone caller, and the resident memory as the runs go on."""
    feeds = [tokens(batch, length) for batch in (1, 2, 3) for length in range(1, 17)]
    alone = tenon.compile(PROGRAM, threads=1, disable_pass="specialize")
    expected = [alone.run(each)["logits"].tobytes() for each in feeds]
    model = tenon.compile(PROGRAM, threads=threads)

    def call(seed: int) -> int:
        chosen = np.random.default_rng(seed).integers(0, len(feeds), RUNS // PARTS // CALLERS)
        return sum(model.run(feeds[index])["logits"].tobytes() != expected[index] for index in chosen)

    wrong, resident = 0, []
    with ThreadPoolExecutor(CALLERS) as pool:
        for part in range(PARTS):
            wrong += sum(pool.map(call, range(part * CALLERS, (part + 1) * CALLERS)))
            resident.append(status_bytes("VmRSS"))
    return wrong, resident


def runs_a_second(threads: int, processors: list[int], start: float) -> float:
    """Over two seconds from the time `start`, on those processors."""
    os.sched_setaffinity(0, processors)
    model, feeds = tenon.compile(PROGRAM, threads=threads, disable_pass="specialize"), tokens(1, 128)
    time.sleep(max(start - time.time(), 0))
    runs, end = 0, time.perf_counter() + 2
    while time.perf_counter() < end:
        model.run(feeds)
        runs += 1
    return runs / 2


def crowded(processes: int, threads: int, processors: int) -> float:
    """The runs a second of all those processes together."""
    chosen, start = sorted(os.sched_getaffinity(0))[:processors], time.time() + 1.5
    with ProcessPoolExecutor(processes, SPAWN) as pool:
        return sum(pool.map(runs_a_second, *([each] * processes for each in (threads, chosen, start))))


def idle_seconds(threads: int) -> float:
    """The processor time of a process in a second that starts 10 ms after a run."""
    model = tenon.compile(PROGRAM, threads=threads)
    model.run(tokens(1, 128))
    time.sleep(0.01)
    before = time.process_time()
    time.sleep(1)
    return time.process_time() - before


def costs(threads: int, depth: int, batch: int, length: int) -> tuple[float, float, float, float]:
    """The time to compile, the time of a run, its operations, and the memory that both add to the process."""
    before, start = status_bytes("VmRSS"), time.perf_counter()
    model = tenon.compile(PROGRAM, threads=threads, set={"depth": depth, "context": length}, no_cache=True)
    compiling, feeds, times = time.perf_counter() - start, tokens(batch, length), []
    for _ in range(3):
        start = time.perf_counter()
        model.run(feeds)
        times.append(time.perf_counter() - start)
    width = 128
    operations = 2 * batch * length * width * (depth * (12 * width + length) + 256)
    return compiling, statistics.median(times), operations, status_bytes("VmHWM") - before


def measure(settings: Settings) -> Outcome:
    """Prints the figures, and says whether every answer was right and memory stayed flat."""
    threads = settings.threads
    wrong, resident = in_fresh_process(many_callers, threads)
    print(f"\n{CALLERS} callers, {RUNS} runs at changing shapes: {wrong} differ from a lone caller's")
    print("Resident MiB after each tenth:", *(f"{each / 2**20:.0f}" for each in resident))
    print(f"An idle model takes {1e3 * in_fresh_process(idle_seconds, threads):.2f} ms of processor time in a second")

    crowds = [(1, 1, 1), (1, 2, 1), (1, 2, 2), (2, 1, 2), (2, 2, 2)]
    rows = [[*map(str, crowd), f"{crowded(*crowd):.0f}"] for crowd in crowds]
    print(table("Crowded processors", ["processes", "threads of each", "processors", "runs a second"], rows), end="")

    usual = in_fresh_process(costs, threads, **USUAL)
    rows = []
    for name, size in USUAL.items():
        larger = in_fresh_process(costs, threads, **(USUAL | {name: 10 * size}))
        rows.append([name, *(f"{one / other:.1f}x" for one, other in zip(larger, usual, strict=True))])
    print(table("Ten times the usual", ["", "compiling", "a run", "its operations", "memory"], rows), end="")
    return Outcome(wrong == 0 and resident[-1] - resident[PARTS // 2] <= MOST_GROWTH)

"""Measures language models against llama.cpp on the same GGUF files: speed, memory and perplexity."""

import functools
import os
import statistics
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

import tenon
from bench import llama_cpp
from bench.measure import PAUSE_SECONDS
from bench.part import LLAMA_CPP, Outcome, Ratio, Settings
from bench.worker import SPAWN, in_fresh_process, status_bytes
from tenon import _core

ENGINES = ("Tenon", LLAMA_CPP)
CONTEXT = 1024
PROMPT = 512
STEPS = 64
WARM_UP = 8  # Steps, and tokens of a prompt.
WINDOW = 512  # Of perplexity, of which the second half counts, as in llama.cpp's own tool.
TEXT = Path("/usr/share/common-licenses/GPL-3")
PERPLEXITY_TOLERANCE = 0.01
SETTINGS: list[dict[str, str]] = [{}, *({"kv_cache": kind} for kind in ("f16", "int8", "int4"))]
SETTINGS += [{"quantize": kind} for kind in ("int8", "fp8", "int4", "int2", "ternary")]


@functools.cache
def loaded(engine: str, path: Path, threads: int) -> Any:
    """The engine's decoder in this process."""
    if engine == "Tenon":
        return _core.Decoder(tenon.compile(path, threads=threads, set={"context": CONTEXT}), CONTEXT)
    return llama_cpp.Decoder(path, CONTEXT, threads)


def seconds_to_answer(decoder: Any, prompt: list[int], steps: int) -> float:
    """From an empty cache, the time of greedy steps after the prompt; without steps, that of the prompt."""
    if isinstance(decoder, _core.Decoder):
        decoder.forget()
        decoder.begin(prompt, [], steps + 1, 0.0, 0, 1.0, 0)
        decoder.advance(steps + 1)
        return decoder.usage.step_seconds if steps else decoder.usage.prompt_seconds
    decoder.reset()
    start = time.perf_counter()
    logits = decoder.feed(prompt)
    start = time.perf_counter() if steps else start
    for _ in range(steps):
        logits = decoder.feed([int(logits.argmax())])
    return time.perf_counter() - start


def turn(engine: str, path: Path, threads: int, steps: int = STEPS, length: int = PROMPT) -> tuple[float, float, float]:
    """Tokens a second when decoding and in a prompt, and this process's peak memory in MB."""
    decoder = loaded(engine, path, threads)
    decoding = steps / seconds_to_answer(decoder, [1], steps)
    prompt = length / seconds_to_answer(decoder, list(range(1000, 1000 + length)), 0)
    return decoding, prompt, status_bytes("VmHWM") / 1e6


def race(path: Path, threads: int, rounds: int, bandwidth: float) -> list[Ratio]:
    """Prints the row of one file, and gives its ratios in decoding and in a prompt."""
    turns: dict[str, list[tuple[float, float, float]]] = {engine: [] for engine in ENGINES}
    with ExitStack() as stack:
        pools = {engine: stack.enter_context(ProcessPoolExecutor(1, SPAWN)) for engine in ENGINES}
        for engine in ENGINES:
            pools[engine].submit(turn, engine, path, threads, WARM_UP, WARM_UP).result()
        for engine in ENGINES * rounds:
            time.sleep(PAUSE_SECONDS)
            turns[engine].append(pools[engine].submit(turn, engine, path, threads).result())
    ours, theirs = ([statistics.median(figure) for figure in zip(*turns[name], strict=True)] for name in ENGINES)
    pairs = "".join(f"{one:>10.1f}{other:>10.1f}{one / other:>7.2f}" for one, other in zip(ours, theirs, strict=True))
    print(f"{path.stem:<16}{pairs}{ours[0] * path.stat().st_size / bandwidth:>11.0%}", flush=True)
    return [
        Ratio(f"{path.stem} {job}", LLAMA_CPP, ours[index] / theirs[index])
        for index, job in enumerate(("decoding", "prompt"))
    ]


def surprise(logits: npt.NDArray[np.float32], tokens: Sequence[int]) -> float:
    """The mean negative log-likelihood of each token under its row of logits."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    return float(np.mean(np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(tokens)), tokens]))


def perplexity(engine: str, path: Path, tokens: list[int], threads: int, options: Mapping[str, Any]) -> float:
    """Over each whole window of the tokens."""
    if engine == "Tenon":
        model = tenon.compile(path, threads=threads, set={"context": WINDOW, "all_logits": "true"}, **options)
    else:
        decoder = llama_cpp.Decoder(path, WINDOW, threads)
    losses = []
    for start in range(0, len(tokens) - WINDOW + 1, WINDOW):
        window = tokens[start : start + WINDOW]
        if engine == "Tenon":
            logits = model.run({"ids": window, "start": 0})["logits"][WINDOW // 2 :]
        else:
            decoder.reset()
            logits = decoder.feed(window, WINDOW // 2)
        losses.append(surprise(logits[:-1], window[WINDOW // 2 + 1 :]))
    return float(np.exp(np.mean(losses)))


def files_of(model: str) -> list[Path]:
    """The model in each type of file. It makes those that the cache lacks, and builds llama.cpp."""
    # The workers import this module, and their memory must not count these packages.
    from bench import gguf_files

    llama_cpp.build(len(os.sched_getaffinity(0)))
    return [gguf_files.model_file(model, kind) for kind in llama_cpp.FILE_TYPES]


def measure_perplexity(settings: Settings) -> Outcome:
    """Prints the table, and says whether Tenon's is close to llama.cpp's on each file."""
    from bench import gguf_files

    threads = settings.threads
    folder, files = gguf_files.smollm_folder(), files_of("smollm")
    tokens = tenon.LanguageModel(folder).tokenizer.encode(" ".join(TEXT.read_text().split())).ids
    print(
        f"\nPerplexity on {TEXT.name}, {len(tokens)} tokens\n{'':<32}{'Tenon':>10}{'llama.cpp':>11}{'ratio':>8}",
        flush=True,
    )
    ratios = []
    for path in files:
        ours, theirs = (in_fresh_process(perplexity, engine, path, tokens, threads, {}) for engine in ENGINES)
        ratios.append(ours / theirs)
        print(f"{path.stem:<32}{ours:>10.3f}{theirs:>11.3f}{ratios[-1]:>8.4f}", flush=True)
    for options in SETTINGS:
        name = " ".join(["smollm", *(f"{key}={value}" for key, value in options.items())])
        print(f"{name:<32}{perplexity('Tenon', folder, tokens, threads, options):>10.3f}", flush=True)
    is_right = max(ratios) <= 1 + PERPLEXITY_TOLERANCE
    if not is_right:
        print(f"\nA perplexity is more than {PERPLEXITY_TOLERANCE:.0%} above llama.cpp's.")
    return Outcome(is_right)


def measure_speed(settings: Settings) -> Outcome:
    """Prints the table of speed and memory."""
    threads, bandwidth = settings.threads, settings.machine.bytes_per_second
    files = files_of("smollm") + files_of("llama1b")
    print(f"\nOn {threads} threads, which read {bandwidth / 1e9:.1f} GB/s from memory")
    print(f"{'':<16}{'decoding, tokens/s':>27}{'prompt, tokens/s':>27}{'peak MB':>27}")
    print(f"{'file':<16}{'     Tenon llama.cpp  ratio' * 3}{'bandwidth':>11}", flush=True)
    ratios = [ratio for path in files for ratio in race(path, threads, settings.rounds, bandwidth)]
    return Outcome(passed=True, ratios=ratios)

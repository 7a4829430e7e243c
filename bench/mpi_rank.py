"""One rank of a turn of the MPI benchmark. It writes its figures as JSON into a folder.

Each job imports only what it needs, since the peak of memory is among them.
"""

import json
import os
import re
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

RANK = int(os.environ.get("OMPI_COMM_WORLD_RANK", "0"))
RANKS = int(os.environ.get("OMPI_COMM_WORLD_SIZE", "1"))
WARM_UP_SECONDS = 2.0
STEPS = 20
CONTEXT = 1024
# The cache then holds 128 tokens on average, as the cost model takes it to.
PROMPT = 96
TOKENS = 64


def median_seconds(action: Callable[[], object], count: int) -> float:
    """Of so many calls."""
    return statistics.median(timeit.repeat(action, number=1, repeat=count))


def time_steps(step: Callable[[], float], slowest: Callable[[float], float]) -> dict[str, Any]:
    """The first losses, and the median time of a step. `slowest` gives the greatest of the ranks' numbers."""
    losses = [step() for _ in range(3)]
    start = time.perf_counter()
    while slowest(time.perf_counter() - start) < WARM_UP_SECONDS:
        step()
    return {"seconds": median_seconds(step, STEPS), "losses": losses}


def train_tenon(start: str) -> dict[str, Any]:
    """The small GPT, whose first weights it writes to `start`."""
    import tenon
    from bench import training

    job = training.JOBS[0]
    trainer = tenon.Trainer(
        training.EXAMPLES / "gpt.tn",
        set=job.sizes or {},
        threads=1,
        optimizer="adamw(lr = 1e-3, weight_decay = 0.1)",
        schedule="constant()",
        parallel="data",
    )
    if RANK == 0:
        trainer.save(start)
    feeds = job.feeds()
    return time_steps(lambda: trainer.step(feeds), lambda x: max(map(float, tenon.distributed.gather(b"%f" % x))))


def train_torch(start: str) -> dict[str, Any]:
    """The same steps with DistributedDataParallel, over gloo on the loopback interface."""
    import torch
    from safetensors.torch import load_file

    from bench import training
    from bench.training_networks import GPT

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.FileStore("store", RANKS), rank=RANK, world_size=RANKS
    )
    job = training.JOBS[0]
    module = GPT(**(job.sizes or {}))
    module.load_state_dict(load_file(start))
    shared = torch.nn.parallel.DistributedDataParallel(module, gradient_as_bucket_view=True)
    optimizer = torch.optim.AdamW(module.parameters(), 1e-3, weight_decay=0.1, fused=True)
    batch = [torch.from_numpy(array).chunk(RANKS)[RANK] for array in job.feeds().values()]

    def step() -> float:
        loss = shared(*batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(module.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.detach())

    def gathered(number: float) -> list[float]:
        numbers = [0.0] * RANKS
        torch.distributed.all_gather_object(numbers, number)
        return numbers

    figures = time_steps(step, lambda number: max(gathered(number)))
    figures["losses"] = [statistics.mean(gathered(loss)) for loss in figures["losses"]]
    torch.distributed.destroy_process_group()
    return figures


def decode(path: str, split: str) -> dict[str, Any]:
    """The median time of a token after a prompt, and the logits of the prompt."""
    import tenon
    from tenon import _core

    model = tenon.compile(path, threads=1, set={"context": CONTEXT}, parallel=split)
    prompt = list(range(1000, 1000 + PROMPT))
    decoder = _core.Decoder(model, CONTEXT)
    decoder.begin(prompt, [], TOKENS + 1, 0.0, 0, 1.0, 0)
    decoder.advance(1)
    seconds = median_seconds(lambda: decoder.advance(1), TOKENS)
    logits = model.run({"ids": prompt[:1], "start": 0})["logits"][0, ::64]
    return {"seconds": seconds, "logits": logits.tolist()}


def main(folder: str, job: str, *arguments: str) -> None:
    """Does the job in the folder, which is new for each turn."""
    jobs: dict[str, Callable[..., dict[str, Any]]] = {"tenon": train_tenon, "torch": train_torch, "decode": decode}
    os.chdir(folder)
    figures = jobs[job](*arguments)
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    Path(f"{RANK}.json").write_text(json.dumps(figures | {"peak": int(kibibytes) * 1024}))


if __name__ == "__main__":
    main(*sys.argv[1:])

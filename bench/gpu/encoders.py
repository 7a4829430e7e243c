"""BERT encoders with seeded weights in bf16: Tenon against `torch.compile`, each engine in a process of its own."""

import multiprocessing
import statistics
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import torch

import tenon
from bench.gpu import profile
from bench.gpu.timing import Run, awaited, latency, relative_error

PROGRAM = Path(__file__).resolve().parents[2] / "examples" / "bert.tn"
BATCH, LENGTH = 1, 128
PEERS = ["default", "reduce-overhead"]
MOST_ERROR = 0.03


@dataclass(frozen=True)
class Encoder:
    """The sizes of one."""

    name: str
    width: int
    depth: int


ENCODERS = [Encoder("minilm", 384, 6), Encoder("bert-base", 768, 12)]


def seeded(encoder: Encoder) -> tuple[torch.nn.Module, dict[str, torch.Tensor]]:
    """The module in f32 and its inputs, on the GPU."""
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": encoder.width, "intermediate_size": 4 * encoder.width, "num_hidden_layers": encoder.depth}
    config = transformers.BertConfig(num_attention_heads=12, **sizes)
    with torch.device("cuda"):
        module = transformers.BertModel(config, add_pooling_layer=False).eval().requires_grad_(False)
        for parameter in module.parameters():
            if parameter.ndim == 1:
                parameter.add_(torch.randn_like(parameter), alpha=0.02)
        ids = torch.randint(1, config.vocab_size, (BATCH, LENGTH))
    return module, {"input_ids": ids, "attention_mask": torch.ones_like(ids), "token_type_ids": torch.zeros_like(ids)}


def compile_with_tenon(encoder: Encoder, module: torch.nn.Module) -> tenon.Model:
    """The module's weights in the example program, at the sizes that the peer is compiled for too."""
    from safetensors.torch import save_file

    sizes = {"width": encoder.width, "hidden": 4 * encoder.width, "depth": encoder.depth}
    with tempfile.TemporaryDirectory() as folder:
        weights = Path(folder) / "weights.safetensors"
        save_file(module.state_dict(), weights)
        dims = {"Batch": BATCH, "Length": LENGTH}
        return tenon.compile(PROGRAM, backend="cuda", precision="bf16", weights=weights, set=sizes, dims=dims)


class Worker:
    """What a process holds between calls."""

    run: Run
    model: tenon.Model


def start(encoder: Encoder, engine: str) -> float:
    """Compiles in this process, and gives the error against PyTorch in f32."""
    torch.set_grad_enabled(False)
    module, inputs = seeded(encoder)
    wanted = module(**inputs).last_hidden_state
    if engine == "tenon":
        Worker.model = compile_with_tenon(encoder, module)
        Worker.run = lambda: Worker.model.run(inputs)["last_hidden_state"]
    else:
        compiled = torch.compile(module.bfloat16(), mode=engine, dynamic=False)
        Worker.run = awaited(lambda: compiled(**inputs).last_hidden_state)
    for _ in range(3):
        Worker.run()
    return relative_error(Worker.run(), wanted)


def take_turn() -> float:
    """Times this process's engine."""
    return latency(Worker.run)


def profile_text() -> str:
    """Where Tenon's time goes in this process."""
    return profile.as_text(Worker.model, Worker.run)


def measure(encoders: Sequence[Encoder], rounds: int, *, with_peers: bool, with_profile: bool) -> bool:
    """Prints a table, and tells whether Tenon's results were right."""
    engines = ["tenon", *PEERS] if with_peers else ["tenon"]
    context = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        pools = {
            (encoder, engine): stack.enter_context(ProcessPoolExecutor(1, context))
            for encoder in encoders
            for engine in engines
        }
        # All compile at once, and then they take turns.
        starts = {key: pool.submit(start, *key) for key, pool in pools.items()}
        errors = {key: started.result() for key, started in starts.items()}
        turns = [{key: pool.submit(take_turn).result() for key, pool in pools.items()} for _ in range(rounds)]
        times = {key: statistics.median(turn[key] for turn in turns) for key in pools}
        print(f"{f'bf16, {BATCH} x {LENGTH}':<12}", *(f"{each:>24}" for each in engines), "  speed-up" * with_peers)
        for encoder in encoders:
            cells = [f"{times[encoder, each] * 1e6:8.1f} us, error {errors[encoder, each]:.4f}" for each in engines]
            best = [min(times[encoder, peer] for peer in PEERS)] if with_peers else []
            print(f"{encoder.name:<12}", *cells, *(f"{time / times[encoder, 'tenon']:9.2f}" for time in best))
        for encoder in encoders if with_profile else []:
            print(f"{encoder.name}\n{pools[encoder, 'tenon'].submit(profile_text).result()}")
    return all(errors[encoder, "tenon"] < MOST_ERROR for encoder in encoders)

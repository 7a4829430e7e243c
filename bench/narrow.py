"""Measures models whose products are in 8-bit integers or in bf16, against a peer that computes in the same type."""

import functools
import shutil
import statistics
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import tenon
from bench import report
from bench.cases import CACHE, CASES, Arrays, Case, load_arrays
from bench.check import same_bits
from bench.engines import ONNX_RUNTIME, TENON, Engine, load_openvino, load_tenon
from bench.measure import time_in_turns
from bench.worker import Loaded, Worker, in_fresh_process

# How much further from PyTorch's f32 outputs Tenon may be than its peer is.
ERROR_RATIO = 1.25
CALIBRATION_IMAGES = 4


def download_minilm(_: Case, path: Path) -> None:
    """The published file, whose activations are quantised as it runs."""
    import huggingface_hub

    shutil.copyfile(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"), path)


def quantize_statically(case: Case, path: Path) -> None:
    """The QDQ form on which ONNX Runtime is fastest on x86: u8 activations, and i8 weights by channel."""
    from onnxruntime import quantization

    samples = (case.model.feeds(case.sizes, seed) for seed in range(CALIBRATION_IMAGES))

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> Arrays | None:
            return next(samples, None)

    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(case.model.path, path, Reader(), per_channel=True, activation_type=unsigned)


@dataclass(frozen=True)
class Narrow:
    """A case of the f32 suite in another type. `make` writes its file, if that is not the case's own."""

    base: str
    form: str
    peers: tuple[Engine, ...]
    make: Callable[[Case, Path], None] | None = None
    precision: str = "f32"

    @property
    def case(self) -> Case:
        """The f32 case, which gives the inputs and the outputs to come close to."""
        return next(case for case in CASES if case.name == self.base)

    @property
    def path(self) -> Path:
        """Where the ONNX file is kept."""
        return CACHE / "narrow" / f"{self.case.model.name}-{self.form}.onnx" if self.make else self.case.model.path


OPENVINO_BF16 = tuple(
    Engine("OpenVINO", "openvino", functools.partial(load_openvino, static=static, precision="bf16"))
    for static in (True, False)
)
NARROWS = (
    Narrow("minilm-1x16", "int8", (ONNX_RUNTIME,), download_minilm),
    Narrow("minilm-1x128", "int8", (ONNX_RUNTIME,), download_minilm),
    Narrow("minilm-8x128", "int8", (ONNX_RUNTIME,), download_minilm),
    Narrow("resnet50-1", "qdq", (ONNX_RUNTIME,), quantize_statically),
    Narrow("resnet50-8", "qdq", (ONNX_RUNTIME,), quantize_statically),
    Narrow("bert-1x128", "bf16", OPENVINO_BF16, precision="bf16"),
)


def typical_error(outputs: Arrays, expected: Arrays) -> float:
    """The greatest root mean square of an output's differences, over that of its expected values."""
    errors = [np.linalg.norm(outputs[name] - array) / np.linalg.norm(array) for name, array in expected.items()]
    return float(np.max(errors))


def run_alone(narrow: Narrow) -> Arrays:
    """Tenon's outputs on one thread, with nothing left to the interpreter."""
    model = tenon.compile(narrow.path, threads=1, precision=narrow.precision, no_fallback=True)
    return dict(model.run(load_arrays(narrow.case.inputs_path)))


def measure_one(narrow: Narrow, threads: int, rounds: int) -> list[str]:
    """The row of the table, whose last cell is "passed" or the check that failed."""
    if narrow.make and not narrow.path.exists():
        narrow.path.parent.mkdir(exist_ok=True)
        partial = narrow.path.with_suffix(".partial.onnx")
        in_fresh_process(narrow.make, narrow.case, partial)
        partial.rename(narrow.path)
    feeds, expected = load_arrays(narrow.case.inputs_path), load_arrays(narrow.case.expected_path)
    ours = Engine(TENON.name, TENON.module, functools.partial(load_tenon, precision=narrow.precision))
    with ExitStack() as stack:
        workers = [stack.enter_context(Worker(engine, narrow.path, feeds, threads)) for engine in (ours, *narrow.peers)]
        outputs = {worker: worker.call(Loaded.outputs) for worker in workers}
        seconds = {worker: statistics.median(turns) for worker, turns in time_in_turns(workers, rounds).items()}
    own, peer = workers[0], min(workers[1:], key=seconds.__getitem__)
    own_error, peer_error = (typical_error(outputs[worker], expected) for worker in (own, peer))
    checks = {
        "too far from PyTorch": own_error <= ERROR_RATIO * peer_error,
        "the bits depend on the threads": same_bits(outputs[own], in_fresh_process(run_alone, narrow)),
    }
    speed = [f"{seconds[own] * 1e3:#.4g}", f"{seconds[peer] * 1e3:#.4g}", f"{seconds[peer] / seconds[own]:.2f}x"]
    verdict = "; ".join(fault for fault, passed in checks.items() if not passed) or "passed"
    return [f"{narrow.base} {narrow.form}", peer.engine.name, *speed, f"{own_error:.1e}", f"{peer_error:.1e}", verdict]


def measure(threads: int, rounds: int) -> bool:
    """Prints the table, and says whether every check passed."""
    rows = [measure_one(narrow, threads, rounds) for narrow in NARROWS]
    title = "Median latency in ms in 8-bit integers and bf16, and the typical difference from PyTorch in f32."
    header = ["case", "peer", "Tenon", "peer's", "speed", "Tenon's error", "peer's error", "checks"]
    print(report.table(title, header, rows), end="")
    return all(row[-1] == "passed" for row in rows)

"""Measures models whose products are in 8-bit integers or in bf16, against a peer that computes in the same type."""

import functools
import shutil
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
from bench.measure import median_seconds, prepare_cases
from bench.part import Outcome, Ratio, Settings
from bench.worker import Loaded, Worker, in_fresh_process

# How much further from PyTorch's f32 outputs Tenon may be than its peer is.
ERROR_RATIO = 1.25
# Without instructions for bf16, OpenVINO computes in f32, and its error is then no yardstick for Tenon's.
F32_ERROR = 1e-5
MOST_BF16_ERROR = 1e-2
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
    def name(self) -> str:
        """As in "resnet50-1 qdq"."""
        return f"{self.base} {self.form}"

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


def measure_one(narrow: Narrow, settings: Settings) -> tuple[list[str], Outcome]:
    """The row of the table, whose last cell is "passed" or the check that failed."""
    threads = settings.threads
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
        seconds = dict(zip(workers, median_seconds(workers, settings.rounds), strict=True))
    own, peer = workers[0], min(workers[1:], key=seconds.__getitem__)
    own_error, peer_error = (typical_error(outputs[worker], expected) for worker in (own, peer))
    is_peer_f32 = narrow.precision == "bf16" and peer_error < F32_ERROR
    checks = {
        "too far from PyTorch": own_error <= (MOST_BF16_ERROR if is_peer_f32 else ERROR_RATIO * peer_error),
        "the bits depend on the threads": same_bits(outputs[own], in_fresh_process(run_alone, narrow)),
    }
    ratio = Ratio(narrow.name, peer.engine.name, seconds[peer] / seconds[own])
    speed = [f"{seconds[own] * 1e3:#.4g}", f"{seconds[peer] * 1e3:#.4g}", f"{ratio.speed:.2f}x"]
    verdict = "; ".join(fault for fault, passed in checks.items() if not passed) or "passed"
    row = [
        narrow.name,
        ratio.peer + (" in f32" if is_peer_f32 else ""),
        *speed,
        f"{own_error:.1e}",
        f"{peer_error:.1e}",
        verdict,
    ]
    return row, Outcome(all(checks.values()), [ratio])


def measure(settings: Settings) -> Outcome:
    """Prints the table."""
    prepare_cases(narrow.case for narrow in NARROWS)
    title = "Median latency in ms in 8-bit integers and bf16, and the typical difference from PyTorch in f32."
    header = ["case", "peer", "Tenon", "peer's", "speed", "Tenon's error", "peer's error", "checks"]
    return report.measure_rows(title, header, NARROWS, measure_one, settings)

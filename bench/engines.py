"""Tenon and its peers behind one interface. A new peer is one function and one entry in `ENGINES`."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.cases import Arrays


@dataclass(frozen=True)
class Session:
    """A loaded model. Only `run` is timed, and `name_outputs` makes arrays by name of whatever it returns."""

    run: Callable[[], Any]
    name_outputs: Callable[[Any], Arrays]


@dataclass(frozen=True)
class Engine:
    """One configuration of a runtime. Of those that share a name, the fastest on each case is reported."""

    name: str
    module: str  # Imported before any clock starts, and passed to `load`.
    load: Callable[[Any, Path, Arrays, int], Session]
    configuration: str = ""

    def imported(self) -> Any:
        """The runtime's Python module."""
        return importlib.import_module(self.module)


def load_tenon(tenon: Any, path: Path, feeds: Arrays, threads: int, *, precision: str | None = None) -> Session:
    """Tenon as it comes: one compilation for every size of input."""
    model = tenon.compile(path, threads=threads, precision=precision)
    return Session(functools.partial(model.run, feeds), dict)


def load_onnxruntime(ort: Any, path: Path, feeds: Arrays, threads: int) -> Session:
    """ONNX Runtime with all its graph optimisations."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return Session(functools.partial(session.run, names, feeds), lambda results: dict(zip(names, results, strict=True)))


def load_openvino(ov: Any, path: Path, feeds: Arrays, threads: int, *, static: bool, precision: str = "f32") -> Session:
    """OpenVINO tuned for latency, copying neither inputs nor outputs."""
    core = ov.Core()
    model = core.read_model(path)
    if static:
        model.reshape({name: list(array.shape) for name, array in feeds.items()})
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": threads}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return Session(
        functools.partial(request.infer, feeds, share_inputs=True, share_outputs=True),
        lambda results: {name: array for port, array in results.items() for name in port.get_names()},
    )


def require_vector_code(cache: Path) -> None:
    """Refuses an Inductor that has left only scalar code in its cache."""
    if not any("at::vec::Vectorized" in source.read_text() for source in cache.rglob("*.cpp")):
        raise RuntimeError("Inductor wrote no vector code, so it would be no fair peer")


TENON = Engine("Tenon", "tenon", load_tenon)
ONNX_RUNTIME = Engine("ONNX Runtime", "onnxruntime", load_onnxruntime)
ENGINES = (
    TENON,
    ONNX_RUNTIME,
    Engine("OpenVINO", "openvino", functools.partial(load_openvino, static=True), "static shapes"),
    Engine("OpenVINO", "openvino", functools.partial(load_openvino, static=False), "dynamic shapes"),
)

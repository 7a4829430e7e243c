"""Checks that real models give the interpreter's outputs through MLIR, PyTorch and Triton. Nothing is timed."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import tenon
from bench.cases import CASES, Arrays, Case, load_arrays
from bench.check import TOLERANCE, relative_error
from bench.measure import prepare_cases
from bench.part import Outcome, Settings

BACKEND_CASES = [case for case in CASES if case.name in {"minilm-1x16", "resnet18-1"}]


def through_mlir(case: Case, feeds: Arrays) -> Arrays:
    """The outputs of the mlir back end."""
    return tenon.compile(case.model.path, backend="mlir", no_fallback=True).run(feeds)


def through_script(kind: str, case: Case, feeds: Arrays) -> Arrays:
    """The outputs of an emitted script's `--run`. Triton interprets its kernels where there is no GPU."""
    import torch

    environment = os.environ | ({} if torch.cuda.is_available() else {"TRITON_INTERPRET": "1"})
    with tempfile.TemporaryDirectory() as folder:
        script, inputs, outputs = (Path(folder, name) for name in ("model.py", "in.pt", "out.pt"))
        emit = [sys.executable, "-m", "tenon", "emit", kind]
        subprocess.run([*emit, str(case.model.path), "-o", str(script), "--no-fallback"], check=True)
        torch.save({name: torch.from_numpy(array) for name, array in feeds.items()}, inputs)
        subprocess.run([sys.executable, script, "--run", inputs, outputs], env=environment, check=True)
        return {name: tensor.numpy() for name, tensor in torch.load(outputs, weights_only=True).items()}


RUNNERS: dict[str, Callable[[Case, Arrays], Arrays]] = {
    "mlir": through_mlir,
    "torch": partial(through_script, "torch"),
    "triton": partial(through_script, "triton"),
}


def measure(_: Settings) -> Outcome:
    """Prints each back end's largest errors, and says whether all are within the tolerance."""
    prepare_cases(BACKEND_CASES)
    print(f"\n{'Case':<14}{'Back end':<10}{'From the interpreter':>22}{'From PyTorch':>14}")
    worst = 0.0
    for case in BACKEND_CASES:
        feeds = load_arrays(case.inputs_path)
        truths = tenon.compile(case.model.path, backend="reference").run(feeds), load_arrays(case.expected_path)
        for name, run in RUNNERS.items():
            outputs = run(case, feeds)
            own, outside = (relative_error(outputs, truth) for truth in truths)
            print(f"{case.name:<14}{name:<10}{own:>22.1e}{outside:>14.1e}", flush=True)
            worst = max(worst, own, outside)
    return Outcome(worst <= TOLERANCE)

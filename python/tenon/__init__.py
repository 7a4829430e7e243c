"""Tenon compiles a model into fused native code.

model = tenon.compile("model.onnx")
outputs = model.run({"input_ids": ids})
"""

import contextlib
import dataclasses
import functools
import importlib.util
import itertools
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias, Unpack

from tenon import _core, distributed
from tenon._core import DeviceArray, Error, Model, Port, Size, Stats, StopFlag, __version__
from tenon._keywords import _BuildOptions, _CompileOptions, _core_options, _count, _names, _Path
from tenon._operators import Operator, TensorType
from tenon._training import Evaluation, Trainer, Training, TrainOptions, train
from tenon.generation import Answer, Chat, LanguageModel, generate

if TYPE_CHECKING:
    import numpy as np
    import numpy.typing as npt
    from torch.export import ExportedProgram

_Source: TypeAlias = "_Path | bytes | bytearray | memoryview | ExportedProgram | _core.Blueprint"

__all__ = [
    "Answer",
    "Chat",
    "DeviceArray",
    "Error",
    "Evaluation",
    "LanguageModel",
    "Model",
    "Operator",
    "Port",
    "Size",
    "Stats",
    "StopFlag",
    "TensorType",
    "TrainOptions",
    "Trainer",
    "Training",
    "__version__",
    "build",
    "compile",
    "distributed",
    "expr",
    "generate",
    "grad",
    "train",
]


def compile(model: "_Source | _Differentiated", **options: Unpack[_CompileOptions]) -> Model:
    """Compiles a model once, for every size of its inputs.

    Args:
        model: The path of a model's file or of a library that `tenon build` made, the bytes of an ONNX model
            or a pack, or a program from `torch.export`.
        threads: How many threads a run uses. By default, as many as the CPU affinity and the cgroup allow.
        backend: "cpu" by default, "cuda", "vulkan", "mlir", or "reference" for the interpreter.
        target: The instruction set, such as "x86-64-v3" or "sm_90". By default, "native".
        precision: "f32", or "bf16" for the operands of products and convolutions. By default, the model's choice.
        dims: Named sizes to fix at compile time. It may be spelled `dim`, as the flag is.
        quantize: "int8", "int4", "int2", "ternary", "fp8" or "none" for the matrices of products. By default, the
            model's choice.
        weights: A safetensors, GGUF or npz file with a source file's parameters, or a built library's weights file.
        graph: The graph to take from a source file that has several.
        set: Other values for constants of a source file: numbers, bools, strings, or lists of them.
        seed: The seed of the initialisers, which make the parameters if there is no `weights`. By default, 0.
        no_cache: Neither reads nor writes the disk cache of kernels.
        kv_cache: How a program's caches are stored: "f32", "f16", "int8" or "int4".
        no_fallback: Makes it an error if any node would be left to the interpreter.
        loose_sizes: Lets sizes of an ONNX model's inputs differ although they have one name, as ONNX Runtime does.
        plugins: The paths of shared libraries with operators or back ends, and `Operator`s. Also `plugin`.
        disable_pass: Passes to switch off.
        dump_after: Passes whose result is written to `sys.stderr`.
        parallel: "data", "tensor", "pipeline" or "auto" divides the model among the ranks of mpirun. Each must then
            compile it, and run it with the same inputs.
        memory: The most bytes that a rank may need for weights, state and arena.
        micro_batches: The parts in which a batch goes through a pipeline. By default, 4 for each rank.

    Raises:
        Error: The model cannot be read or compiled, or an option's value is not understood.
    """
    compilation, program = _core_options("compile", _CompileOptions, options)
    split = _core.SplitOptions(
        options.get("parallel") or "none",
        _count("memory", options.get("memory") or 0, bits=63),
        _count("micro_batches", options.get("micro_batches") or 0, bits=10),
    )
    return _core.compile(_load(model, program), compilation, split)


def build(
    model: "_Source",
    output: _Path,
    *,
    exe: bool = False,
    prefix: str | None = None,
    store_weights: Literal["embedded", "file", "seed"] | None = None,
    runs: Literal["usual", "any"] | None = None,
    **options: Unpack[_BuildOptions],
) -> list[Path]:
    """Builds a library or a program that needs only the C library, and gives the paths of the files that it wrote.

    Args:
        model: As for `compile`.
        output: DIR/libNAME.so or DIR/libNAME.a, which comes with DIR/NAME.h; or the program.
        exe: Makes a program that takes `-i` and `-o` as `tenon run` does.
        prefix: What the C names start with. By default, NAME.
        store_weights: "embedded", "file" for DIR/NAME.weights, or "seed" for noise in place of large ones. By
            default, embedded up to 1 GiB.
        runs: "usual" for the smallest library, or "any" to let even large defaults be replaced.
        options: Those of `compile`, but for `loose_sizes` and those of ranks.

    Raises:
        Error: The model cannot be read or built, or an option's value is not understood.
    """
    path = Path(os.fsdecode(output))
    if bool(exe) == (path.suffix in (".so", ".a")):
        raise Error(f"a library's name ends in .so or .a, and with exe=True a program's does not, but got {path}")
    place = _choice("store_weights", store_weights, "embedded", "file", "seed")
    kind = _choice("runs", runs, "any", "usual")
    compilation, program = _core_options("build", _BuildOptions, options)
    plan = _core.BuildOptions(os.fsencode(path), bool(exe), prefix or "", place, kind, program.seed)
    blueprint = _load(model, program)
    for file, source in itertools.product(plan.possible_files(), (model, options.get("weights"))):
        if isinstance(source, str | os.PathLike) and os.path.exists(file) and os.path.samefile(file, source):
            raise Error(f"writing {os.fsdecode(file)} would overwrite the model")
    with contextlib.suppress(OSError):  # Writing the file says what is wrong.
        path.parent.mkdir(parents=True, exist_ok=True)
    written = _core.build_library(blueprint, compilation, plan)
    return [Path(os.fsdecode(file)) for file in written]


@dataclasses.dataclass(frozen=True)
class _Differentiated:
    model: "_Source"
    of: str
    names: list[str]
    is_weighted: bool


def grad(
    model: "_Source",
    of: str | None = None,
    wrt: str | Iterable[str] = (),
    *,
    weighted: bool = False,
    **options: Unpack[_CompileOptions],
) -> Model:
    """Compiles a model that also gives gradients, each as an output named "NAME.grad".

    Args:
        model: As for `compile`.
        of: The output to differentiate, if there are several. Its elements are summed.
        wrt: Names of inputs, weights or inner values. By default, the inputs of floats that have no default.
        weighted: Adds an input "OF.grad" with a weight for each element of that sum: a vector-Jacobian product.
        options: Those of `compile`.

    Raises:
        Error: As for `compile`; or a name is unknown, or a node on the way has no gradient.
    """
    return compile(_Differentiated(model, of or "", _names(wrt), bool(weighted)), **options)


def expr(
    formula: str,
    /,
    *inputs: "npt.ArrayLike | _core._SupportsDLPack",
    threads: int | None = None,
    backend: str = "cpu",
    target: str = "native",
    no_cache: bool = False,
) -> "npt.NDArray[np.float32]":
    """Applies a formula to arrays. It is compiled at its first use, once for every shape.

    Args:
        formula: Such as "x * sigmoid(1.702 * a)".
        inputs: x, then a to v: arrays of one shape, which are converted to float32.
        threads: As for `compile`.
        backend: As for `compile`.
        target: As for `compile`.
        no_cache: As for `compile`.

    Raises:
        Error: The formula is wrong, or the inputs do not suit it.
    """
    if not isinstance(formula, str):
        raise TypeError(f"expr needs a formula as a string, but got a {type(formula).__name__}")
    count = 0 if threads is None else _count("threads", threads, bits=31)
    return _compile_formula(formula, len(inputs), count, backend, target, no_cache=bool(no_cache)).apply(inputs)


@functools.lru_cache(maxsize=128)
def _compile_formula(
    formula: str, inputs: int, threads: int, backend: str, target: str, *, no_cache: bool
) -> _core.Formula:
    options = _core.Options()
    options.threads = threads
    options.backend = backend
    options.target = target
    options.no_cache = no_cache
    return _core.Formula(formula.encode(errors="backslashreplace"), inputs, options)


def _load(model: "_Source | _Differentiated", program: _core.ProgramOptions) -> _core.Blueprint:
    if isinstance(model, _Differentiated):
        return _core.differentiate(_load(model.model, program), model.of, model.names, model.is_weighted)
    if isinstance(model, bytes | bytearray | memoryview):
        return _core.load_bytes(bytes(model), program)
    if isinstance(model, _core.Blueprint):
        return model
    is_path = isinstance(model, str | os.PathLike)
    if is_path and not os.fsencode(model).lower().endswith(b".pt2"):
        return _core.load_file(os.fsencode(model), program)
    exporter = sys.modules.get("torch.export")
    if not is_path and not (exporter and isinstance(model, exporter.ExportedProgram)):
        raise TypeError(
            "compile needs a path or the bytes of an ONNX model, or a program from torch.export, "
            f"but got a {type(model).__name__}"
        )
    if program.weights or program.graph or program.constants:
        raise Error("weights, graph and set apply to source files, not to a program from torch.export")
    if importlib.util.find_spec("torch") is None:
        raise Error("reading a .pt2 file needs PyTorch: pip install torch")
    from tenon.torch import _export

    return _export.blueprint_of(_export.load(os.fsdecode(model)) if is_path else model)


def _choice(option: str, value: str | None, *names: str) -> str:
    if value not in (None, *names):
        raise Error(f"{option} must be {' or '.join(map(repr, names))}, but is {value!r}")
    return value or ""

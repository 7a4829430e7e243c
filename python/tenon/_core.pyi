from collections.abc import Mapping
from typing import Any, Literal, Protocol, final, overload

import numpy as np
import numpy.typing as npt

__version__: str

class _SupportsDLPack(Protocol):
    def __dlpack__(self) -> object: ...

class Error(Exception): ...

@final
class Port:
    @property
    def name(self) -> str: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def shape(self) -> tuple[int | str, ...] | None: ...
    @property
    def is_sequence(self) -> bool: ...
    @property
    def is_optional(self) -> bool: ...
    @property
    def has_default(self) -> bool: ...

@final
class Stats:
    @property
    def kernels(self) -> int: ...
    @property
    def compiled(self) -> int: ...
    @property
    def specialized(self) -> int: ...
    @property
    def fallback_nodes(self) -> int: ...
    @property
    def compile_seconds(self) -> float: ...

@final
class StopFlag:
    raised: bool

@final
class DeviceArray:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def numpy(self) -> npt.NDArray[Any]: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

@final
class Model:
    @property
    def inputs(self) -> list[Port]: ...
    @property
    def outputs(self) -> list[Port]: ...
    @property
    def stats(self) -> Stats: ...
    def run(
        self, inputs: Mapping[str, npt.ArrayLike | _SupportsDLPack | None], *, stop: StopFlag | None = None
    ) -> dict[str, Any]: ...
    def reset(self) -> None: ...
    @overload
    def plan(self, *, json: Literal[False] = False) -> str: ...
    @overload
    def plan(self, *, json: Literal[True]) -> dict[str, Any]: ...

@final
class Options:
    threads: int
    backend: str
    target: str
    dims: dict[str, int]
    no_cache: bool
    no_fallback: bool
    precision: str
    loose_sizes: bool
    quantize: str
    disabled_passes: list[str]
    dump_after: list[str]

@final
class Blueprint: ...

@final
class BuildOptions:
    def __init__(
        self, path: bytes, is_program: bool, prefix: str, embeds_weights: bool | None, takes_any_run: bool | None
    ) -> None: ...
    def possible_files(self) -> list[bytes]: ...

@final
class Formula:
    def __init__(self, text: bytes, count: int, options: Options) -> None: ...
    def apply(self, inputs: tuple[npt.ArrayLike | _SupportsDLPack, ...]) -> npt.NDArray[np.float32]: ...

@final
class ProgramOptions:
    graph: str
    weights: bytes
    constants: dict[str, str]
    kv_cache: str
    seed: int

@final
class Declaration:
    name: str
    type: str
    shape: list[int | str | None] | None
    denotations: list[str]
    has_initializer: bool

@final
class Interface:
    ir_version: int
    inputs: list[Declaration]
    outputs: list[Declaration]
    producer_name: str
    domain: str
    description: str
    version: int
    graph_name: str
    graph_description: str
    metadata: dict[str, str]

@final
class Usage:
    @property
    def reused(self) -> int: ...
    @property
    def prompt_tokens(self) -> int: ...
    @property
    def prompt_seconds(self) -> float: ...
    @property
    def tokens(self) -> int: ...
    @property
    def steps(self) -> int: ...
    @property
    def step_seconds(self) -> float: ...
    @property
    def ending(self) -> Literal["", "stop", "max_tokens", "context"]: ...

@final
class Decoder:
    def __init__(self, model: Model, context: int) -> None: ...
    def begin(
        self,
        prompt: list[int],
        stops: list[int],
        max_tokens: int,
        temperature: float,
        top_k: int,
        top_p: float,
        seed: int,
    ) -> None: ...
    def advance(self, count: int) -> list[int]: ...
    def forget(self) -> None: ...
    @property
    def usage(self) -> Usage: ...

def read_settings(path: bytes, program: ProgramOptions) -> dict[str, str]: ...
def read_gguf_metadata(path: bytes) -> str: ...
def read_interface(onnx: bytes) -> Interface: ...
def read_file_interface(path: bytes) -> Interface: ...
def onnx_operators() -> list[str]: ...
def load_file(path: bytes, program: ProgramOptions) -> Blueprint: ...
def load_bytes(onnx: bytes, program: ProgramOptions) -> Blueprint: ...
def compile(model: Blueprint, options: Options) -> Model: ...
def build_library(model: Blueprint, options: Options, build: BuildOptions) -> list[bytes]: ...
def run_command(arguments: list[bytes]) -> int: ...
def measure_limits(threads: int) -> tuple[float, float]: ...

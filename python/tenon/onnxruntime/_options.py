"""The providers, the options of a session and of a run, and their enumerations."""

import enum
from dataclasses import dataclass, field
from typing import NoReturn

from tenon import _core
from tenon.onnxruntime import _errors

PROVIDER = "CPUExecutionProvider"


def get_available_providers() -> list[str]:
    """The one provider, which is the CPU's."""
    return [PROVIDER]


def get_device() -> str:
    """The kind of device that runs models."""
    return "CPU"


class _Enumeration(enum.IntEnum):
    def __str__(self) -> str:
        return f"{type(self).__name__}.{self.name}"


class GraphOptimizationLevel(_Enumeration):
    """Accepted; Tenon always runs all its passes."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(_Enumeration):
    """Accepted; Tenon runs one kernel at a time, on all its threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(_Enumeration):
    """Accepted; Tenon chooses the order."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtAllocatorType(_Enumeration):
    """Part of an `OrtMemoryInfo`."""

    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(_Enumeration):
    """Part of an `OrtMemoryInfo`."""

    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


@dataclass(frozen=True)
class OrtMemoryInfo:
    """Where memory lies."""

    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType


class OrtArenaCfg:
    """Accepted; Tenon plans its own arena."""

    def __init__(self, *settings: object) -> None:
        self.settings = settings


def _entry(entries: dict[str, str], key: str, owner: str) -> str:
    if key not in entries:
        raise RuntimeError(f"{owner} does not have configuration with key: {key}")
    return entries[key]


@dataclass(slots=True, eq=False)
class SessionOptions:
    """How to load a model. Only the threads, the fixed sizes, profiling and the saved copy have an effect."""

    intra_op_num_threads: int = 0
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _providers: list[str] = field(default_factory=list, repr=False)
    _sizes_by_name: dict[str, int] = field(default_factory=dict, repr=False)
    _sizes_by_denotation: dict[str, int] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        """Keeps the entry, which tunes ONNX Runtime and has no effect here."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        """The entry that was added."""
        return _entry(self._entries, key, "SessionOptions")

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """Fixes the inputs' size of that name at compile time."""
        self._sizes_by_name[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        """Fixes the inputs' sizes with that denotation, in any case of letters, at compile time."""
        self._sizes_by_denotation[denotation.lower()] = size

    def add_provider(self, name: str, options: dict[str, str], /) -> None:
        """As if the session were given this provider."""
        self._providers.append(name)

    def has_providers(self) -> bool:
        """Whether a provider was added."""
        return bool(self._providers)

    def register_custom_ops_library(self, path: str, /) -> NoReturn:
        """Refused."""
        raise _errors.NotImplemented.saying(f"Tenon cannot load {path}, a library of operators for ONNX Runtime")

    def add_initializer(self, *initializers: object) -> NoReturn:
        """Refused."""
        raise _errors.NotImplemented.saying("Tenon takes weights only from the model's file and its external data")

    add_external_initializers = add_initializer
    add_external_initializers_from_files_in_memory = add_initializer


@dataclass(slots=True, eq=False)
class RunOptions:
    """How to run. Only `terminate` has an effect."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _stop: _core.StopFlag = field(default_factory=_core.StopFlag, repr=False)

    @property
    def terminate(self) -> bool:
        """While true, every run with these options ends with `Fail`. Any thread may set it."""
        return self._stop.raised

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._stop.raised = bool(value)

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        """Keeps the entry, which tunes ONNX Runtime and has no effect here."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        """The entry that was added."""
        return _entry(self._entries, key, "RunOptions")

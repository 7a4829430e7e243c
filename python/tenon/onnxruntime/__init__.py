"""ONNX Runtime's Python API, on Tenon.

import tenon.onnxruntime as ort
session = ort.InferenceSession("model.onnx")
(logits,) = session.run(None, {"input": image})

After `install()`, `import onnxruntime` gives this module too.
"""

import tenon
from tenon.onnxruntime import capi
from tenon.onnxruntime._binding import IOBinding
from tenon.onnxruntime._description import ModelMetadata, NodeArg
from tenon.onnxruntime._install import API_VERSION, install
from tenon.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtAllocatorType,
    OrtArenaCfg,
    OrtMemoryInfo,
    OrtMemType,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
)
from tenon.onnxruntime._session import InferenceSession
from tenon.onnxruntime._values import OrtDevice, OrtValue

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtDevice",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtValue",
    "RunOptions",
    "SessionIOBinding",
    "SessionOptions",
    "capi",
    "create_and_register_allocator",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "has_collective_ops",
    "install",
    "preload_dlls",
    "print_debug_info",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]

__version__ = version = API_VERSION
package_name = "onnxruntime"
cuda_version = ""
SessionIOBinding = IOBinding
get_all_providers = get_available_providers


def get_version_string() -> str:
    """The release of ONNX Runtime whose API this follows."""
    return API_VERSION


def get_build_info() -> str:
    """Which Tenon this is."""
    return f"Tenon {tenon.__version__}, with the API of ONNX Runtime {API_VERSION}"


def print_debug_info() -> None:
    """Prints `get_build_info()`."""
    print(get_build_info())


def has_collective_ops() -> bool:
    """Whether ONNX Runtime's collective operators are there."""
    return False


def set_default_logger_severity(severity: int, /) -> None:
    """Checks the level. Tenon logs nothing: it raises."""
    if not 0 <= severity <= 4:
        raise RuntimeError(f"the logging severity must be 0 to 4, but is {severity}")


def _no_effect(*args: object, **kwargs: object) -> None:
    """Accepted, and without effect: Tenon has no telemetry, log, shared pool or libraries to preload."""


create_and_register_allocator = _no_effect
disable_telemetry_events = _no_effect
enable_telemetry_events = _no_effect
preload_dlls = _no_effect
set_default_logger_verbosity = _no_effect
set_global_thread_pool_sizes = _no_effect
set_seed = _no_effect

"""The exceptions, options and records, where ONNX Runtime keeps them."""

from tenon.onnxruntime._description import ModelMetadata, NodeArg
from tenon.onnxruntime._errors import (
    EngineError,
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelLoaded,
    NoModel,
    NoSuchFile,
    NotFound,
    NotImplemented,
    RuntimeException,
)
from tenon.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
)
from tenon.onnxruntime._values import OrtDevice, OrtValue

__all__ = [
    "EPFail", "EngineError", "ExecutionMode", "ExecutionOrder", "Fail", "GraphOptimizationLevel", "InvalidArgument",
    "InvalidGraph", "InvalidProtobuf", "ModelLoaded", "ModelMetadata", "NoModel", "NoSuchFile", "NodeArg", "NotFound",
    "NotImplemented", "OrtDevice", "OrtValue", "RunOptions", "RuntimeException", "SessionOptions",
    "get_available_providers", "get_device",
]  # fmt: skip

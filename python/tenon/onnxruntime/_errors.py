"""ONNX Runtime's exceptions. Each is also a `tenon.Error`."""

from typing import ClassVar, Self

from tenon import Error


class _Status(Error):
    status: ClassVar[str]

    @classmethod
    def saying(cls, message: object) -> Self:
        """The exception, with ONNX Runtime's code before `message`, as programs look for it there."""
        return cls(f"[ONNXRuntimeError] : {cls.status} : {message}")


class Fail(_Status):
    """A run was terminated, or a request cannot be met."""

    status = "1 : FAIL"


class InvalidArgument(_Status):
    """A run's inputs or output names do not suit the model."""

    status = "2 : INVALID_ARGUMENT"


class NoSuchFile(_Status):
    """The model's file does not exist."""

    status = "3 : NO_SUCHFILE"


class InvalidProtobuf(_Status):
    """The file or the bytes are not an ONNX model."""

    status = "7 : INVALID_PROTOBUF"


class NotImplemented(_Status):
    """A feature of ONNX Runtime that Tenon lacks was asked for."""

    status = "9 : NOT_IMPLEMENTED"


class InvalidGraph(_Status):
    """The model cannot be compiled."""

    status = "10 : INVALID_GRAPH"


class NoModel(Error):
    """Never raised. Like those that follow, it is there for programs that catch it."""


class EngineError(Error): ...


class RuntimeException(Error): ...


class ModelLoaded(Error): ...


class EPFail(Error): ...


class NotFound(Error): ...

"""Conversions from the types that a session names."""

import importlib
from typing import Any

from tenon.onnxruntime._elements import TENSOR_TYPES, dtype_of, number_of
from tenon.onnxruntime._session import InferenceSession


class TypeHelper:
    """Turns a type such as "tensor(float)" into that of another library."""

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        """NumPy's scalar type."""
        return dtype_of(ort_type).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        """PyTorch's type."""
        dtype = getattr(importlib.import_module("torch"), TENSOR_TYPES.get(ort_type, ""), None)
        if dtype is None:
            raise ValueError(f"PyTorch has no type for {ort_type}")
        return dtype

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        """ONNX's number."""
        return number_of(ort_type)

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        """NumPy's scalar type for each input and output."""
        return {each.name: dtype_of(each.type).type for each in ort_session.get_inputs() + ort_session.get_outputs()}

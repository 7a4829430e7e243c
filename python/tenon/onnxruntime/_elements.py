"""Element types, as ONNX numbers them, as ONNX Runtime spells them, and as NumPy holds them."""

import functools
import importlib
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

# ONNX's name and that of NumPy or ml_dtypes, in the order of ONNX's numbers, which start at 1.
_NAMES = {
    "float": "float32",
    "uint8": "uint8",
    "int8": "int8",
    "uint16": "uint16",
    "int16": "int16",
    "int32": "int32",
    "int64": "int64",
    "string": "object",
    "bool": "bool",
    "float16": "float16",
    "double": "float64",
    "uint32": "uint32",
    "uint64": "uint64",
    "complex64": "complex64",
    "complex128": "complex128",
    "bfloat16": "bfloat16",
    "float8e4m3fn": "float8_e4m3fn",
    "float8e4m3fnuz": "float8_e4m3fnuz",
    "float8e5m2": "float8_e5m2",
    "float8e5m2fnuz": "float8_e5m2fnuz",
    "uint4": "uint4",
    "int4": "int4",
    "float4e2m1": "float4_e2m1fn",
    "float8e8m0": "float8_e8m0fnu",
    "uint2": "uint2",
    "int2": "int2",
}
TENSOR_TYPES = {f"tensor({name})": held for name, held in _NAMES.items()}
_SPELLINGS = {held: spelling for spelling, held in TENSOR_TYPES.items()}


@functools.cache
def dtype_of(tensor_type: str) -> np.dtype[Any]:
    """NumPy's type for one such as "tensor(float)". Those that NumPy lacks need the package ml_dtypes."""
    if tensor_type not in TENSOR_TYPES:
        raise ValueError(f"{tensor_type} is not the type of a tensor")
    name = TENSOR_TYPES[tensor_type]
    dtype: np.dtype[Any] = np.dtype(
        name if name in np.sctypeDict else getattr(importlib.import_module("ml_dtypes"), name)
    )
    return dtype


def spelling_of(dtype: np.dtype[Any]) -> str:
    """The inverse of `dtype_of`, for any byte order and any kind of string."""
    return "tensor(string)" if dtype.kind in "SUT" else _SPELLINGS.get(dtype.name, f"tensor({dtype.name})")


def number_of(tensor_type: str) -> int:
    """ONNX's number for the element type."""
    return list(TENSOR_TYPES).index(tensor_type) + 1


def dtype_from(element_type: int | npt.DTypeLike) -> np.dtype[Any]:
    """NumPy's type for an argument that is one already, or is ONNX's number."""
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if not 1 <= element_type <= len(TENSOR_TYPES):
        raise RuntimeError(f"ONNX has no element type {element_type}")
    return dtype_of(list(TENSOR_TYPES)[element_type - 1])

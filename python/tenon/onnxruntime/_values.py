"""Values that a program holds between runs, and the one device that they can be on."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from tenon.onnxruntime._elements import Array, dtype_from, number_of, spelling_of


def require_cpu(device_type: str) -> None:
    """Refuses any other device."""
    if device_type.lower() != "cpu":
        raise RuntimeError(f"Tenon's ONNX Runtime API has only the device 'cpu', not {device_type!r}")


def array_at(address: int, element_type: int | npt.DTypeLike, shape: Sequence[int]) -> Array:
    """The caller's memory as an array. The caller keeps it alive."""
    dtype = dtype_from(element_type)
    if dtype.hasobject or dtype.kind in "SU":
        raise RuntimeError("strings cannot be bound by their address")
    if any(size < 0 for size in shape):
        raise RuntimeError(f"a buffer cannot have the shape {list(shape)}")
    length = math.prod(shape) * dtype.itemsize
    if length == 0:
        return np.empty(shape, dtype)
    if address <= 0:
        raise RuntimeError(f"a buffer of {length} bytes cannot be at the address {address}")
    return np.frombuffer(memoryview((ctypes.c_char * length).from_address(address)), dtype).reshape(shape)


class OrtDevice:
    """The CPU."""

    @classmethod
    def make(cls, ort_device_name: str, device_id: int, vendor_id: int = -1) -> Self:
        """The device of that name, which must be "cpu"."""
        require_cpu(ort_device_name)
        return cls()

    def device_id(self) -> int:
        """Which of the devices of its type this is."""
        return 0

    def device_type(self) -> int:
        """ONNX Runtime's number for the CPU."""
        return 0


class OrtValue:
    """A tensor, a sequence of them, or an empty optional. It shares the memory of the dense array that it wraps."""

    def __init__(self, content: Array | list[Array] | None) -> None:
        self._content = content

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        """The array as a value."""
        require_cpu(device_type)
        if not isinstance(numpy_obj, np.ndarray):
            raise RuntimeError(f"an OrtValue needs a NumPy array, but got a {type(numpy_obj).__name__}")
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        """The array's bits as elements of another type of the same width, such as bfloat16 for uint16."""
        dtype = dtype_from(onnx_element_type)
        if dtype.itemsize != data.itemsize or dtype.name.startswith(("int4", "uint4", "int2", "uint2", "float4")):
            raise RuntimeError(f"the bits of {data.dtype} cannot be read as {dtype}; pass an array of that type")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: int | npt.DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: object = None,
    ) -> Self:
        """A new tensor of zeros."""
        require_cpu(device_type)
        return cls(np.zeros(shape, dtype_from(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        """The memory of a CPU tensor of another library as a value."""
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> Array:
        """The tensor's own memory."""
        if not isinstance(self._content, np.ndarray):
            raise RuntimeError("the OrtValue is not a tensor")
        return self._content

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> object:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def update_inplace(self, data: "Array | OrtValue") -> None:
        """Overwrites the tensor with as many elements of its type."""
        target, source = self.numpy(), np.asarray(data)
        if source.size != target.size or source.dtype != target.dtype:
            raise RuntimeError(
                f"an OrtValue of {target.size} {target.dtype} cannot be updated with {source.size} {source.dtype}"
            )
        target[...] = source.reshape(target.shape)

    def shape(self) -> list[int]:
        """The tensor's sizes."""
        return list(self.numpy().shape)

    def data_type(self) -> str:
        """The type, such as "tensor(float)"."""
        if isinstance(self._content, list) and self._content:
            return f"seq({spelling_of(self._content[0].dtype)})"
        return spelling_of(self.numpy().dtype)

    def element_type(self) -> int:
        """ONNX's number for the tensor's element type."""
        return number_of(spelling_of(self.numpy().dtype))

    def data_ptr(self) -> int:
        """The address of the tensor's first element."""
        return int(self.numpy().ctypes.data)

    def tensor_size_in_bytes(self) -> int:
        """How much memory the tensor takes."""
        return self.numpy().nbytes

    def device_name(self) -> str:
        """Where the value lies."""
        return "cpu"

    def has_value(self) -> bool:
        """False for an empty optional."""
        return self._content is not None

    def is_tensor(self) -> bool:
        """Whether it is a tensor."""
        return isinstance(self._content, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        """Whether it is a sequence."""
        return isinstance(self._content, list)

    def is_sparse_tensor(self) -> bool:
        """Never."""
        return False

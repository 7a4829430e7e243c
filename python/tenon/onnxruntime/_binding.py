"""Inputs and outputs that are bound once and used in many runs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

from tenon.onnxruntime._elements import Array
from tenon.onnxruntime._errors import Fail, InvalidArgument
from tenon.onnxruntime._options import RunOptions
from tenon.onnxruntime._values import OrtValue, array_at, require_cpu

if TYPE_CHECKING:
    from tenon.onnxruntime._session import InferenceSession


class IOBinding:
    """Inputs are read where they lie. An output is copied to its buffer after the run, which may be an input's."""

    def __init__(self, session: "InferenceSession") -> None:
        self._runner = session._sess
        self._inputs: dict[str, Any] = {}
        self._buffers: dict[str, OrtValue | None] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        """Each run reads the array as it is then."""
        if name not in self._runner.input_types:
            raise RuntimeError(f"the model has no input named {name!r}")
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: int | npt.DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Each run reads the dense tensor at the address `buffer_ptr`."""
        require_cpu(device_type)
        self.bind_cpu_input(name, array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Each run reads the value as it is then."""
        self.bind_cpu_input(name, ortvalue._content)  # type: ignore[arg-type]

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: int | npt.DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Asks for the output: at the address `buffer_ptr`, or else in new memory at each run."""
        require_cpu(device_type)
        if buffer_ptr is None:
            self.bind_ortvalue_output(name, None)
        elif element_type is None or shape is None:
            raise ValueError("an output with a buffer needs its element_type and shape")
        else:
            self.bind_ortvalue_output(name, OrtValue(array_at(buffer_ptr, element_type, shape)))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue | None) -> None:
        """Asks for the output, in the memory of `ortvalue`."""
        self._buffers[name] = ortvalue
        self._results.pop(name, None)

    def get_outputs(self) -> list[OrtValue]:
        """The outputs of the last run, in the order in which they were first bound."""
        if not self._buffers:
            raise RuntimeError("no output has been bound")
        return [buffer or self._results.get(name) or OrtValue(None) for name, buffer in self._buffers.items()]

    def copy_outputs_to_cpu(self) -> list[Any]:
        """Copies of the outputs of the last run."""
        return [value._content.copy() if value._content is not None else None for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        """Forgets every input."""
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        """Forgets every output."""
        self._buffers.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for on a CPU."""

    synchronize_outputs = synchronize_inputs

    def _run(self, run_options: RunOptions | None) -> None:
        if not self._buffers:
            raise RuntimeError("Error in execution: no output has been bound")
        try:
            results = self._runner.run(list(self._buffers), self._inputs, run_options)
        except (Fail, InvalidArgument, ValueError) as error:
            raise RuntimeError(f"Error in execution: {error}") from error
        for (name, buffer), result in zip(self._buffers.items(), results, strict=True):
            if buffer is None:
                self._results[name] = OrtValue(result)
                continue
            target = buffer.numpy()
            if not isinstance(result, np.ndarray) or (result.dtype, result.shape) != (target.dtype, target.shape):
                made = f"{result.dtype}{list(result.shape)}" if isinstance(result, np.ndarray) else "not a tensor"
                raise RuntimeError(
                    f"Error in execution: output {name!r} is {made}, but its buffer is {target.dtype}{buffer.shape()}"
                )
            target[...] = result

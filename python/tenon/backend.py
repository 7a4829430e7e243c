"""ONNX's standard backend interface, as `onnx.backend.base` defines it. This module needs the package onnx.

outputs = tenon.backend.prepare(onnx.load("model.onnx")).run([image])
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import tenon
from tenon._keywords import _CompileOptions

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

Source = onnx.ModelProto | bytes | str | os.PathLike[str]


class BackendRep(base.BackendRep):
    """A compiled model."""

    def __init__(self, model: tenon.Model, output_names: Sequence[str]) -> None:
        self.model = model
        self._output_names = output_names
        self._input_names = [port.name for port in model.inputs if not port.has_default]
        self._outputs = base.namedtupledict("Outputs", output_names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The outputs, by position or by name. `inputs` is a mapping, a list of those with no default, or one array."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(self._input_names):
                raise tenon.Error(f"the model takes the inputs {self._input_names}, but got {len(values)} values")
            inputs = dict(zip(self._input_names, values, strict=True))
        results = self.model.run(inputs)
        outputs: tuple[Any, ...] = self._outputs(*(results[name] for name in self._output_names))
        return outputs


class Backend(base.Backend):
    """Tenon on the CPU."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether the device, such as "CPU" or "CUDA:1", is the CPU."""
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: Source, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether the device is supported. `prepare` says what is wrong with a model, so no test is skipped for it."""
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: Source, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Compiles the model. Of the keywords, those that `tenon.compile` has are passed to it."""
        if not cls.supports_device(device):
            raise tenon.Error(f"the device must be 'CPU', but is {device!r}")
        # ONNX's test runner passes a case's tolerances here too.
        options = {name: value for name, value in kwargs.items() if name in _CompileOptions.__annotations__}
        if isinstance(model, onnx.ModelProto):
            names = [output.name for output in model.graph.output]
            return BackendRep(tenon.compile(model.SerializeToString(), **options), names)
        compiled = tenon.compile(model, **options)
        return BackendRep(compiled, [port.name for port in compiled.outputs])

    @classmethod
    def run_model(cls, model: Source, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
        """Compiles the model and runs it once."""
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: object = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs one node on arrays: a mapping, or a list of the inputs that it names. `opset_version` is its opset."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping):
            if len(inputs) != len(names):
                raise tenon.Error(f"the node takes the inputs {names}, but got {len(inputs)} values")
            inputs = dict(zip(names, inputs, strict=True))
        feeds = {name: np.asarray(value) for name, value in inputs.items()}
        declared = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds.items()
        ]
        outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        newest = onnx.defs.onnx_opset_version() if node.domain in {"", "ai.onnx"} else 1
        opset = onnx.helper.make_opsetid(node.domain, kwargs.get("opset_version", newest))
        model = onnx.helper.make_model(onnx.helper.make_graph([node], "node", declared, outputs), opset_imports=[opset])
        return cls.run_model(model, feeds, device, **kwargs)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device

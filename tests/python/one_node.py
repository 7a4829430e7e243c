"""Models of one node, whose inputs take their types from arrays."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import tenon


class Fixed:
    """An input that is an initializer."""

    def __init__(self, value, dtype=None):
        self.array = np.asarray(value, dtype)


def node_model(operator, inputs, *, opset=22, outputs=1, free=False, domain="", **attributes):
    """The model's bytes, and its feeds. `None` omits an input. `free` names axes of free size, or all."""
    names = ["" if value is None else f"x{position}" for position, value in enumerate(inputs)]
    given = dict(zip(names, inputs, strict=True))
    feeds = {name: value for name, value in given.items() if isinstance(value, np.ndarray)}
    ports = []
    for name, value in feeds.items():
        shape = [None if free is True or axis in (free or ()) else size for axis, size in enumerate(value.shape)]
        ports.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape))
    constants = [numpy_helper.from_array(v.array, name) for name, v in given.items() if isinstance(v, Fixed)]
    results = [f"y{position}" for position in range(outputs)]
    node = helper.make_node(operator, names, results, domain=domain, **attributes)
    graph = helper.make_graph([node], "test", ports, list(map(helper.make_empty_tensor_value_info, results)), constants)
    opsets = [helper.make_opsetid(name, version) for name, version in {"": 21, domain: opset}.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString(), feeds


def run_node(operator, inputs, **options):
    """The outputs of the compiled node."""
    model, feeds = node_model(operator, inputs, **options)
    return list(tenon.compile(model, no_fallback=True).run(feeds).values())


def assert_close(got, want, tolerance=1e-5):
    """The arrays have one type and shape, and differ by at most `tolerance` of the largest element."""
    largest = float(np.abs(want[np.isfinite(want)].astype(np.float64)).max(initial=0))
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * largest, strict=True)


def assert_like_onnx_runtime(operator, inputs, tolerance=1e-5, **options):
    """The compiled node gives what ONNX Runtime does."""
    model, feeds = node_model(operator, inputs, **options)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.log_severity_level = 3
    wanted = onnxruntime.InferenceSession(model, settings).run(None, feeds)
    for got, want in zip(run_node(operator, inputs, **options), wanted, strict=True):
        assert_close(got, want, tolerance)

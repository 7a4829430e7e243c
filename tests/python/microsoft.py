"""Models of one of ONNX Runtime's own operators, held against ONNX Runtime."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

import tenon


class Free:
    """An input whose leading axes have these names, or None for a fixed size. Any other array is a constant."""

    def __init__(self, array, *names):
        self.array = np.asarray(array)
        self.shape = [name or size for name, size in zip([*names, *[None] * 8], self.array.shape, strict=False)]


def integers(dtype, *shape, seed=0, low=None, high=None):
    """Uniform integers, by default over the whole type."""
    limits = np.iinfo(dtype)
    bounds = (limits.min if low is None else low, limits.max if high is None else high)
    return np.random.default_rng([seed, *shape]).integers(*bounds, shape, dtype, endpoint=True)


def single_node(operator, operands, outputs=1, domain="com.microsoft", **attributes):
    """The bytes of a model of one node, and its feeds. `outputs` is a count, or the positions of those to keep."""
    names = ["" if operand is None else f"in{position}" for position, operand in enumerate(operands)]
    kept = range(outputs) if isinstance(outputs, int) else outputs
    results = [f"out{position}" if position in kept else "" for position in range(max(kept) + 1)]
    graph = helper.make_graph([helper.make_node(operator, names, results, domain=domain, **attributes)], "one", [], [])
    graph.output.extend(helper.make_empty_tensor_value_info(name) for name in results if name)
    if operator == "MultiHeadAttention" and "out3" in results:
        # ONNX Runtime cannot infer the type of the scores.
        graph.output[-1].type.tensor_type.elem_type = TensorProto.FLOAT
    feeds = {}
    for name, operand in zip(names, operands, strict=True):
        if isinstance(operand, Free):
            element = helper.np_dtype_to_tensor_dtype(operand.array.dtype)
            graph.input.append(helper.make_tensor_value_info(name, element, operand.shape))
            feeds[name] = operand.array
        elif operand is not None:
            graph.initializer.append(numpy_helper.from_array(np.asarray(operand), name))
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString(), feeds


def peer_outputs(model, feeds):
    """What ONNX Runtime computes."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options).run(None, feeds)


def assert_close(results, expected, tolerance=2e-5):
    """Floats agree to `tolerance` of the largest. Bytes, which come from rounding, are seldom off and only by one."""
    for position, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape), position
        if wanted.dtype.kind == "f":
            bound = tolerance * float(np.abs(wanted[np.abs(wanted) < 1e3]).max(initial=1))
            np.testing.assert_allclose(result, wanted, rtol=tolerance, atol=bound, err_msg=f"output {position}")
        else:
            differences = np.abs(result.astype(np.int64) - wanted)
            assert differences.max(initial=0) <= (wanted.itemsize == 1), position
            assert differences.mean() < 0.05, position


def agreed(operator, operands, outputs=1, *, tolerance=2e-5, **attributes):
    """The operator, compiled without fallback, once it has given what ONNX Runtime does."""
    model, feeds = single_node(operator, operands, outputs, **attributes)
    expected = peer_outputs(model, feeds)
    compiled = tenon.compile(model, no_fallback=True, threads=1)
    assert_close(compiled.run(feeds).values(), expected, tolerance)
    return compiled

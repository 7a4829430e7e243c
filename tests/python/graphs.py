"""Small models in ONNX's text form, and what the compiler makes of them."""

import numpy as np
import onnx.parser
from onnx import numpy_helper

import tenon


def noise(*shape, seed=0):
    """Normal f32 values."""
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def model_of(text, **constants):
    """The bytes of a graph written as `(inputs) => (outputs) { nodes }`. Floats in `constants` become f32."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> test {text}')
    for name, value in constants.items():
        array = np.asarray(value)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model.SerializeToString()


def feeds_for(compiled, **sizes):
    """Random inputs, with `sizes` for the named sizes."""
    shapes = {port.name: [sizes.get(size, size) for size in port.shape] for port in compiled.inputs}
    feeds = {}
    for seed, port in enumerate(compiled.inputs):
        values = noise(*shapes[port.name], seed=seed)
        feeds[port.name] = values.astype(port.dtype) if port.dtype.kind == "f" else (values > -1).astype(port.dtype)
    return feeds


def assert_agrees(model, compiled, feeds):
    """The compiled model gives what the interpreter does, which runs no pass."""
    results = compiled.run(feeds)
    for name, wanted in tenon.compile(model, backend="reference").run(feeds).items():
        largest = float(np.abs(wanted[np.isfinite(wanted)].astype(np.float64)).max(initial=0))
        np.testing.assert_allclose(results[name], wanted, rtol=0, atol=3e-5 * largest, strict=True, err_msg=name)


def checked(model, **sizes):
    """The model, compiled without fallback and held against the interpreter at `sizes`."""
    compiled = tenon.compile(model, no_fallback=True)
    assert_agrees(model, compiled, feeds_for(compiled, **sizes))
    return compiled


def steps_of(compiled):
    """The steps of the plan, in order."""
    return [step for region in compiled.plan(json=True)["regions"] for step in region["steps"]]


def generators_of(compiled):
    """The generator of each step."""
    return [step["generator"] for step in steps_of(compiled)]

"""Complex numbers against NumPy, in generated code and in the interpreter."""

import numpy as np
import pytest
import torch
from onnx import helper, numpy_helper
from safetensors.numpy import load_file, save_file

import tenon
from cli_support import identity_model, port

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
INF = np.inf


@pytest.fixture(params=["cpu", "reference"])
def backend(request):
    return request.param


@pytest.fixture(params=[np.complex64, np.complex128], ids=lambda dtype: dtype.__name__)
def dtype(request):
    return np.dtype(request.param)


def join(real, imaginary, dtype):
    """Unlike `real + 1j * imaginary`, this keeps infinities and the signs of zeros."""
    result = np.empty(np.broadcast(real, imaginary).shape, dtype)
    result.real, result.imag = real, imaginary
    return result


def normal(shape, dtype, seed=0):
    return join(*np.random.default_rng(seed).standard_normal((2, *shape)), dtype)


def of_any_size(count, dtype, seed=0):
    """Numbers from the subnormal to the largest, whose parts are often of one magnitude."""
    random, limits = np.random.default_rng(seed), np.finfo(dtype)
    exponents = random.integers(limits.minexp - 25, limits.maxexp + 25, count) + random.integers(-30, 1, (2, count))
    exponents = exponents.clip(limits.minexp - 10, limits.maxexp)
    return join(*np.ldexp(random.uniform(-0.999, 0.999, (2, count)), exponents), dtype)


def compiled(steps, feeds, backend="cpu", constants=None):
    """A model with an output for each step, which is (operator, inputs, attributes). Feeds have any first size."""
    nodes = [helper.make_node(step[0], step[1].split(), [name], **dict(*step[2:])) for name, step in steps.items()]
    inputs = [port(name, x.dtype, [f"rows{len(x)}", *x.shape[1:]] if x.ndim else []) for name, x in feeds.items()]
    stored = [numpy_helper.from_array(np.asarray(value), name) for name, value in (constants or {}).items()]
    graph = helper.make_graph(nodes, "g", inputs, [helper.make_empty_tensor_value_info(name) for name in steps], stored)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    return tenon.compile(model.SerializeToString(), backend=backend)


def run(steps, feeds, backend="cpu", constants=None):
    return compiled(steps, feeds, backend, constants).run(feeds)


def assert_near(result, truth, units, name=""):
    """Each error is at most `units` epsilons of the truth's magnitude, where the truth fits in the result's type."""
    limits = np.finfo(result.dtype)
    assert result.shape == truth.shape, name
    fits = np.maximum(abs(truth.real), abs(truth.imag)) < limits.max * 0.999
    errors = abs(result - truth)[fits] / np.maximum(abs(truth[fits]), limits.tiny) / limits.eps
    assert fits.mean() > 0.5, name
    assert errors.max() <= units, name
    assert not np.isfinite(result[abs(truth) / 2 > limits.max]).any(), name


FUNCTIONS = {
    "Neg": np.negative,
    "Abs": np.abs,
    "Sqrt": np.sqrt,
    "Log": np.log,
    "Reciprocal": np.reciprocal,
    "Exp": np.exp,
    "Sin": np.sin,
    "Cos": np.cos,
    "Tanh": np.tanh,
    "Sigmoid": lambda z: 1 / (1 + np.exp(-z)),
}


def test_functions(dtype, backend):
    model = compiled({name: (name, "x") for name in FUNCTIONS}, {"x": normal([2], dtype)}, backend)
    x, edge = normal([500], dtype), np.log(np.finfo(dtype).max)
    near_overflow = join(edge + x.real / 2 - 0.2, x.imag, dtype)
    everywhere = ["Abs", "Sqrt", "Log", "Reciprocal"]
    for values, names in [
        (np.concatenate([x / 1000, x, x * 20]), [name for name in FUNCTIONS if name != "Sigmoid"]),
        (join(x.real * 20, np.tanh(x.imag) * 2, dtype), ["Sigmoid"]),
        (of_any_size(2000, dtype), everywhere),
        (1 + x / 1000, ["Log"]),
        (np.concatenate([near_overflow, -near_overflow]), ["Exp", "Tanh", "Sigmoid"]),
        (near_overflow * 1j, ["Sin", "Cos"]),
    ]:
        results = model.run({"x": values})
        for name in names:
            assert results[name].dtype == FUNCTIONS[name](values).dtype
            assert_near(results[name], FUNCTIONS[name](values.astype(np.clongdouble)), 6, name)


def test_branch_cuts_and_infinities(dtype, backend):
    parts = np.array([0.0, -0.0, 4, -4, INF, -INF])
    x = join(parts[:, None], parts, dtype).ravel()
    results = run({name: (name, "x") for name in ["Abs", "Sqrt", "Log"]}, {"x": x}, backend)
    for name, result in results.items():
        for part in [np.real, np.imag]:
            np.testing.assert_allclose(part(result), part(FUNCTIONS[name](x)), rtol=4 * np.finfo(dtype).eps)
            np.testing.assert_array_equal(np.signbit(part(result)), np.signbit(part(FUNCTIONS[name](x))))


def test_arithmetic(dtype, backend):
    x, y = normal([1000], dtype), normal([1000], dtype, 1)
    operators = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide, "Pow": np.power}
    model = compiled({name: (name, "x y") for name in operators}, {"x": x, "y": y}, backend)
    for name, result in model.run({"x": x, "y": y}).items():
        assert_near(result, operators[name](x.astype(np.clongdouble), y), 20 if name == "Pow" else 2, name)

    x, y = of_any_size(4000, dtype), of_any_size(4000, dtype, 1)
    assert_near(model.run({"x": x, "y": y})["Div"], x.astype(np.clongdouble) / y, 2)
    x, y = np.array([1 - 1j, 0, 0, 2j, 1], dtype), np.array([0, 0, 2, 0, INF], dtype)
    results = model.run({"x": x, "y": y})
    np.testing.assert_array_equal(results["Div"].view(x.real.dtype), (x / y).view(x.real.dtype))
    np.testing.assert_array_equal(results["Pow"][:4], [1, 1, 0, 1])


def test_casts_and_comparisons(dtype, backend):
    x, y = np.array([0, 2j, 3.5, -1.5 + 1j, np.nan], dtype), np.array([0, 3j, 3.5, 1j, np.nan], dtype)
    targets = ["bool", "int32", "float16", "float64", "complex64", "complex128"]
    steps = {name: ("Cast", "x", {"to": helper.np_dtype_to_tensor_dtype(np.dtype(name))}) for name in targets}
    steps |= {"back": ("CastLike", "int32 x"), "same": ("Equal", "x y"), "chosen": ("Where", "bool y x")}
    results = run(steps, {"x": x, "y": y}, backend)
    for name in targets:
        np.testing.assert_array_equal(results[name][:4], x[:4].astype(name), strict=True)
    np.testing.assert_array_equal(results["back"], np.array([0, 0, 3, -1, 0], dtype), strict=True)
    np.testing.assert_array_equal(results["same"], x == y)
    np.testing.assert_array_equal(results["chosen"], y)


def test_movements(dtype, backend):
    x, rows = normal([3, 5], dtype), np.array([2, -3])
    constants = {"rows": rows, "zero": [0], "one": [1], "last": [-1], "far": [-9], "pads": [1, 0, 0, 2]}
    constants |= {"places": [[1], [1]], "filler": dtype.type(1 - 2j)}
    updated, added, multiplied = x.copy(), x.copy(), x.copy()
    updated[1], added[1], multiplied[1] = x[0], x[1] + x[2] + x[0], x[1] * x[2] * x[0]
    cases = {
        "turned": (("Transpose", "x"), x.T),
        "flat": (("Reshape", "turned last"), x.T.ravel()),
        "flipped": (("Slice", "x last far one last"), x[:, ::-1]),
        "joined": (("Concat", "x flipped", {"axis": 1}), np.hstack([x, x[:, ::-1]])),
        "padded": (("Pad", "x pads"), np.pad(x, [(1, 0), (0, 2)])),
        "filled": (("Pad", "x pads filler"), np.pad(x, [(1, 0), (0, 2)], constant_values=1 - 2j)),
        "upper": (("Trilu", "x"), np.triu(x)),
        "taken": (("Gather", "x rows"), x[rows]),
        "updated": (("ScatterND", "x places taken"), updated),
        "added": (("ScatterND", "x places taken", {"reduction": "add"}), added),
        "multiplied": (("ScatterND", "x places taken", {"reduction": "mul"}), multiplied),
    }
    results = run({name: step for name, (step, _) in cases.items()}, {"x": x}, backend, constants)
    assert_near(results["multiplied"], multiplied, 6)
    results["multiplied"][1] = multiplied[1]
    for name, (_, expected) in cases.items():
        np.testing.assert_array_equal(results[name], expected, name, strict=True)


def test_sums_and_products(dtype, backend):
    x, w, image, taps = (normal(shape, dtype) for shape in [(7, 19), (19, 21), (2, 3, 9), (4, 3, 2)])
    real = x.real.copy()
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, [(0, 0), (0, 0), (1, 0)]), 2, 2)
    cases = {
        "sum": (("ReduceSum", "x"), x.sum(keepdims=True)),
        "mean": (("ReduceMean", "x one"), x.mean(1, keepdims=True)),
        "product": (("ReduceProd", "x zero"), x.prod(0, keepdims=True)),
        "running": (("CumSum", "x one"), x.cumsum(1)),
        "dense": (("MatMul", "x w"), x @ w),
        "promoted": (("CastLike", "real x"), real.astype(dtype)),
        "transform": (("MatMul", "promoted w"), real @ w),
        "gram": (("Einsum", "x x", {"equation": "ik,jk->ij"}), x @ x.T),
        "trace": (("Einsum", "gram", {"equation": "ii"}), np.trace(x @ x.T)),
        "filtered": (("Conv", "image taps", {"pads": [1, 0]}), np.einsum("ncpt,mct->nmp", windows, taps)),
    }
    constants = {"w": w, "taps": taps, "zero": [0], "one": [1]}
    feeds = {"x": x, "real": real, "image": image}
    results = run({name: step for name, (step, _) in cases.items()}, feeds, backend, constants)
    for name, (_, expected) in cases.items():
        tolerance = 20 * np.finfo(dtype).eps * abs(expected).max()
        np.testing.assert_allclose(results[name], expected, rtol=0, atol=tolerance, err_msg=name, strict=True)


def test_products_along_the_axes_are_exact(dtype, backend):
    model = compiled({"y": ("ReduceProd", "x")}, {"x": normal([2], dtype)}, backend)
    for factors in [[], [1j, 1j], [-2, 3j, -1j, 5j], [-1, -1, -1], [0, 1 + 1j]]:
        x = np.array(factors, dtype)
        assert model.run({"x": x})["y"] == x.prod()


@pytest.mark.parametrize("step", [("Less", "x x"), ("Relu", "x"), ("ArgMax", "x"), ("Softmax", "x"), ("Erf", "x")])
def test_what_needs_an_order_is_refused(step):
    with pytest.raises(tenon.Error, match=rf"{step[0]}.*complex64"):
        compiled({"y": step}, {"x": normal([2], np.complex64)})


def test_ports_and_messages_show_complex_types(dtype, backend):
    x = normal([3, 2], dtype)
    model = compiled({"y": ("Neg", "x")}, {"x": x}, backend)
    assert [(each.dtype, len(each.shape)) for each in [*model.inputs, *model.outputs]] == [(dtype, 2)] * 2
    for shape in [[3], [3, 4], [3, 2, 2]]:
        with pytest.raises(tenon.Error) as refusal:
            model.run({"x": normal(shape, dtype)})
        assert str(refusal.value) == f"input 'x' must be {dtype}[rows3, 2], but its shape is {shape}"
    with pytest.raises(tenon.Error, match="complex numbers are not converted to real"):
        compiled({"y": ("Neg", "x")}, {"x": x.real}).run({"x": x})


def test_arrays_of_any_kind_are_converted(dtype):
    x = np.array([[1, 2j], [3 - 1j, -4]])
    model = compiled({"y": ("Identity", "x")}, {"x": x.astype(dtype)})
    swapped = [x.astype(">c8"), np.asfortranarray(x.astype(">c16"))]
    for value in [x, x.astype("c8"), *swapped, x.tolist(), torch.tensor(x).T, x.real, x.real.astype(int), x[:0]]:
        np.testing.assert_array_equal(model.run({"x": value})["y"], np.asarray(value, dtype), strict=True)
    np.testing.assert_array_equal(model.run({"x": torch.tensor(x).conj()})["y"], x.conj())
    np.testing.assert_array_equal(model.run({"x": torch.tensor(x).conj().imag})["y"], -x.imag)


def test_stored_tensors_and_defaults(dtype, backend):
    w = normal([3], dtype)
    listed = helper.make_tensor("w", helper.np_dtype_to_tensor_dtype(dtype), [3], w)
    nodes = [helper.make_node("Neg", ["w"], ["y"])]
    graph = helper.make_graph(nodes, "g", [port("w", dtype, [3])], [port("y", dtype, [3])], [listed])
    source = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    model = tenon.compile(source.SerializeToString(), backend=backend)
    np.testing.assert_array_equal(model.run({})["y"], -w)
    np.testing.assert_array_equal(model.run({"w": 2 * w})["y"], -2 * w)


def test_files(cli, dtype):
    x = normal([2, 3], dtype)
    model = identity_model({"x": x})
    for stored in [x, np.asfortranarray(x.astype(dtype.newbyteorder(">")))]:
        np.save("x.npy", stored)
        np.savez_compressed("x.npz", x=stored)
        cli("run", model, "-i", "x.npy", "-o", "y.npz")
        cli("run", model, "-i", "x.npz", "-o", "y.npy")
        np.testing.assert_array_equal(np.load("y.npy"), x, strict=True)
        np.testing.assert_array_equal(np.load("y.npz")["x_out"], x, strict=True)
    if dtype == np.complex128:
        assert "'x_out' is complex128, which safetensors lacks" in cli.refusal("run", model, "-o", "y.safetensors")
        return
    cli("run", model, "-i", "x.npy", "-o", "y.safetensors")
    np.testing.assert_array_equal(load_file("y.safetensors")["x_out"], x, strict=True)
    save_file({"x": 2 * x}, "x.safetensors")
    cli("run", model, "-i", "x.safetensors", "-o", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), 2 * x, strict=True)


def test_summaries(cli):
    x = np.array([3 - 4j, 0.5j, *[1] * 7], np.complex64)
    model = identity_model({"x": x})
    np.save("x.npy", x)
    assert "complex64[9]" in cli("check", model).stdout
    assert cli("run", model, "-i", "x.npy").stdout == (
        "x_out: complex64[9]\n  3-4i 0+0.5i" + " 1+0i" * 6 + " ...\n  magnitudes: min 0.5, max 5, mean 1.38889\n"
    )
    cli("run", model, "-o", "random.npy")
    assert len(set(np.load("random.npy").view(np.float32))) == 18

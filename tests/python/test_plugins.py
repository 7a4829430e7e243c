"""Plugins in C and operators in Python: the examples, every command that takes one, and what can go wrong."""

import ctypes
import gc
import json
import runpy
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from onnx import helper, numpy_helper

import tenon
from cli_support import port

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "plugins"
FAULTY = Path(__file__).with_name("faulty_plugin.c")
X = np.array([0, 1, -1, 0.5, 0.25, 2], np.float32)


@pytest.fixture(scope="module")
def make(build, tmp_path_factory):
    """Builds a plugin with the header that is installed."""

    def compile_plugin(source, *flags):
        library = tmp_path_factory.mktemp("plugin") / f"lib{source.stem}.so"
        subprocess.run(
            ["cc", "-std=c99", "-shared", "-fPIC", f"-I{build}/include", *flags, source, "-o", library, "-lm"],
            check=True,
        )
        return library

    return compile_plugin


@pytest.fixture(scope="module")
def library(make):
    return make(EXAMPLES / "operators.c", "-Wall", "-Wpedantic", "-Werror", "-fvisibility=hidden")


@pytest.fixture(scope="module")
def backend(make):
    return make(EXAMPLES / "backend.c", "-Wall", "-Wpedantic", "-Werror")


@pytest.fixture(params=["c", "python"])
def operators(request, library):
    return library if request.param == "c" else runpy.run_path(str(EXAMPLES / "operators.py"))["OPERATORS"]


@pytest.fixture
def program(tmp_path):
    """Compiles the text of a program."""

    def compile_text(text, plugins, **options):
        (tmp_path / "main.tn").write_text(text)
        return tenon.compile(tmp_path / "main.tn", plugins=plugins, **options)

    return compile_text


def onnx_model(nodes, outputs, shape=("n",)):
    graph = helper.make_graph(nodes, "test", [port("x", "f4", shape)], [port(name, "f4", None) for name in outputs])
    opsets = [helper.make_opsetid(domain, 21 if not domain else 1) for domain in ("", "com.example", "test")]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


CUSTOM = onnx_model(
    [
        helper.make_node("softcap", ["x"], ["capped"], name="cap", domain="com.example", limit=2.0),
        helper.make_node("rises", ["capped"], ["steps", "places"], name="slope", domain="com.example"),
    ],
    ["steps", "places"],
)


def assert_rises(outputs, x):
    steps = np.diff(2 * np.tanh(x / 2))
    np.testing.assert_allclose(outputs["steps"], steps, atol=1e-6)
    np.testing.assert_array_equal(outputs["places"], np.flatnonzero(steps > 0))


@pytest.mark.parametrize("name", ["cpu", "reference"])
def test_the_examples_supply_extern_functions_for_every_size(operators, name):
    model = tenon.compile(EXAMPLES / "model.tn", plugins=operators, backend=name)
    assert model.outputs[0].shape == ("Length - 1",)
    for x in (X, X[:2], X[1:3]):
        assert_rises(model.run({"x": x}), 3 * x)


def test_the_examples_supply_onnx_nodes(operators):
    with pytest.raises(tenon.Error, match=r"com\.example\.softcap, in node 'cap'"):
        tenon.compile(CUSTOM)
    model = tenon.compile(CUSTOM, plugins=operators)
    assert model.outputs[0].shape == ("n - 1",)
    assert_rises(model.run({"x": X}), X)
    assert "only the interpreter runs softcap, in node 'cap'" in model.plan()
    assert_rises(tenon.compile(CUSTOM, plugins=operators, dims={"n": 6}).run({"x": X}), X)


@pytest.mark.parametrize("name", ["cpu", "reference", "mlir"])
def test_gradients_pass_through_an_operator(program, operators, name):
    text = """
        extern fn softcap(x: f32[..], limit: float) -> f32[..]
        graph g(x: f32[N]) -> (slope) { slope = grad(sum(softcap(3 * x, 2) * x), x) }"""
    model = program(text, operators, backend=name)
    for x in (X, X[:2]):
        tanh = np.tanh(1.5 * x)
        np.testing.assert_allclose(model.run({"x": x})["slope"], 2 * tanh + 3 * x * (1 - tanh**2), atol=1e-5)
    capped = onnx_model([helper.make_node("softcap", ["x"], ["y"], domain="com.example", limit=2.0)], ["y"])
    slope = tenon.grad(capped, plugins=operators, backend=name).run({"x": X})["x.grad"]
    np.testing.assert_allclose(slope, 1 - np.tanh(X / 2) ** 2, atol=1e-6)


def test_a_missing_gradient_names_the_node(program, operators):
    with pytest.raises(tenon.Error, match=r"node 'slope'.*rises.* has no gradient"):
        tenon.grad(CUSTOM, "steps", plugins=operators)
    text = "extern fn softcap(x, limit) -> f32[]\ngraph g(x: f32[]) -> (y) { y = grad(grad(softcap(x, 2), x), x) }"
    with pytest.raises(tenon.Error, match=r"(?s)main.tn:2:.*softcap.* has no gradient"):
        program(text, operators)


def test_an_operator_with_several_inputs_and_results_has_a_gradient(program):
    def gradient(inputs, results, gradients):
        return gradients[0] * inputs[1] + gradients[1], gradients[0] * inputs[0] - gradients[1]

    text = """
        extern fn mix(a: f32[N], b: f32[N]) -> (f32[N], f32[N])
        graph g(a: f32[N], b: f32[N]) -> (da, db) {
            times, minus = mix(a, b)
            da, db = grad(sum(times + 5 * minus), a, b)
        }"""
    model = program(text, tenon.Operator("mix", lambda a, b: (a * b, a - b), gradient=gradient))
    np.testing.assert_array_equal(list(model.run({"a": X, "b": 2 * X}).values()), [2 * X + 5, X - 5])


def test_training_passes_through_an_operator(tmp_path, operators):
    (tmp_path / "fit.tn").write_text("""
        extern fn softcap(x: f32[..], limit: float) -> f32[..]
        graph fit(x: f32[Batch]) -> (y) {
            param gain: f32[] = ones()
            y = softcap(gain * x, 2)
        }
        train fit {
            loss = mean((y - wanted) ^ 2)
            optimizer = sgd(lr = 1)
        }""")
    data = {"x": X, "wanted": 2 * np.tanh(X / 4)}
    trainer = tenon.Trainer(tmp_path / "fit.tn", sample=data, plugins=operators)
    for _ in range(40):
        trainer.step(data)
    assert trainer.weights()["gain"] == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("name", ["cpu", "mlir"])
def test_the_example_back_end_takes_what_is_hinted(backend, name):
    model = tenon.compile(EXAMPLES / "hinted.tn", plugins=backend, backend=name, no_fallback=True)
    assert [region["strategy"] for region in model.plan(json=True)["regions"]] == ["aot", "plugin", "aot"]
    assert "pointwise" in model.plan()
    reference = tenon.compile(EXAMPLES / "hinted.tn", backend="reference")
    slopes = [tenon.grad(EXAMPLES / "hinted.tn", plugins=plugins, backend=name) for plugins in (backend, ())]
    for rows in (3, 1, 0):
        feeds = {"x": np.random.default_rng(rows).standard_normal((rows, 8), np.float32)}
        np.testing.assert_allclose(model.run(feeds)["y"], reference.run(feeds)["y"], atol=1e-5)
        np.testing.assert_allclose(*(each.run(feeds)["x.grad"] for each in slopes), atol=1e-5)


def test_the_python_example_runs_as_a_script():
    done = subprocess.run([sys.executable, EXAMPLES / "operators.py"], check=True, capture_output=True, text=True)
    assert "'places': array([0, 2])" in done.stdout


def test_errors_name_the_node_and_leave_the_model_usable(library):
    model = tenon.compile(CUSTOM, plugins=library)
    with pytest.raises(tenon.Error, match=r"node 'slope'.*the operator 'rises' failed: its input holds a NaN"):
        model.run({"x": X * np.nan})
    with pytest.raises(tenon.Error, match=r"node 'slope'.*rises needs at least 2 elements, but got 1"):
        model.run({"x": X[:1]})
    assert_rises(model.run({"x": X}), X)
    with pytest.raises(tenon.Error, match=r"node 'cap'.*fallback is switched off"):
        tenon.compile(CUSTOM, plugins=library, no_fallback=True)
    matrix = onnx_model([helper.make_node("rises", ["x"], ["y"], name="slope", domain="com.example")], ["y"], [2, 2])
    with pytest.raises(tenon.Error, match=r"node 'slope'.*the shape rule of 'rises' failed: it takes one f32 vector"):
        tenon.compile(matrix, plugins=library)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("f64[4]", r"declared to give f64\[4\], but its operator gives f32 of rank 1"),
        ("f32[5]", "declared to give a size of 5, but its operator gives 4"),
        ("(f32[4], f32[4])", "declared with 2 results, but its operator gives 1"),
    ],
)
def test_a_declaration_must_agree_with_the_shape_rule(program, operators, result, message):
    text = f"extern fn softcap(x, limit) -> {result}\ngraph g(x: f32[4]) -> (y) {{\n_ = softcap(x, 1)\ny = x\n}}"
    with pytest.raises(tenon.Error, match=rf"main.tn:3:5: error: softcap is {message}"):
        program(text, operators)


def test_attributes_reach_a_plugin(program, make):
    plugin = make(FAULTY)
    text = """
        extern fn describe(x: f32[N], a: int, b: float, c: str, d: list, e = true, f = none) -> f64[?]
        graph g(x: f32[N]) -> (y) { y = describe(x, N + 1, 0.5, "three", [1, 2.5]) }"""
    model = program(text, plugin)
    np.testing.assert_array_equal(model.run({"x": X})["y"], [7007, 0.5, 5, 3.5, 1001, 0])
    assert model.run({"x": np.zeros(17, np.float32)})["y"].shape == (8,)
    attributes = {"a": [1, 2], "b": 0.5, "c": ["ab", "c"], "d": [1.5, 1.0], "e": numpy_helper.from_array(X), "f": "x"}
    model = tenon.compile(
        onnx_model([helper.make_node("describe", ["x", ""], ["y"], domain="test", **attributes)], ["y"]), plugins=plugin
    )
    np.testing.assert_array_equal(model.run({"x": X})["y"], [3003, 0.5, 3, 2.5, 1, 1])


def test_every_command_takes_a_plugin(cli, library):
    Path("custom.onnx").write_bytes(CUSTOM)
    Path("here.so").write_bytes(library.read_bytes())
    np.save("x.npy", X)
    plugin = ["--plugin", "here.so", "--plugin", "./here.so"]
    cli("pack", "custom.onnx", "-o", "custom.tnpack", *plugin)
    cli("run", "custom.tnpack", "-i", "x=x.npy", "-o", "out.npz", *plugin)
    assert_rises(np.load("out.npz"), X)
    assert "f32[n - 1]" in cli("check", "custom.onnx", *plugin).stdout
    assert "softcap(" in cli("emit", "ir", "custom.onnx", *plugin).stdout
    cli("compare", "custom.onnx", "-i", "x=x.npy", *plugin)
    assert json.loads(cli("plan", "custom.onnx", "--json", *plugin).stdout)["regions"][0]["strategy"] == "fallback"
    assert "cannot be built" in cli.refusal("build", "custom.onnx", "-o", "libcustom.so", *plugin)
    for kind in ("mlir", "torch", "triton"):
        assert "so it cannot be written" in cli.refusal("emit", kind, "custom.onnx", *plugin)
    lines = "extern fn softcap(x, limit) -> f32[1]\nsoftcap(Constant(100, 1), 2.5)\n"
    assert "2.5" in cli("repl", *plugin, input=lines).stdout
    assert "f32[Length - 1]" in cli("check", EXAMPLES / "model.tn").stdout
    assert "no plugin supplies the extern function 'rises'" in cli.refusal("run", EXAMPLES / "model.tn")


def test_the_c_api_takes_a_plugin(plain_build, library):
    libtenon = ctypes.CDLL(str(plain_build / "libtenon.so"))
    model, error = ctypes.c_void_p(), ctypes.create_string_buffer(1024)

    def status_with(path):
        options = (ctypes.c_char_p * 3)(b"--plugin", path, None)
        return libtenon.tenon_compile_bytes(CUSTOM, ctypes.c_size_t(len(CUSTOM)), options, ctypes.byref(model), error)

    assert status_with(b"absent.so") != 0
    assert b"cannot load the plugin 'absent.so'" in error.value
    assert status_with(bytes(library)) == 0
    assert libtenon.tenon_find_output(model, b"places") == 1
    libtenon.tenon_close(model)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("-DVERSION=2", "it is for version 2 of the interface, and this Tenon has version 1"),
        ("-DANONYMOUS", "it does not define tenon_plugin_main"),
        ("-DCOMPUTE=NULL", "its operator 'describe' needs both 'shape_rule' and 'compute'"),
        ("-Dstrcmp=no_such_function", "undefined symbol: no_such_function"),
        ("-DLENGTH=2*length", "it computed with a size that is not known yet"),
        ("-DLENGTH=-3", "a result's size cannot be -3"),
        ("-DLENGTH=TENON_MEASURED", "has no function to measure it"),
        ("-DLENGTH=sizes->combine(sizes,length,TENON_DIVIDE,0)", "it divided a size by 0"),
        ("-DTYPE=99", "there is no element type 99"),
    ],
)
def test_a_faulty_plugin_is_an_error_that_keeps_the_output(cli, make, flag, message):
    Path("model.onnx").write_bytes(onnx_model([helper.make_node("describe", ["x"], ["y"], domain="test")], ["y"]))
    Path("y.npy").write_text("old")
    assert message in cli.refusal("run", "model.onnx", "--plugin", make(FAULTY, flag), "-o", "y=y.npy")
    assert Path("y.npy").read_text() == "old"


def test_a_file_that_is_no_plugin_is_an_error(cli, library):
    Path("short.so").write_bytes(library.read_bytes()[:5000])
    Path("copy.so").write_bytes(library.read_bytes())
    for path, message in [
        ("absent.so", "No such file"),
        (EXAMPLES / "operators.c", "is not a shared library"),
        ("short.so", "is cut short"),
        ("copy.so", "the operator 'com.example.softcap' is supplied twice"),
    ]:
        assert message in cli.refusal("check", EXAMPLES / "model.tn", "--plugin", library, "--plugin", path)


def test_a_back_end_that_fails_is_named_with_the_node(program, make):
    plugin = make(FAULTY)
    with pytest.raises(tenon.Error, match=r"main.tn:1:36: .*the back end 'broken' failed: only vectors"):
        program("graph g(x: f32[2, 2]) -> (y) { y = tanh(x) }", plugin)
    model = program("graph g(x: f32[N]) -> (y) { y = tanh(x) }", plugin)
    with pytest.raises(tenon.Error, match=r"main.tn:1:33: .*the back end 'broken' failed: the device is gone"):
        model.run({"x": X})
    unclaimed = program("graph g(x: f32[N]) -> (y) { y = tanh(x) }", plugin, disable_pass="claim")
    np.testing.assert_allclose(unclaimed.run({"x": X})["y"], np.tanh(X), atol=1e-6)


TWICE = "extern fn twice(x: f32[N]) -> f32[N]\ngraph g(x: f32[N]) -> (y) { y = twice(x + 1) }"


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (lambda x: 1 / 0, r"ZeroDivisionError: division by zero\n.*test_plugins.py"),
        (lambda x: x[1:], r"its result 1 must be f32\[6\], but is f32\[5\]"),
        (lambda x: x * 1j, r"its result 1 must be f32\[6\], but is complex64\[6\]"),
        (lambda x: (x, x), "it must give 1 result, but gave 2"),
        (lambda x: None, "TypeError: it gave None"),
    ],
)
def test_what_goes_wrong_in_python_names_the_line(program, compute, message):
    with pytest.raises(tenon.Error, match=rf"main.tn:2:33: .*the operator 'twice' failed: {message}"):
        program(TWICE, tenon.Operator("twice", compute)).run({"x": X})


def test_an_interrupt_in_python_stays_one(program):
    def interrupted(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        program(TWICE, tenon.Operator("twice", interrupted)).run({"x": X})


def test_a_python_operator_serves_threads_keeps_its_arrays_and_goes_with_its_model(program):
    kept = []

    def twice(x):
        kept.append(x)
        return tenon.expr("2 * x", x).astype(np.float64)

    model = program(TWICE, tenon.Operator("twice", twice))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda shift, run=model.run: run({"x": X + shift})["y"], range(16)))
    np.testing.assert_array_equal(results, [2 * (X + shift + 1) for shift in range(16)])
    assert sorted(x[0] for x in kept) == list(range(1, 17))
    assert model.stats.fallback_nodes == 1
    alive = weakref.ref(twice)
    del model, twice
    gc.collect()
    assert alive() is None


def test_python_gets_attributes_and_lists_of_tensors_in_branches_too(program):
    seen = []

    def joined(*parts, **attributes):
        seen.append(attributes)
        return np.concatenate(parts), len(parts)

    text = """
        extern fn joined(parts, length, flags = [true], word = "w") -> (f32[?], i32[])
        extern fn made(count: int) -> f32[count]
        graph g(x: f32[N]) -> (y, z) {
            y = if sum(x) > 0 { joined([x, x], 2 * N)[0] } else { x }
            z = made(N)
        }"""
    model = program(text, [tenon.Operator("joined", joined), tenon.Operator("made", lambda count: np.ones(count))])
    assert model.run({"x": -X})["y"].shape == (6,)
    assert not seen
    outputs = model.run({"x": X})
    np.testing.assert_array_equal(outputs["y"], np.tile(X, 2))
    np.testing.assert_array_equal(outputs["z"], np.ones(6))
    assert seen[-1] == {"length": 12, "flags": [True], "word": "w"}


def test_python_options_are_checked():
    model = onnx_model([helper.make_node("f", ["x"], ["y"], name="first", domain="test")], ["y"])
    with pytest.raises(tenon.Error, match=r"node 'first'.*the operator 'f' needs a shape rule"):
        tenon.compile(model, plugins=tenon.Operator("f", abs, domain="test"))
    with pytest.raises(tenon.Error, match="it must give a TensorType"):
        tenon.compile(model, plugins=tenon.Operator("f", abs, shape_rule=lambda x: x.shape, domain="test"))
    with pytest.raises(TypeError, match="a plugin is a path or"):
        tenon.compile(model, plugins=[abs])
    with pytest.raises(TypeError, match="must be callable"):
        tenon.Operator("f", 3)

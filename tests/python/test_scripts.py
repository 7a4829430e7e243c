"""`tenon emit torch` and `tenon emit triton`: what their scripts compute."""

import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

import tenon
from cli_support import port, save_model

torch = pytest.importorskip("torch")
script_runner = pytest.importorskip("script_runner")

RANDOM = np.random.default_rng(0)
X = np.arange(1, 6, dtype=np.float32)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


@pytest.fixture(scope="module")
def interpreter():
    """A process in which Triton interprets its kernels. It decides that as it is imported."""
    pytest.importorskip("triton")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_INTERPRET", "1")
        pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        pool.submit(os.getpid)
    with pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


@pytest.fixture(params=["torch", "triton"])
def backend(request):
    return request.param


@pytest.fixture
def call(request, backend):
    """Calls a function of script_runner where the back end's scripts can run."""
    return request.getfixturevalue("interpreter") if backend == "triton" else lambda function, *rest: function(*rest)


@pytest.fixture
def agrees(cli, backend, call):
    """Asserts that a model's script gives the interpreter's outputs and errors in a series of runs. Gives its text."""

    def check(model, *feeds, tolerance=1e-5, **options):
        if "\n" in str(model):
            Path("model.tn").write_text(model)
            model = "model.tn"
        script = Path(f"script{len(os.listdir())}.py").resolve()
        cli("emit", backend, model, "-o", script, *(f"--{name}={value}" for name, value in options.items()))
        reference = tenon.compile(model, backend="reference", **options)
        for arrays, got in zip(feeds, call(script_runner.series, script, feeds), strict=True):
            try:
                wanted = reference.run(arrays)
            except tenon.Error as error:
                assert got == str(error).splitlines()[0]
                continue
            assert not isinstance(got, str), got
            assert list(got) == list(wanted)
            for name, array in wanted.items():
                np.testing.assert_allclose(got[name], array, rtol=tolerance, atol=tolerance, strict=True)
        return script.read_text()

    return check


TRANSFORMER = """import "std/nn" as nn
graph predict(tokens: i64[Batch, Length]) -> (logits) {
    assert Length <= 40, "the text is longer than the context"
    param words: f32[20, 32] = normal(std = 0.5)
    param places: f32[40, 32] = normal(std = 0.5)
    blocks = nn.transformer_block(embedding(tokens, words) + places[:Length], 2, causal = true)
    logits = nn.layer_norm(blocks) @ transpose(words)
}
"""

NETWORK = """graph see(image: f32[Batch, 3, Height, 8]) -> (y) {
    param first: f32[4, 3, 3, 3] = normal(std = 0.3)
    param second: f32[6, 4, 3, 3] = normal(std = 0.3)
    param bias: f32[4, 1, 1] = normal()
    small = max_pool(relu(conv2d(image, first, padding = 1) + bias))
    y = softmax(mean(conv2d(tanh(conv2d(small, second[:4], padding = 1)), second, padding = 1), axis = [2, 3]))
}
"""


def test_a_transformer(agrees, backend):
    tokens = [RANDOM.integers(-20, 20, (2, 35)), [[20]], np.zeros((1, 41), int), np.zeros((0, 3), int)]
    text = agrees(TRANSFORMER, *({"tokens": np.array(each)} for each in tokens), tolerance=1e-4)
    if backend == "torch":
        assert all(f"{layer}(" in text for layer in ["F.layer_norm", "F.gelu", "F.scaled_dot_product_attention"])
    else:
        assert all(f"def {kind}_kernel(" in text for kind in ["loops", "contraction", "attention"])
        assert "in pytorch" not in text.lower()


def test_a_convolutional_network(agrees, backend):
    text = agrees(NETWORK, {"image": normal(2, 3, 6, 8)})
    assert "# model.tn:5: small = max_pool(" in text
    assert ("F.conv2d(" in text) == ("F.max_pool2d(" in text) == (backend == "torch")


def test_bf16_products(agrees):
    source = """graph g(x: f32[N, 48]) -> (h, y) {
        param w: f32[48, 20] = uniform(0, 0.05)
        h = layer_norm(x)
        y = h @ w
    }"""
    assert "bfloat16" in agrees(source, {"x": normal(3, 48)}, precision="bf16", tolerance=5e-3)


def test_quantised_weights(agrees):
    source = "graph g(x: f32[N, 256]) -> (y) {\n param w: f32[256, 256] = normal(std = 0.1)\n y = x @ w\n}"
    text = agrees(source, {"x": normal(2, 256)}, quantize="int4")
    assert int(re.search(r"weights_bytes=(\d+)", text)[1]) < 256 * 256


def test_a_formula_keeps_every_bit(agrees):
    source = """graph gate(x: f32[Rows, Width], a: f32[Rows, Width]) -> (y) {
        y = expr("x * sigmoid(1.702 * a) / sqrt(rowmean(x^2) + 1e-6) + erf(a) * tanh(x) / 3 + log(rowmax(a))^x", x, a)
    }"""
    agrees(source, {"x": normal(5, 19), "a": normal(5, 19)}, tolerance=0)


def test_gradients(agrees):
    source = """graph g(x: f32[N, 2, 6, 6], a: f32[N, 8]) -> (dx, da, dw) {
        param w: f32[2, 2, 3, 3] = normal(std = 0.3)
        gated = expr("x * sigmoid(a) / sqrt(rowmean(x^2) + 1)", reshape(max_pool(conv2d(x, w)), N, 8), a)
        dx, da, dw = grad(sum(softmax(layer_norm(gated)) * a), x, a, w)
    }"""
    agrees(source, {"x": normal(3, 2, 6, 6), "a": normal(3, 8)}, tolerance=1e-4)


def test_branches_and_what_fails_in_them(agrees):
    source = """graph g(x: f32[N], k: i64[]) -> (y, z) {
        if k == 1 { assert sum(x) < 0, "not {0} negative" }
        if k == 2 { assert N == 2, "not a pair" }
        y = if k == 3 { sum(reshape(x, 2, -1)) } else if k >= 4 { x[k] } else { x[0] }
        z = if k > 3 { x[:k] } else { x[1:] * y }
    }"""
    agrees(source, *({"x": x, "k": np.array(k)} for x in (X, -X[:2]) for k in range(6)))


def test_loops_and_sizes_from_data(agrees):
    node = helper.make_node
    body = helper.make_graph(
        [
            node("Concat", ["grown", "x"], ["longer"], axis=0),
            node("ReduceSum", ["longer"], ["total"], keepdims=0),
            node("Less", ["total", "limit"], ["again"]),
        ],
        "body",
        [port("turn", "i8", []), port("going", "?", []), port("grown", "f4", None)],
        [port("again", "?", []), port("longer", "f4", None), port("total", "f4", [])],
    )
    model = save_model(
        [node("Loop", ["turns", "go", "x"], ["all", "totals"], body=body), node("NonZero", ["all"], ["places"])],
        [port("x", "f4", ["n"]), port("turns", "i8", []), port("go", "?", []), port("limit", "f4", [])],
        [port("all", "f4", None), port("totals", "f4", None), port("places", "i8", None)],
        {"limit": np.float32(25)},
    )
    feeds = [{"x": X - 1, "turns": np.array(turns), "go": np.array(True)} for turns in (0, 1, 9)]
    agrees(model, *feeds, feeds[2] | {"limit": np.float32(45)})


def test_state_lasts_and_survives_a_failed_run(agrees):
    source = """graph step(k: f32[1, 4], at: i64[]) -> (y) {
        state keys: f32[3, 4] = zeros()
        state seen: i64[] = 1
        assert seen < 3, "the context is full"
        keys := update(keys, k, at = seen)
        seen := seen + 1
        y = softmax(k @ transpose(keys[:seen]), axis = -1) @ keys[:seen] + k[0, at]
    }"""
    agrees(source, *({"k": normal(1, 4), "at": np.array(at)} for at in (0, 9, 1, 2)))


def test_random_numbers_are_tenons_own(agrees):
    nodes = [helper.make_node(kind, ["x"], [kind], seed=3.0) for kind in ("RandomUniformLike", "RandomNormalLike")]
    outputs = [port(node.op_type, "f4", ["n"]) for node in nodes]
    agrees(save_model(nodes, [port("x", "f4", ["n"])], outputs, path="random.onnx"), {"x": X}, {"x": X})


def test_complex_numbers(agrees):
    z = (normal(3) + 1j * normal(3)).astype(np.complex64)
    agrees("graph g(z: complex64[N]) -> (y, size) {\n y = z * z\n size = abs(z)\n}", {"z": z})


def test_a_step_without_a_kernel_is_shown(cli, agrees, backend):
    text = agrees("graph g(x: f32[N]) -> (y) {\n y = cumsum(x, axis = 0) * 2\n}", {"x": X})
    assert ("1 step in Triton, and 1 in PyTorch (scan" in text) == ("# In PyTorch." in text) == (backend == "triton")
    strict = cli("emit", backend, "model.tn", "--no-fallback", status=int(backend == "triton"))
    assert ("model.tn:2:6: " in strict.stderr and "no kernel for this scan" in strict.stderr) == (backend == "triton")


def test_names_stay_names(agrees):
    names = ["lambda", 'a"""b\\', "line\nimport os\r\x01", "w", "t0", "torch", "{0}é😀", "1", "a b", "a.b"]
    sizes = ["for", "device", "min", "it's\n", "t1"]
    nodes = [helper.make_node("Gather", [name, "run"], [name + "'"], name=name + '\n"#') for name in names]
    inputs = [port(name, "f4", [sizes[place % 5]]) for place, name in enumerate(names)] + [port("run", "i8", [2])]
    model = save_model(nodes, inputs, [port(name + "'", "f4", [2]) for name in names])
    feeds = {name: X + place for place, name in enumerate(names)}
    assert agrees(model, feeds | {"run": np.array([0, -1])}).isascii()


def test_kernels_compile_for_a_gpu(cli, monkeypatch, tmp_path):
    triton = pytest.importorskip("triton")
    if triton.knobs.runtime.interpret:
        pytest.skip("Triton only interprets")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    Path("model.tn").write_text("""graph g(x: f32[N, 16], rows: i64[M]) -> (y) {
        param w: f32[16, 16] = normal()
        q = x[rows] @ w
        y = layer_norm(softmax(q @ transpose(q)) @ q)
    }""")
    cli("emit", "triton", "model.tn", "-o", "model.py", "--precision", "bf16")
    compiled = script_runner.compile_kernels(tmp_path / "model.py", {"x": normal(3, 16), "rows": np.arange(2)})
    assert {name.partition("_")[0] for name in compiled} == {"loops", "contraction", "attention"}
    assert all(kernel.asm["cubin"] for kernel in compiled.values())

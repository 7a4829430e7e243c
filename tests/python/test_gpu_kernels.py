"""The GPU's generators at sizes that reach their tiles, tails and teams. Small integers make every sum exact."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tenon
from gpu_support import need
from graphs import generators_of, model_of, noise, steps_of
from test_attention import CONTEXT, Decoder

INTERPRETED = {"backend": "reference", "no_fallback": False}


@pytest.fixture(params=["vulkan", "cuda"])
def backend(request):
    return need(request.param)


@pytest.fixture
def program(backend, tmp_path):
    def compiled(text, **options):
        (tmp_path / "main.tn").write_text(text)
        return tenon.compile(tmp_path / "main.tn", **{"backend": backend, "no_fallback": True} | options)

    return compiled


def whole(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def leave_to_real_gpus(backend, work):
    if backend == "vulkan" and work > 10**7:
        pytest.skip("too large for a GPU that is emulated")


@pytest.mark.parametrize("precision", ["f32", "bf16"])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [
        (1, 300, 70),
        (37, 67, 45),
        (None, 96, 64),
        (128, 3072, 768),
        (4100, 520, 1000),
        (8192, 64, 512),
        (3000, 333, 777),
    ],
)
def test_a_product_with_weights_and_an_epilogue(backend, precision, rows, depth, columns):
    leave_to_real_gpus(backend, (rows or 1) * depth * columns)
    graph = f"""(float[n, {depth}] x, float[n, {columns}] skip) => (float[n, {columns}] y) {{
        h = Gemm(x, w, bias)  r = Relu(h)  y = Add(r, skip)
    }}"""
    w, bias = whole(depth, columns), whole(columns)
    options = {"precision": precision, "dims": {"n": rows} if rows else {}}
    model = tenon.compile(model_of(graph, w=w, bias=bias), backend=backend, no_fallback=True, **options)
    assert generators_of(model) == ["loops"] * (precision == "bf16") + ["contraction"]
    for count in [rows] if rows else [0, 1, 130, 2500]:
        x, skip = whole(count, depth), whole(count, columns)
        assert np.array_equal(model.run({"x": x, "skip": skip})["y"], np.maximum(x @ w + bias, 0) + skip)


@pytest.mark.parametrize(("dtype", "is_transposed"), [("f32", True), ("f16", False), ("f16", True)])
@pytest.mark.parametrize("sizes", [None, (2, 40, 72, 48), (3, 1100, 264, 1032)])
def test_a_batch_of_products_of_inputs(backend, program, dtype, is_transposed, sizes):
    leave_to_real_gpus(backend, np.prod(sizes or 1))
    right, axes = ("transpose(b, 1, 2)", "N, K") if is_transposed else ("b", "K, N")
    text = f"""graph main(a: {dtype}[B, M, K], b: {dtype}[B, {axes}]) -> (y: f32[B, M, N]) {{
        y = cast(a, f32) @ cast({right}, f32)
    }}"""
    model = program(text, dims=dict(zip("BMKN", sizes or (), strict=False)))
    assert generators_of(model) == ["contraction"]
    for batch, rows, depth, columns in [sizes] if sizes else [(2, 33, 45, 19), (1, 5, 0, 3), (1, 70, 128, 64)]:
        a, b = whole(batch, rows, depth), whole(batch, depth, columns)
        feeds = {"a": a, "b": b.transpose(0, 2, 1) if is_transposed else b}
        assert np.array_equal(model.run(feeds)["y"], a @ b)


def test_a_product_of_bytes(backend):
    graph = "(uint8[n, 70] x) => (int32[n, 37] y) { y = MatMulInteger(x, w, zero) }"
    random = np.random.default_rng(0)
    x, w = random.integers(0, 256, (21, 70), np.uint8), random.integers(-128, 128, (70, 37), np.int8)
    model = tenon.compile(model_of(graph, w=w, zero=np.uint8(3)), backend=backend, no_fallback=True)
    assert np.array_equal(model.run({"x": x})["y"], (x.astype(np.int32) - 3) @ w)


@pytest.mark.parametrize(("scheme", "precision"), [("int8", "f32"), ("int4", "bf16"), ("fp8", "f32")])
def test_quantised_weights_are_unpacked_by_the_product(backend, scheme, precision):
    table, feeds = noise(96, 256), {"x": whole(5, 256)}
    source = model_of("(float[m, 256] x) => (float[m, 96] y) { y = Gemm<transB = 1>(x, table) }", table=table)
    model = tenon.compile(source, backend=backend, quantize=scheme, precision=precision, no_fallback=True)
    assert model.plan(json=True)["weight_bytes"] < table.nbytes / 3
    assert generators_of(model) == ["loops"] * (scheme != "fp8") + ["contraction"]
    wanted = tenon.compile(source, backend="reference", quantize=scheme).run(feeds)["y"]
    np.testing.assert_allclose(model.run(feeds)["y"], wanted, atol=0.6 if precision == "bf16" else 1e-3)


@pytest.mark.parametrize(
    ("precision", "batch", "channels", "filters", "side"),
    [("f32", 2, 3, 20, 11), ("bf16", 1, 24, 40, 9), ("bf16", 16, 64, 128, 61)],
)
def test_a_convolution_is_an_implicit_product(backend, precision, batch, channels, filters, side):
    leave_to_real_gpus(backend, batch * channels * filters * side**2)
    graph = f"""(float[{batch}, {channels}, {side}, {side}] x) => (float[?, ?, ?, ?] y) {{
        c = Conv<strides = [2, 1], pads = [1, 1, 1, 1]>(x, w, bias)  y = Relu(c)
    }}"""
    x, w, bias = whole(batch, channels, side, side), whole(filters, channels, 3, 3), whole(filters)
    model = tenon.compile(model_of(graph, w=w, bias=bias), backend=backend, precision=precision, no_fallback=True)
    assert generators_of(model).count("contraction") == 1
    patches = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))[:, :, ::2]
    wanted = np.maximum(np.tensordot(patches, w, [(1, 4, 5), (1, 2, 3)]) + bias, 0)
    assert np.array_equal(model.run({"x": x})["y"], wanted.transpose(0, 3, 1, 2))


@pytest.mark.parametrize(
    ("precision", "shape"),
    [
        ("f32", {"cache": "f16", "mask": "window", "features": 20, "outputs": 36}),
        ("f32", {"cache": "int4", "mask": "blind at first", "features": 32, "outputs": 32}),
        ("bf16", {"cache": "f32", "mask": "from data"}),
        ("bf16", {"cache": "transposed", "mask": "with sinks", "features": 40, "outputs": 136}),
    ],
)
def test_attention_for_a_prompt_and_for_one_query(backend, tmp_path, precision, shape):
    decoder = Decoder(tmp_path, heads=2, groups=1, **shape)
    model = decoder.compile(backend=backend, precision=precision)
    assert generators_of(model).count("attention") == 1
    wanted = decoder.expected()
    for start, end in [(0, 70), (70, 71), (CONTEXT - 19, CONTEXT)]:
        tolerance = 2e-5 if precision == "f32" else 2e-2
        np.testing.assert_allclose(decoder.run(model, start, end), wanted[start:end], atol=tolerance)


def test_merged_products_add_their_biases_and_round_for_attention(program):
    text = """import "std/nn" as nn
    graph main(x: f32[1, 19, 64]) -> (y: f32[1, 19, 64]) {
        y = nn.multi_head_attention(x, 4, kv_heads = 2)
    }"""
    model, feeds = program(text, precision="bf16"), {"x": noise(1, 19, 64)}
    assert generators_of(model) == ["loops", "contraction", "attention", "contraction"]
    assert steps_of(model)[1]["operations"] == ["packed_contract", "add", "cast"]
    y = model.run(feeds)["y"]
    assert np.array_equal(y, program(text, precision="bf16", disable_pass="merge-epilogues").run(feeds)["y"])
    np.testing.assert_allclose(y, program(text, **INTERPRETED).run(feeds)["y"], atol=5e-3)


def test_estimates_in_kernels_that_give_halves_are_within_one_place(program):
    text = """graph main(x: f16[N, 2]) -> (y: f16[N, 8]) {
        y = concat([sigmoid(x), tanh(x), erf(x), softmax(x)], axis = 1)
    }"""
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    feeds = {"x": np.stack([every, np.zeros_like(every)], 1)}
    wanted = program(text, **INTERPRETED).run(feeds)["y"]
    np.testing.assert_allclose(program(text).run(feeds)["y"], wanted, rtol=2**-10, atol=2**-24)


@pytest.mark.parametrize("width", [5, 768, 4099, None])
def test_reductions_along_rows_share_a_kernel(program, width):
    text = """graph main(x: f32[Rows, Width]) -> (y: f32[Rows, Width]) {
        y = x - max(x, axis = -1, keep = true) + sum(x * x, axis = -1, keep = true)
    }"""
    model = program(text, dims={"Width": width} if width else {})
    assert generators_of(model) == ["loops"]
    for x in [whole(7, width)] if width else [whole(3, 1), whole(70, 33), whole(2, 20_001)]:
        assert np.array_equal(model.run({"x": x})["y"], x - x.max(-1, keepdims=True) + (x * x).sum(-1, keepdims=True))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_long_reduction_with_few_results_is_split(program, axis):
    x = np.moveaxis(whole(350_001, 3), 0, axis)
    model = program(f"graph main(x: f32{list(x.shape)}) -> (y: f32[3]) {{\n y = sum(x, axis = {axis})\n}}")
    assert generators_of(model) == ["loops", "loops"]
    assert np.array_equal(model.run({"x": x})["y"], x.sum(axis))


def test_a_transpose(program):
    model = program("graph main(x: f16[B, M, 100]) -> (y: f32[B, 100, M]) {\n y = cast(transpose(x, 1, 2), f32) + 1\n}")
    x = whole(2, 75, 100, dtype=np.float16)
    assert np.array_equal(model.run({"x": x})["y"], x.transpose(0, 2, 1) + 1)


@pytest.mark.parametrize("formula", ["x * a + b / sqrt(abs(a)) - 0.1", "x / rowsum(x * a) + max(rowmax(b), relu(a))"])
def test_a_formula_has_the_interpreters_bits(backend, formula):
    for shape in [(9, 1001), (300, 3)]:
        inputs = [noise(*shape, seed=seed) for seed in range(3)]
        wanted = tenon.expr(formula, *inputs, backend="reference")
        assert tenon.expr(formula, *inputs, backend=backend).tobytes() == wanted.tobytes()


def test_a_formula_of_functions_has_the_interpreters_bits_for_any_float():
    x = np.random.default_rng(0).integers(0, 2**32, 20_000, np.uint32).view(np.float32)
    for formula in ["exp(x)", "log(x)", "tanh(x)", "erf(x)", "sigmoid(x)", "x ^ 1.5", "1 / x", "sqrt(x)"]:
        got = tenon.expr(formula, x, backend=need("cuda"))
        np.testing.assert_array_equal(got, tenon.expr(formula, x, backend="reference"), formula)

"""Products with weights that stay in their own bits, and whose other operand is not rounded."""

import ml_dtypes
import numpy as np
import pytest

import tenon
from graphs import assert_agrees, feeds_for, generators_of, model_of, noise
from microsoft import Free, assert_close, integers, peer_outputs, single_node

TARGETS = ["native", "x86-64-v3"]


def weight_bytes(compiled):
    return compiled.plan(json=True)["weight_bytes"]


def product(depth, nodes, **constants):
    return model_of(f"(float[rows, {depth}] x) => (float[rows, ?] y) {{ {nodes} y = MatMul(x, w) }}", **constants)


def assert_same_bits_as_a_copy(model, weights, most_bytes):
    """For any number of rows, `model` gives the very bits of a product with `weights` in f32."""
    x = noise(211, len(weights))
    copy = tenon.compile(product(len(weights), "", w=np.ascontiguousarray(weights, np.float32)))
    wanted = copy.run({"x": x})["y"]
    for target in TARGETS:
        compiled = tenon.compile(model, target=target, threads=3, no_fallback=True)
        assert generators_of(compiled) == ["quantized"]
        assert weight_bytes(compiled) <= most_bytes
        for rows in 211, 7, 1, 0:
            np.testing.assert_array_equal(compiled.run({"x": x[:rows]})["y"], wanted[:rows], strict=True)


@pytest.mark.parametrize(
    ("dtype", "depth", "width"),
    [
        (np.float16, 1600, 67),
        (ml_dtypes.bfloat16, 70, 160),
        (ml_dtypes.float8_e4m3fn, 96, 128),
        (ml_dtypes.float8_e5m2, 96, 64),
    ],
)
def test_floats_under_a_cast(dtype, depth, width):
    stored = noise(width, depth).astype(dtype)
    if stored.itemsize == 1:
        # Every code, with those that are not finite in a few columns.
        stored.view(np.uint8)[:, :4] = np.resize(np.arange(256, dtype=np.uint8), (width, 4))
    model = product(depth, "wide = Cast<to = 1>(stored) w = Transpose(wide)", stored=stored)
    assert_same_bits_as_a_copy(model, stored.T, (width + 31) * (depth + 31) * stored.itemsize)


def test_precision_bf16_widens_no_small_weights():
    codes = integers(np.int8, 128, 96, low=-128, high=127)
    model = product(128, "w = DequantizeLinear(codes, scale)", codes=codes, scale=np.float32(0.1))
    plain, narrow = tenon.compile(model), tenon.compile(model, precision="bf16")
    assert weight_bytes(narrow) == weight_bytes(plain) < 1.1 * codes.size
    feeds = {"x": noise(3, 128)}
    np.testing.assert_array_equal(narrow.run(feeds)["y"], plain.run(feeds)["y"])


@pytest.mark.parametrize(
    ("dtype", "bits", "depth", "block"),
    [
        (np.int8, 8, 128, None),
        (np.uint8, 8, 100, 0),
        (ml_dtypes.int4, 4, 832, 64),
        (ml_dtypes.uint4, 4, 136, 16),
        (ml_dtypes.uint2, 2, 128, 32),
        (ml_dtypes.float8_e4m3fn, 8, 128, 32),
    ],
)
def test_dequantize_linear_by_tensor_channel_or_block(dtype, bits, depth, block):
    width = 96
    shape = () if block is None else (width,) if block == 0 else (-(-depth // block), width)
    scale = np.abs(noise(*shape)) + np.float32(0.1)
    is_float = dtype == ml_dtypes.float8_e4m3fn
    limits = (-9, 9) if is_float else (ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max)
    codes = integers(np.int32, depth, width, low=limits[0], high=limits[1])
    zero = np.zeros(shape) if is_float else integers(np.int32, *shape, low=limits[0], high=limits[1])

    def spread(factor):
        return np.repeat(factor, block, 0)[:depth] if block else factor

    attributes = f"<axis = 0, block_size = {block}>" if block else ""
    zeros = {} if is_float else {"zero": np.asarray(zero).astype(dtype)}
    nodes = f"w = DequantizeLinear{attributes}(codes, {', '.join(['scale', *zeros])})"
    model = product(depth, nodes, codes=codes.astype(dtype), scale=scale, **zeros)
    weights = (codes - spread(zero)).astype(np.float32) * spread(scale)
    assert_same_bits_as_a_copy(model, weights, width * (depth + 31) * (bits / 8 + 5 / (block or depth)))


def test_half_scales_round_the_weights_to_half():
    codes = integers(np.int8, 128, 64)
    scale = np.abs(noise(64)).astype(np.float16)
    model = product(128, "half = DequantizeLinear(codes, scale) w = Cast<to = 1>(half)", codes=codes, scale=scale)
    assert_same_bits_as_a_copy(model, (codes * scale.astype(np.float32)).astype(np.float16), 128 * 64 + 256)


@pytest.mark.parametrize("accuracy", [0, 4])
@pytest.mark.parametrize(
    ("bits", "depth", "block", "zeros"), [(4, 256, 32, ""), (4, 200, 128, "u8"), (8, 80, 16, "u8"), (4, 64, 32, "f32")]
)
def test_matmul_n_bits_rounds_its_input_only_where_it_may(bits, depth, block, zeros, accuracy):
    width, blocks = 70, -(-depth // block)
    operands = [
        Free(noise(2, 5, depth), "batch"),
        integers(np.uint8, width, blocks, block * bits // 8),
        noise(width * blocks),
    ]
    if zeros:
        operands.append(
            integers(np.uint8, width, -(-blocks * bits // 8)) if zeros == "u8" else noise(width, blocks) + 8
        )
    attributes = {"K": depth, "N": width, "bits": bits, "block_size": block}
    expected = peer_outputs(*single_node("MatMulNBits", operands, **attributes))
    model, feeds = single_node("MatMulNBits", operands, accuracy_level=accuracy, **attributes)
    compiled = tenon.compile(model, no_fallback=True)
    assert generators_of(compiled) == ["quantized"]
    result = compiled.run(feeds)["out0"]
    assert_agrees(model, compiled, feeds)
    error = np.linalg.norm(result - expected[0]) / np.linalg.norm(result)
    assert 1e-3 < error < 1e-2 if accuracy else error < 1e-6


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_tied_table_a_norm_and_a_gate(dtype):
    text = """(int64[tokens] ids) => (float[tokens, 320] y) {
        table = Cast<to = 1>(stored) x = Gather(table, ids)
        squares = Mul(x, x) mean = ReduceMean(squares, last) shifted = Add(mean, epsilon) root = Sqrt(shifted)
        unit = Div(x, root) normed = Mul(unit, gain)
        gate_weight = Cast<to = 1>(first) up_weight = Cast<to = 1>(second)
        gate = MatMul(normed, gate_weight) up = MatMul(normed, up_weight)
        open = Sigmoid(gate) silu = Mul(gate, open) hidden = Mul(silu, up)
        squares2 = Mul(hidden, hidden) mean2 = ReduceMean(squares2, last) shifted2 = Add(mean2, epsilon)
        root2 = Sqrt(shifted2) normed2 = Div(hidden, root2)
        head = Transpose(table) y = MatMul(normed2, head)
    }"""
    matrices = {"stored": noise(320, 96), "first": noise(96, 96), "second": noise(96, 96, seed=1)}
    matrices = {name: matrix.astype(dtype) for name, matrix in matrices.items()}
    model = model_of(text, last=[-1], epsilon=1e-5, gain=noise(96), **matrices)
    compiled = tenon.compile(model, no_fallback=True)
    assert generators_of(compiled)[-2:] == ["quantized"] * 2
    assert set(generators_of(compiled)[:-2]) == {"loops"}
    assert weight_bytes(compiled) < sum(matrix.nbytes for matrix in matrices.values()) + 1024
    for ids in [5], [0, 319, -2, 33, 7, 7, 100]:
        assert_agrees(model, compiled, {"ids": np.array(ids)})
    with pytest.raises(tenon.Error, match="320"):
        compiled.run({"ids": np.array([320])})


def test_the_projections_of_a_half_model_run_as_one():
    text = """(float16[rows, 64] x) => (float16[rows, ?] y) {
        q = MatMul(x, a) k = Gemm<transB = 1>(x, b) y = Concat<axis = 1>(q, k)
    }"""
    model = model_of(text, a=noise(64, 80).astype(np.float16), b=noise(96, 64).astype(np.float16))
    compiled = tenon.compile(model, no_fallback=True)
    assert generators_of(compiled) == ["quantized", "loops"]
    feeds = feeds_for(compiled, rows=3)
    assert_close([compiled.run(feeds)["y"]], [tenon.compile(model, backend="reference").run(feeds)["y"]], 1e-3)

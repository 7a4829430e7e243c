"""Products and convolutions of bytes and of bf16: their values on every target, and the kernels that they become."""

import functools
import itertools
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import onnxruntime
import pytest

import tenon
from graphs import generators_of, model_of, noise, steps_of

BYTES = (np.uint8, np.int8)
NAMES = {np.uint8: "uint8", np.int8: "int8"}


@functools.cache
def targets():
    """Those that run here. Only `native` uses what the processor has beyond them."""
    found = ["native"]
    for target in "x86-64-v3", "x86-64-v4":
        try:
            tenon.compile(model_of("(float[1] x) => (float[1] y) { y = Neg(x) }"), target=target)
        except tenon.Error:
            continue
        found.append(target)
    return found


def codes(random, dtype, *shape):
    """Random bytes, of which half are the least or the greatest."""
    limits = np.iinfo(dtype)
    values = random.integers(limits.min, limits.max + 1, shape)
    return np.where(random.random(shape) < 0.5, random.choice([limits.min, limits.max], shape), values).astype(dtype)


def port(name, array):
    return f"{array.dtype.name.replace('float32', 'float')}[{','.join(map(str, array.shape))}] {name}".replace("[]", "")


def model_with(nodes, result, feeds, constants):
    return model_of(f"({', '.join(itertools.starmap(port, feeds.items()))}) => ({result} y) {{ {nodes} }}", **constants)


def assert_exact_everywhere(model, feeds):
    """Gives the model as compiled for this processor."""
    wanted = tenon.compile(model, backend="reference").run(feeds)["y"]
    for threads, target in enumerate(reversed(targets()), 1):
        compiled = tenon.compile(model, target=target, threads=threads, no_fallback=True)
        np.testing.assert_array_equal(compiled.run(feeds)["y"], wanted, strict=True, err_msg=target)
    return compiled


def split(random, tensors, always=()):
    """The tensors as inputs and as constants, by chance."""
    feeds = {name: array for name, array in tensors.items() if name in always or random.random() < 0.25}
    return feeds, {name: array for name, array in tensors.items() if name not in feeds}


@pytest.mark.parametrize("seed", range(12))
def test_integer_matrix_products_are_exact(seed):
    random = np.random.default_rng(seed)
    left, right = BYTES[seed % 2], BYTES[seed // 2 % 2]
    rows, columns = random.choice([1, 5, 7, 31]), random.choice([1, 17, 64, 97])
    depth = random.choice([1, 3, 8, 37, 130, 3077, 3200])
    tensors = {
        "a": codes(random, left, 2, rows, depth),
        "b": codes(random, right, *[2][: seed % 3 == 0], depth, columns),
    }
    tensors["za"] = codes(random, left, *[rows][: seed % 5 == 0])
    tensors["zb"] = codes(random, right, *[columns][: random.integers(2)]) * right(seed % 7 > 1)
    feeds, constants = split(random, tensors, always={"a"})
    model = model_with("y = MatMulInteger(a, b, za, zb)", "int32[?,?,?]", feeds, constants)
    assert "contraction" in generators_of(assert_exact_everywhere(model, feeds))


def test_no_sum_of_extreme_bytes_saturates():
    model = model_of("(uint8[m, k] a, int8[k, 33] b) => (int32[m, 33] y) { y = MatMulInteger(a, b) }")
    for target in targets():
        compiled = tenon.compile(model, target=target)
        for rows, depth, weight in (13, 4099, -128), (1, 64, 127), (2, 0, 1):
            feeds = {"a": np.full((rows, depth), 255, np.uint8), "b": np.full((depth, 33), weight, np.int8)}
            np.testing.assert_array_equal(compiled.run(feeds)["y"], np.full((rows, 33), 255 * weight * depth))


@pytest.mark.parametrize("seed", range(12))
def test_integer_convolutions_are_exact(seed):
    random = np.random.default_rng(seed)
    left, right = BYTES[seed % 2], BYTES[seed // 2 % 2]
    groups, channels, filters = [(1, 3, 19), (1, 16, 64), (2, 12, 20), (18, 1, 1), (3, 5, 3)][seed % 5]
    taps = random.integers(1, 4, 2)
    tensors = {"x": codes(random, left, 2, groups * channels, 7, 9), "zx": codes(random, left)}
    tensors["w"] = codes(random, right, groups * filters, channels, *taps)
    tensors["zw"] = codes(random, right, *[groups * filters][: random.integers(2)]) * right(seed % 3 > 0)
    pads, strides, dilations = (random.integers(low, 3, count).tolist() for low, count in [(0, 4), (1, 2), (1, 2)])
    feeds, constants = split(random, tensors, always={"x"})
    node = f"y = ConvInteger<group={groups}, pads={pads}, strides={strides}, dilations={dilations}>(x, w, zx, zw)"
    compiled = assert_exact_everywhere(model_with(node, "int32[?,?,?,?]", feeds, constants), feeds)
    assert ("contraction" in generators_of(compiled)) == (channels > 1)


def residual_network(dtype, scale_of):
    """A stem, a pool, a residual block and a classifier in QDQ form. `scale_of` turns a number into a scale."""
    random = np.random.default_rng(5)
    constants = {}
    offset = np.iinfo(dtype).min

    def round_trip(name, scale, zero):
        constants.update({f"{name}_s": np.float32(scale_of(scale)), f"{name}_z": dtype(zero + offset)})
        parameters = f"{name}_s, {name}_z"
        return f"{name}_q = QuantizeLinear({name}_f, {parameters})  {name} = DequantizeLinear({name}_q, {parameters})  "

    def weights(name, *shape):
        constants[f"{name}_q"] = random.integers(-127, 128, shape).astype(np.int8)
        constants[f"{name}_s"] = scale_of(random.uniform(0.5, 2, shape[0]) / 73 / np.prod(shape[1:]) ** 0.5)
        constants[f"{name}_b"] = random.integers(-8, 8, shape[0]) / 16
        return f"{name} = DequantizeLinear<axis=0>({name}_q, {name}_s)  "

    def convolution(name, image, shape, scale, zero):
        node = f"{name}_f = Conv<pads={[shape[2] // 2] * 4}>({image}, {name}_w, {name}_w_b)  "
        return weights(f"{name}_w", *shape) + node + round_trip(name, scale, zero)

    text = round_trip("x", 0.03, 127) + convolution("stem", "x", (16, 3, 3, 3), 0.02, 0)
    text += "pool_f = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1], strides=[2,2]>(stem)  " + round_trip("pool", 0.02, 0)
    text += convolution("a", "pool", (24, 16, 3, 3), 0.03, 0) + convolution("b", "a", (32, 24, 1, 1), 0.05, 131)
    text += convolution("skip", "pool", (32, 16, 1, 1), 0.05, 120) + "both = Add(b, skip)  sum_f = Relu(both)  "
    text += round_trip("sum", 0.04, 0) + "flat_f = Flatten(sum)  " + round_trip("flat", 0.04, 0)
    text += weights("dense", 10, 512) + "y = Gemm<transB=1>(flat, dense, dense_b)"
    return model_of(f"(float[n, 3, 8, 8] x_f) => (float[n, 10] y) {{ {text} }}", **constants)


@pytest.mark.parametrize("dtype", BYTES)
def test_a_qdq_network_keeps_its_meaning_and_stores_bytes(dtype):
    # With scales that are powers of two, the sums of floats that the model spells out are exact too.
    model = residual_network(dtype, lambda scale: 2 ** np.round(np.log2(scale)))
    compiled = assert_exact_everywhere(model, {"x_f": noise(3, 3, 8, 8)})
    assert generators_of(compiled).count("contraction") == 5
    stored = [step["results"][0]["dtype"] for step in steps_of(compiled)]
    assert set(stored[:-1]) <= {"u8", "i8"}


@pytest.mark.parametrize("dtype", BYTES)
def test_a_qdq_network_agrees_with_onnx_runtime(dtype):
    model, feeds = residual_network(dtype, lambda scale: scale), {"x_f": noise(3, 3, 8, 8)}
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (wanted,) = onnxruntime.InferenceSession(model, options).run(None, feeds)
    # A sum that lies next to a tie may round to the other code.
    np.testing.assert_allclose(tenon.compile(model).run(feeds)["y"], wanted, atol=0.02)


@pytest.mark.parametrize("dtype", BYTES)
def test_quantisation_rounds_ties_to_even_and_saturates(dtype):
    special = [np.nan, -np.nan, np.inf, -np.inf, 3e38, -3e38, 2.0**22, -(2.0**24), -0.0, 1e-45]
    feeds = {"x": np.concatenate([np.arange(-600, 600) / 4, special]).astype(np.float32)}
    for zero in codes(np.random.default_rng(3), dtype, 4):
        model = model_with("y = QuantizeLinear(x, one, zero)", f"{NAMES[dtype]}[?]", feeds, {"one": 1.0, "zero": zero})
        assert_exact_everywhere(model, feeds)


def test_a_pool_between_unequal_scales_rounds_again():
    text = """real = DequantizeLinear(x, first, zero)  most = MaxPool<kernel_shape=[2], pads=[1,1]>(real)
        y = QuantizeLinear(most, second, zero)"""
    feeds = {"x": codes(np.random.default_rng(0), np.int8, 1, 2, 19)}
    for first, second in (0.1, 0.1), (0.1, 0.13), (-0.1, -0.1):
        constants = {"first": first, "second": second, "zero": np.int8(3)}
        assert_exact_everywhere(model_with(text, "int8[?,?,?]", feeds, constants), feeds)


@pytest.mark.parametrize("axis", [0, 1])
def test_scales_along_the_summed_axis_stay_in_floats(axis):
    random = np.random.default_rng(1)
    feeds = {"a": codes(random, np.uint8, 3, 8)}
    constants = {"b": codes(random, np.int8, 8, 8), "half": 0.5, "scales": 2.0 ** np.arange(8)}
    text = f"x = DequantizeLinear(a, half)  w = DequantizeLinear<axis={axis}>(b, scales)  y = MatMul(x, w)"
    assert_exact_everywhere(model_with(text, "float[?,?]", feeds, constants), feeds)


def test_a_dequantised_sum_too_long_for_integers_does_not_wrap():
    feeds = {"a": np.full((1, 70000), 255, np.uint8)}
    text = "x = DequantizeLinear(a, half)  w = DequantizeLinear(b, half)  y = MatMul(x, w)"
    model = model_with(text, "float[?,?]", feeds, {"b": np.full((70000, 1), -128, np.int8), "half": 0.5})
    np.testing.assert_allclose(tenon.compile(model).run(feeds)["y"], [[-70000 * 255 * 32]], rtol=1e-5)


def test_dynamic_quantisation_reaches_the_integer_kernels():
    random = np.random.default_rng(2)
    text = """q, scale, zero = DynamicQuantizeLinear(x)  sums = MatMulInteger(q, w, zero)
        real = Cast<to=1>(sums)  both = Mul(scale, scales)  y = Mul(real, both)"""
    feeds = {"x": noise(2, 9, 72)}
    model = model_with(text, "float[?,?,?]", feeds, {"w": codes(random, np.int8, 72, 70), "scales": noise(70)})
    assert "contraction" in generators_of(assert_exact_everywhere(model, feeds))


def rounded(array):
    return array.astype(ml_dtypes.bfloat16).astype(np.float32)


@pytest.mark.parametrize("seed", range(8))
def test_bf16_rounds_the_operands_and_sums_in_f32(seed):
    random = np.random.default_rng(seed)
    if seed % 2:
        depth = random.choice([1, 7, 64, 1539, 2048])
        tensors = {"a": noise(2, random.choice([1, 13]), depth), "b": noise(depth, random.choice([5, 80, 600]), seed=1)}
        node, result = "y = MatMul(a, b)", "float[?,?,?]"
    else:
        tensors = {"a": noise(2, 2 + 5 * seed, 9, 7), "b": noise(21, 2 + 5 * seed, 3, 3, seed=1)}
        node, result = "y = Conv<pads=[1,0,1,2]>(a, b)", "float[?,?,?,?]"
    wanted = tenon.compile(model_with(node, result, tensors, {}), backend="reference")
    wanted = wanted.run({name: rounded(array) for name, array in tensors.items()})["y"]
    feeds, constants = split(random, tensors, always={"a"})
    model = model_with(node, result, feeds, constants)
    for target in targets():
        one, three = (tenon.compile(model, target=target, threads=threads, precision="bf16") for threads in (1, 3))
        np.testing.assert_allclose(one.run(feeds)["y"], wanted, atol=2e-6 * np.abs(wanted).max(), rtol=0)
        np.testing.assert_array_equal(one.run(feeds)["y"], three.run(feeds)["y"])


@pytest.mark.parametrize("precision", ["f32", "bf16"])
@pytest.mark.parametrize(("name", "dtype"), [("float16", np.float16), ("bfloat16", ml_dtypes.bfloat16)])
def test_weights_of_16_bits_are_packed_at_load(name, dtype, precision):
    x, weights = (np.round(noise(*shape) * 2).astype(dtype) for shape in [(7, 101), (90, 101)])
    model = model_of(f"({name}[7, 101] x) => ({name}[7, 90] y) {{ y = Gemm<transB=1>(x, w) }}", w=weights)
    compiled = tenon.compile(model, precision=precision)
    assert generators_of(compiled) == ["contraction" if precision == "bf16" else "quantized"]
    wanted = (x.astype(np.float32) @ weights.astype(np.float32).T).astype(dtype)
    assert compiled.run({"x": x})["y"].tobytes() == wanted.tobytes()


def test_the_infer_block_chooses_the_precision_unless_an_option_does(cli):
    Path("main.tn").write_text(
        "graph main(x: f32[1, 2]) -> (y) { y = x @ transpose(x) }\ninfer main { precision = bf16 }\n"
    )
    feeds = {"x": np.float32([[257, 0]])}
    assert tenon.compile("main.tn").run(feeds)["y"] == 256 * 256
    assert tenon.compile("main.tn", precision="f32").run(feeds)["y"] == 257 * 257
    assert "bf16" in cli("emit", "ir", "main.tn").stdout
    assert "bf16" not in cli("emit", "ir", "main.tn", "--precision", "f32").stdout


def test_an_unknown_precision_is_refused():
    with pytest.raises(tenon.Error, match="there is no precision 'f8'; the precisions are f32, bf16"):
        tenon.compile(model_of("(float[1] x) => (float[1] y) { y = Neg(x) }"), precision="f8")


@pytest.mark.parametrize(
    ("target", "emulator"),
    [
        ("aarch64-dot", "qemu-aarch64 -cpu neoverse-n1"),
        ("aarch64", "qemu-aarch64 -cpu cortex-a53"),
        ("riscv64", "qemu-riscv64 -cpu rv64,v=true,vlen=128,elen=64,vext_spec=v1.0"),
    ],
)
def test_other_architectures_give_the_same_bits(cli, target, emulator):
    model, x = residual_network(np.int8, lambda scale: scale), 3 * noise(2, 3, 8, 8)
    Path("model.onnx").write_bytes(model)
    np.save("x.npy", x)
    cli("build", "model.onnx", "--exe", "-o", "model", "--target", target)
    subprocess.run([*emulator.split(), "./model", "-i", "x_f=x.npy", "-o", "y=y.npy"], check=True, capture_output=True)
    np.testing.assert_array_equal(np.load("y.npy"), tenon.compile(model).run({"x_f": x})["y"])


@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize(("name", "number"), [("uint8", 2), ("int8", 3), ("uint16", 4), ("int16", 5), ("int32", 6)])
def test_vectors_of_floats_saturate_in_short_integers(source, name, number):
    edges = np.add.outer(2.0 ** np.array([0, 7, 8, 15, 16, 31, 32, 70]), [-128, -1, -0.5, 0, 0.5, 1]).ravel()
    feeds = {"x": np.concatenate([edges, -edges, [np.nan, np.inf, -np.inf]]).astype(source)}
    ports = f"({'float' if source is np.float32 else 'double'}[99] x) => ({name}[99] y)"
    assert_exact_everywhere(model_of(f"{ports} {{ y = Cast<to={number}>(x) }}"), feeds)

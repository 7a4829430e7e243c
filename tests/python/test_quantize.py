"""Quantising at load: the option, the language's storage types, and what `tenon compare` says of it."""

import json
import platform
import re
import subprocess

import numpy as np
import pytest

import tenon
from graphs import generators_of, model_of, noise
from microsoft import Free, integers, single_node

# For normal weights: bits for each, and the bounds of the error as a part of their root mean square. Scaling by the
# greatest magnitude alone would pass the upper bounds of the types below 8 bits.
SCHEMES = {
    "int8": (8.5, 0.004, 0.006),
    "int4": (4.5, 0.07, 0.083),
    "int2": (2.5, 0.28, 0.345),
    "ternary": (2.0625, 0.4, 0.45),
    "fp8": (8.0625, 0.02, 0.03),
}
TIED = """(int64[tokens] ids) => (float[tokens, ?] rows, float[tokens, ?] y) {
    rows = Gather(table, ids) y = Gemm<transB = 1>(rows, table)
}"""
LAYERS = """(float[rows, 100] x) => (float[rows, 8] y) {
    wide = MatMul(x, first) hidden = Relu(wide) y = MatMul(hidden, second)
}"""


def error_of(result, wanted):
    return np.linalg.norm((result - wanted).astype(np.float64)) / np.linalg.norm(wanted.astype(np.float64))


def weight_bytes(compiled):
    return compiled.plan(json=True)["weight_bytes"]


def program(tmp_path, text):
    path = tmp_path / "main.tn"
    path.write_text(text)
    return path


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_tied_table_is_packed_once_and_stays_near(scheme):
    bits, least, most = SCHEMES[scheme]
    table = noise(128, 256)
    compiled = tenon.compile(model_of(TIED, table=table), quantize=scheme, no_fallback=True)
    assert 0 <= weight_bytes(compiled) - table.size * bits / 8 <= 64
    results = compiled.run({"ids": np.arange(128)})
    rows = results["rows"]
    assert least < error_of(rows, table) < most
    assert error_of(results["y"], rows @ rows.T) < 0.01
    np.testing.assert_array_equal(compiled.run({"ids": np.array([77])})["y"], results["y"][77:78])


def test_blocks_of_any_magnitude_keep_their_precision():
    table = noise(160, 64) * np.float32([[1e-30], [1e-6], [1], [1e25], [0]] * 32)
    model = model_of(TIED, table=table)
    rows = tenon.compile(model, quantize="int4").run({"ids": np.arange(160)})["rows"]
    assert all(error_of(rows[kind::5], table[kind::5]) < 0.09 for kind in range(4))
    assert not rows[4::5].any()


def test_ternary_weights_are_kept_exactly():
    table = integers(np.int8, 64, 96, low=-1, high=1) * np.float32(0.375)
    compiled = tenon.compile(model_of(TIED, table=table), quantize="ternary")
    np.testing.assert_array_equal(compiled.run({"ids": np.arange(64)})["rows"], table)


def test_odd_sizes_are_padded_and_small_matrices_left():
    model = model_of(LAYERS, first=noise(100, 70), second=noise(70, 8))
    compiled = tenon.compile(model, quantize="int8", no_fallback=True)
    assert generators_of(compiled) == ["quantized", "contraction"]
    feeds = {"x": noise(9, 100)}
    result = compiled.run(feeds)["y"]
    assert 1e-3 < error_of(result, tenon.compile(model, quantize="none").run(feeds)["y"]) < 2e-2
    assert error_of(result, tenon.compile(model, quantize="int8", backend="reference").run(feeds)["y"]) < 1e-4


def test_only_weights_of_more_bits_are_quantised_again():
    operands = [Free(noise(1, 128)), integers(np.uint8, 64, 4, 16), noise(256)]
    model, _ = single_node("MatMulNBits", operands, K=128, N=64, bits=4, block_size=32)
    sizes = [weight_bytes(tenon.compile(model, quantize=scheme)) for scheme in ("int8", "int4", "int2")]
    assert sizes == [8192 * bits / 8 for bits in (5, 5, 2.5)]


def test_an_unknown_type_is_refused():
    with pytest.raises(tenon.Error, match="'int3'; the choices are none, int8, int4, int2, ternary, fp8"):
        tenon.compile(model_of(TIED, table=noise(4, 4)), quantize="int3")


def test_compare_shows_the_cost_of_each_layer(cli, tmp_path):
    (tmp_path / "model.onnx").write_bytes(model_of(LAYERS, first=noise(100, 70), second=noise(70, 8)))
    command = ("compare", "model.onnx", "--dim", "rows=20", "--quantize", "int4")
    values = {value["name"]: value for value in json.loads(cli(*command, "--json").stdout)["values"]}
    assert 0.05 < values["hidden"]["own"]["rms"] < 0.1
    assert values["y"]["own"]["rms"] < 1e-5 < values["y"]["error"]["rms"]
    text = cli(*command).stdout
    assert not re.search("^y ", text, re.MULTILINE)
    whole = cli(*command, "--all").stdout
    assert re.search(r"^y +f32\[20, 8\] +\d\.\d\d% +0\.00%$", whole, re.MULTILINE)
    assert re.search(r"The most that one step adds is \d\.\d\d%, at .*'hidden'", text)
    assert "First difference" in cli(*command, "--rtol", "0.001", status=1).stdout


def test_the_option_overrides_the_infer_block(tmp_path):
    text = """
graph layer(x: f32[Rows, 64]) -> (y) {
    param weight: f32[64, 128] = normal()
    y = x @ weight
}
infer layer { quantize = int4 }
"""
    path = program(tmp_path, text)
    sizes = [weight_bytes(tenon.compile(path, quantize=scheme)) for scheme in (None, "int8", "none")]
    assert sizes == [8192 * bits / 8 for bits in (4.5, 8.5, 32)]


@pytest.mark.parametrize("scheme", ["int4", "fp8"])
def test_parameters_of_a_storage_type_are_packed_for_their_use(tmp_path, scheme):
    text = """
graph layer(x: f32[Rows, 256]) -> (y, z) {
    param down: TYPE[256, 32] = normal()
    param across: TYPE[256, 256] = normal()
    y = x @ down
    z = linear(relu(x), across)
}
"""
    feeds = {"x": noise(40, 256)}
    wanted = tenon.compile(program(tmp_path, text.replace("TYPE", "f32"))).run(feeds)
    compiled = tenon.compile(program(tmp_path, text.replace("TYPE", scheme)), no_fallback=True)
    bits, least, most = SCHEMES[scheme]
    assert generators_of(compiled) == ["quantized"] * 2
    assert weight_bytes(compiled) == 288 * 256 * bits / 8
    for name, result in compiled.run(feeds).items():
        assert 0.9 * least < error_of(result, wanted[name]) < 1.1 * most


def test_quantize_and_dequantize_of_a_value_that_varies(tmp_path):
    text = """
graph trip(x: f32[Rows, 2, 24]) -> (levels, scales, back, again) {
    levels, scales, kind = quantize(x, int4, block = 8)
    back = dequantize(levels, scales, kind)
    again = dequantize(quantize(x, i8))
}
"""
    x = noise(5, 2, 24)
    results = tenon.compile(program(tmp_path, text), no_fallback=True).run({"x": x})
    levels = results["levels"]
    assert (levels.dtype, levels.min(), levels.max()) == (np.int8, -8, 7)
    np.testing.assert_array_equal(results["back"], levels * np.repeat(results["scales"], 8, -1))
    assert error_of(results["back"], x) < 0.07
    assert error_of(results["again"], x) < 0.007


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("quantize(x, f16)", "one of i8, int4, int2, ternary and fp8"),
        ("quantize(x, int4, block = 5)", "a divisor of 12"),
        ("quantize(transpose(x), int4)", "known at compile time"),
        ("dequantize(x, x)", "levels, their scales and a storage type"),
        ("dequantize(x, x[:, :5], int4)", "no scale for each of equal blocks"),
    ],
)
def test_misuse_in_the_language(tmp_path, call, message):
    with pytest.raises(tenon.Error, match=message):
        tenon.compile(program(tmp_path, f"graph g(x: f32[Rows, 12]) -> (y) {{ y = {call} }}"))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="VNNI is of x86-64")
def test_a_library_has_vnni_only_if_it_multiplies_bytes(cli, tmp_path):
    (tmp_path / "model.onnx").write_bytes(model_of(LAYERS, first=noise(100, 70), second=noise(70, 8)))
    for kind in "none", "int8":
        cli("build", "model.onnx", "--quantize", kind, "-o", f"lib{kind}.so")
        code = subprocess.check_output(["objdump", "-d", f"lib{kind}.so"], text=True)
        assert ("vpdpbusd" in code) == (kind == "int8")
    feeds = {"x": noise(9, 100)}
    expected = tenon.compile("model.onnx", quantize="int8", target="x86-64-v3").run(feeds)["y"]
    np.testing.assert_array_equal(tenon.compile("libint8.so").run(feeds)["y"], expected)

"""The types of 8, 4 and 2 bits, against ml_dtypes and ONNX's reference."""

import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.torch
import torch
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import tenon
from one_node import Fixed, node_model, run_node

FLOATS = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]
POWERS = "float8_e8m0fnu"


def number_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def every_code(name):
    bits = (ml_dtypes.iinfo if name in INTEGERS else ml_dtypes.finfo)(name).bits
    return np.arange(2**bits).astype(np.uint8).view(name)


def convert(x, dtype, opset=25, **attributes):
    return run_node("Cast", [x], opset=opset, to=number_of(dtype), **attributes)[0]


def assert_same(got, want):
    assert got.dtype == want.dtype
    got, want = got.astype("f8"), want.astype("f8")
    np.testing.assert_array_equal(got, want, strict=True)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize("name", [*FLOATS, POWERS, *INTEGERS])
def test_every_code_is_decoded_and_comes_back(name):
    codes = every_code(name)
    wide = convert(codes, "f4")
    assert_same(wide, codes.astype("f4"))
    assert_same(convert(wide, name, saturate=0), codes)
    # An array of another type is converted as it is fed, without the formulas.
    model, _ = node_model("Identity", [wide])
    assert_same(tenon.compile(model).run({"x0": codes})["y0"], wide)
    model, _ = node_model("Identity", [codes[np.isfinite(wide)]], opset=25)
    finite = wide[np.isfinite(wide)]
    fed = finite.astype("i4") if name in INTEGERS else finite
    assert_same(tenon.compile(model).run({"x0": fed})["y0"], finite.astype(name))


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize("source", ["f4", "f8"])
def test_rounding_at_and_beside_every_tie(name, source):
    values = every_code(name).astype(source)
    values = np.unique(values[np.isfinite(values)])
    below, above = values[:-1], values[1:]
    ties = (below + above) / 2
    x = np.concatenate([np.nextafter(ties, below), np.nextafter(ties, above), ties])
    want = np.concatenate([below, above, ties.astype(name).astype(source)])
    assert_same(convert(x, name), np.copysign(want, x).astype(name))
    large = np.concatenate([values[-1] * np.linspace(1, 1.25, 57), [1e30, np.inf]]).astype(source)
    large = np.concatenate([large, -large])
    assert_same(convert(large, name), np.copysign(values[-1], large).astype(name))
    assert_same(convert(large, name, saturate=0), large.astype(name))


def test_infinity_did_not_always_saturate():
    x = np.float32([np.inf, -np.inf, 1e9])
    np.testing.assert_array_equal(convert(x, "float8_e4m3fnuz", opset=21).astype("f4"), [np.nan, np.nan, 240])


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_powers_of_two(mode):
    x = np.exp2(np.random.default_rng(0).uniform(-125, 126, 999)).astype("f4")
    x[:3] = 1, 1.5, 3
    assert_same(convert(x, POWERS, round_mode=mode), numpy_helper.to_float8e8m0(x, round_mode=mode))
    edges = np.float32([0, 2.0**-140, 3e38, np.inf, np.nan])
    saturated = convert(edges, POWERS, round_mode=mode).view("u1")
    assert saturated.tolist() == [0, 0, 254, 254, 255]
    assert set(convert(edges, POWERS, round_mode=mode, saturate=0).view("u1")) == {255}


@pytest.mark.parametrize("name", ["int4", "uint4", "int2", "uint2", "float4_e2m1fn", "float8_e5m2fnuz"])
@pytest.mark.parametrize(("axis", "block"), [(0, 16), (1, 32), (1, 0)])
def test_packed_weights_whose_rows_start_inside_a_byte(name, axis, block):
    random = np.random.default_rng(block)
    codes = every_code(name)
    shape = [37, 75]
    weights = random.choice(codes[np.isfinite(codes.astype("f4"))], shape)
    shape[axis] = -(-shape[axis] // (block or 1))
    scale = random.uniform(0.5, 2, shape if block else shape[axis]).astype("f4")
    zero = Fixed(random.choice(codes, scale.shape)) if name in INTEGERS else None
    options = {"opset": 25, "axis": axis, "block_size": block}
    model, feeds = node_model("DequantizeLinear", [Fixed(weights), scale, zero], **options)
    wide = tenon.compile(model, no_fallback=True).run(feeds)["y0"]
    assert_same(wide, ReferenceEvaluator(onnx.load_from_string(model)).run(None, feeds)[0])
    [back] = run_node("QuantizeLinear", [wide, scale, zero], free=True, output_dtype=number_of(name), **options)
    assert_same(back, weights)


def test_large_weights_stay_packed(cli):
    model, _ = node_model("DequantizeLinear", [Fixed(np.ones((512, 256)), "int4"), Fixed(2, "f4")])
    onnx.save(onnx.load_from_string(model), "model.onnx")
    constants = [line for line in cli("emit", "ir", "model.onnx").stdout.splitlines() if "constant(" in line]
    assert len(constants) == 2  # The weights, and their scale.
    assert "u8[65536" in constants[0]


def test_packed_data_of_the_wrong_length_is_refused():
    model = onnx.load_from_string(node_model("Identity", [Fixed(np.ones(5), "int4")])[0])
    model.graph.initializer[0].raw_data = b"12345"
    with pytest.raises(tenon.Error, match=r"int4\[5\] needs 3 bytes"):
        tenon.compile(model.SerializeToString())


@pytest.mark.parametrize("name", ["int4", "float8_e4m3fn"])
def test_movement(name):
    x = np.random.default_rng(0).integers(-7, 8, (5, 37)).astype(name)
    assert_same(run_node("Transpose", [x], free=True)[0], x.T)
    assert_same(run_node("Pad", [x, Fixed([1, 2, 0, 3])])[0], np.pad(x, [(1, 0), (2, 3)]))
    with pytest.raises(tenon.Error, match="add is not defined for"):
        run_node("Add", [x, x])
    for operator, inputs in [("MatMul", [x, x.T]), ("Conv", [x[None], x[None]])]:
        with pytest.raises(tenon.Error, match="product is not defined for"):
            run_node(operator, inputs)


def test_bits_are_read_only_at_the_same_width():
    pairs = np.complex64([1 + 2j, -3j])
    [words] = run_node("BitCast", [pairs], opset=26, to=onnx.TensorProto.INT64)
    np.testing.assert_array_equal(words, pairs.view("i8"))
    np.testing.assert_array_equal(run_node("BitCast", [words], opset=26, to=onnx.TensorProto.COMPLEX64)[0], pairs)
    with pytest.raises(tenon.Error, match="bits of int4 cannot be read as u8"):
        run_node("BitCast", [every_code("int4")], opset=26, to=onnx.TensorProto.UINT8)


@pytest.mark.parametrize("name", [*FLOATS[:4], POWERS])
def test_from_pytorch_and_through_files(cli, name):
    x = torch.tensor([0.5, 2, 16]).to(getattr(torch, name))
    model, _ = node_model("Identity", [np.ones(3, name)], opset=25)
    assert tenon.compile(model).run({"x0": x})["y0"].tolist() == [0.5, 2, 16]
    onnx.save(onnx.load_from_string(model), "model.onnx")
    safetensors.torch.save_file({"x0": x}, "x.safetensors")
    cli("run", "model.onnx", "-i", "x.safetensors", "-o", "y.npz")
    np.testing.assert_array_equal(np.load("y.npz")["y0"], np.float32([0.5, 2, 16]), strict=True)

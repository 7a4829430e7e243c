"""ONNX Runtime's fused and quantised operators give its results, in the kernels of their plain forms."""

import ml_dtypes
import numpy as np
import pytest

import tenon
from graphs import generators_of, model_of, noise
from microsoft import Free, agreed, assert_close, integers, peer_outputs, single_node

ROWS = Free(noise(2, 5, 24), "batch", "length")
OTHER_ROWS = Free(noise(2, 5, 24, seed=1), "batch", "length")
IMAGE = Free(noise(2, 4, 7, 6), "batch", None, "height")
GAIN, SHIFT, BIAS = (noise(24, seed=seed) for seed in range(3))


def plain_outputs(text, feeds, **constants):
    return peer_outputs(model_of(text, **constants), feeds)


@pytest.mark.parametrize(
    ("operator", "operands", "attributes"),
    [
        ("Gelu", [ROWS], {}),
        ("FastGelu", [ROWS], {}),
        ("FastGelu", [ROWS, BIAS], {}),
        ("BiasGelu", [ROWS, BIAS], {}),
        ("QuickGelu", [ROWS], {}),
        ("QuickGelu", [ROWS], {"alpha": 1.0}),
        ("ExpandDims", [ROWS, np.int32(-2)], {}),
        ("GatherND", [ROWS, np.int64([[1, 4], [0, 2]])], {}),
        ("Trilu", [ROWS, np.int64(1)], {"upper": 0}),
        ("Range", [Free(np.float32(1)), Free(np.float32(4.5))], {}),
        ("GridSample", [IMAGE, Free(noise(2, 3, 3, 2), "batch")], {"mode": "bicubic", "padding_mode": "border"}),
        ("NhwcMaxPool", [Free(integers(np.uint8, 2, 7, 6, 4), "batch")], {"kernel_shape": [3, 2], "strides": [2, 2]}),
    ],
)
def test_simple_operators(operator, operands, attributes):
    agreed(operator, operands, **attributes)


@pytest.mark.parametrize(
    ("operator", "operands", "attributes", "plain"),
    [
        ("BiasAdd", [ROWS, BIAS, SHIFT], {}, "a = Add(in0, p) y = Add(a, q)"),
        (
            "BiasSplitGelu",
            [ROWS, BIAS],
            {},
            "a = Add(in0, p) l, r = Split<axis=-1, num_outputs=2>(a) g = Gelu(r) y = Mul(l, g)",
        ),
        (
            "GemmFastGelu",
            [ROWS, noise(24, 24), BIAS],
            {},
            'm = MatMul(in0, p) a = Add(m, q) y = Gelu<approximate="tanh">(a)',
        ),
        (
            "GroupNorm",
            [Free(noise(2, 3, 5, 24), "batch", "height"), GAIN, SHIFT],
            {"groups": 4, "activation": 1},
            "t = Transpose<perm=[0,3,1,2]>(in0) n = GroupNormalization<num_groups=4>(t, p, q) s = Sigmoid(n)"
            " m = Mul(n, s) y = Transpose<perm=[0,2,3,1]>(m)",
        ),
        (
            "SkipGroupNorm",
            [Free(noise(2, 3, 5, 24)), GAIN, SHIFT, noise(2, 24), BIAS],
            {"groups": 4, "activation": 0},
            "axes = Constant<value_ints=[1,2]>() k = Unsqueeze(r, axes) a = Sum(in0, k, s)"
            " t = Transpose<perm=[0,3,1,2]>(a)"
            " n = GroupNormalization<num_groups=4>(t, p, q) y = Transpose<perm=[0,2,3,1]>(n)",
        ),
    ],
)
def test_operators_that_onnx_runtime_has_only_on_gpus(operator, operands, attributes, plain):
    model, feeds = single_node(operator, operands, **attributes)
    sizes = ",".join(map(str, operands[0].array.shape))
    constants = dict(zip("pqrs", operands[1:], strict=False))
    expected = plain_outputs(f"(float[{sizes}] in0) => (y) {{ {plain} }}", feeds, **constants)
    assert_close(tenon.compile(model, no_fallback=True).run(feeds).values(), expected)


@pytest.mark.parametrize("flags", range(16))
def test_fused_matmul(flags):
    names = ["transA", "transB", "transBatchA", "transBatchB"]
    attributes = {name: flags >> bit & 1 for bit, name in enumerate(names)}
    operands = []
    for side, shape in zip("AB", [(2, 3, 4, 5), (2, 3, 5, 6)], strict=True):
        x = noise(*shape).swapaxes(-1, -2) if attributes[f"trans{side}"] else noise(*shape)
        operands.append(Free(np.moveaxis(x, -2, 0).copy() if attributes[f"transBatch{side}"] else x))
    agreed("FusedMatMul", operands, alpha=0.5, **attributes)


def test_a_vector_is_never_transposed():
    agreed("TransposeMatMul", [Free(noise(24)), noise(7, 24)], transA=1, transB=1)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", {}),
        ("Tanh", {}),
        ("Softsign", {}),
        ("LeakyRelu", {"alpha": 0.2}),
        ("Elu", {"alpha": 0.7}),
        ("HardSigmoid", {"alpha": 0.1, "beta": 0.4}),
        ("Selu", {"alpha": 1.5, "gamma": 1.2}),
        ("ScaledTanh", {"alpha": 1.5, "beta": 0.3}),
        ("ParametricSoftplus", {"alpha": 1.5, "beta": 0.3}),
    ],
)
def test_fused_gemm(activation, parameters):
    attributes = {f"activation_{name}": value for name, value in parameters.items()}
    operands = [Free(noise(5, 16), "batch"), noise(24, 16), BIAS]
    compiled = agreed("FusedGemm", operands, alpha=0.5, beta=2.0, transB=1, activation=activation, **attributes)
    assert generators_of(compiled) == ["contraction"]


@pytest.mark.parametrize(
    "attributes",
    [
        {"activation": "Relu"},
        {"activation": "Sigmoid"},
        {"activation": "Clip", "activation_params": [-0.5, 2.0]},
        {"activation": "LeakyRelu", "activation_params": [0.3]},
        {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]},
    ],
)
def test_fused_conv(attributes):
    residual = Free(noise(2, 6, 7, 6), "batch", None, "height")
    agreed("FusedConv", [IMAGE, noise(6, 2, 3, 3), noise(6), residual], group=2, pads=[1] * 4, **attributes)


@pytest.mark.parametrize("skip", [OTHER_ROWS, Free(noise(5, 24), "length")])
@pytest.mark.parametrize("extras", [[], [SHIFT], [SHIFT, BIAS]])
def test_skip_layer_norms(skip, extras):
    assert generators_of(agreed("SkipLayerNormalization", [ROWS, skip, GAIN, *extras], epsilon=0.1)) == ["loops"]
    agreed("SkipLayerNormalization", [ROWS, skip, GAIN, *extras], 4)
    agreed("SkipSimplifiedLayerNormalization", [ROWS, skip, GAIN, *extras[:1]], 4, epsilon=0.1)


def test_simplified_layer_norm_and_half_floats():
    agreed("SimplifiedLayerNormalization", [ROWS, GAIN], domain="", epsilon=0.1, axis=-1)
    halves = [
        Free(ROWS.array.astype(np.float16), "batch"),
        OTHER_ROWS.array.astype(np.float16),
        GAIN.astype(np.float16),
    ]
    agreed("SkipSimplifiedLayerNormalization", halves, [0, 3], tolerance=3e-3)


IDS, SEGMENTS = (Free(integers(np.int32, 2, 5, low=0, high=high), "batch", "length") for high in (29, 1))
MASK = Free(np.int32([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]]), "batch", "length")


@pytest.mark.parametrize("is_full", [False, True])
def test_embed_layer_norm(is_full):
    positions = Free(integers(np.int32, 1, 5, low=0, high=8), None, "length")
    operands = [IDS, SEGMENTS, noise(30, 24), noise(9, 24), noise(2, 24), GAIN, SHIFT, MASK, positions]
    if not is_full:
        operands = [None if position in {1, 4} else operand for position, operand in enumerate(operands[:7])]
    compiled = agreed("EmbedLayerNormalization", operands, 3, mask_index_type=1)
    feeds = single_node("EmbedLayerNormalization", operands)[1]
    for wrong in (-1, 30):
        with pytest.raises(tenon.Error, match="EmbedLayerNormalization"):
            compiled.run(feeds | {"in0": np.full((2, 5), wrong, np.int32)})


def test_quantized_embed_layer_norm():
    tables = [integers(np.uint8, *shape) for shape in [(30, 24), (9, 24), (2, 24), (24,), (24,)]]
    scales, zeros = np.float32([0.01, 0.02, 0.03, 0.04, 0.05]), np.uint8([120, 125, 130, 100, 140])
    agreed("QEmbedLayerNormalization", [IDS, SEGMENTS, *tables, MASK, *scales, *zeros], 2)


def packed(levels, bits):
    """The last axis in bytes, lowest bits first."""
    fields = np.pad(levels, [(0, 0)] * (levels.ndim - 1) + [(0, -levels.shape[-1] % (8 // bits))])
    shifted = fields.reshape(*levels.shape[:-1], -1, 8 // bits) << np.arange(0, 8, bits)
    return shifted.sum(-1).astype(np.uint8)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("form", ["symmetric", "packed zeros", "float zeros", "groups", "groups and zeros"])
def test_matmul_nbits(bits, form):
    depth, columns, blocks = 48 if "groups" in form else 40, 10, 3
    levels = integers(np.uint8, columns, blocks, 16, high=2**bits - 1)
    scales = noise(columns, blocks) / 2**bits
    zeros = integers(np.uint8, columns, blocks, seed=1, high=2**bits - 1)
    stored_zeros = packed(zeros, bits).ravel()
    if form in {"symmetric", "groups"}:
        zeros, stored_zeros = np.full_like(zeros, 2 ** (bits - 1)), None
    elif form == "float zeros":
        zeros = stored_zeros = zeros + np.float32(0.25)
    groups = np.arange(depth, dtype=np.int32) // 16
    if "groups" in form:
        groups = np.random.default_rng(0).permutation(groups)
    x = Free(noise(2, 5, depth), "batch", "length")
    operands = [x, packed(levels, bits), scales, stored_zeros, groups if "groups" in form else None, noise(columns)]
    model, feeds = single_node("MatMulNBits", operands, K=depth, N=columns, bits=bits, block_size=16)

    weights = (levels.reshape(columns, -1)[:, :depth].astype(np.float32) - zeros[:, groups]) * scales[:, groups]
    results = tenon.compile(model, no_fallback=True).run(feeds).values()
    assert_close(results, [x.array @ weights.T + noise(columns)])
    # ONNX Runtime has the other forms only for 4 bits, and leaves out packed zero points when it is given groups.
    if form in {"symmetric", "packed zeros"} or (bits == 4 and form != "groups and zeros"):
        assert_close(results, peer_outputs(model, feeds))


@pytest.mark.parametrize("kind", [0, 1])
def test_matmul_bnb4(kind):
    operands = [ROWS, integers(np.uint8, 7 * 24 // 2), noise(11)]
    agreed("MatMulBnb4", operands, K=24, N=7, block_size=16, quant_type=kind)


def test_matmul_nbits_is_its_plain_form():
    levels, scales = integers(np.uint8, 96, 64, high=15), noise(96, 4)
    x = Free(noise(5, 64), "rows")
    operands = [x, packed(levels, 4).reshape(96, 4, 8), scales]
    model, feeds = single_node("MatMulNBits", operands, K=64, N=96, block_size=16, accuracy_level=1)
    text = "(float[rows,64] in0) => (out0) { w = DequantizeLinear<axis=0, block_size=16>(q, s) out0 = MatMul(in0, w) }"
    plain = tenon.compile(model_of(text, q=(levels.T.astype(np.int8) - 8).astype(ml_dtypes.int4), s=scales.T))
    fused = tenon.compile(model)
    assert generators_of(fused) == generators_of(plain)
    np.testing.assert_array_equal(fused.run(feeds)["out0"], plain.run(feeds)["out0"])


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_gather_of_packed_bytes(bits, has_zeros):
    data, zeros = (packed(integers(np.uint8, 7, count, high=2**bits - 1), bits) for count in (48, 3))
    indices = Free(np.int64([[0, 6, -1], [-7, 7, 3]]), "batch", "length")
    agreed("GatherBlockQuantized", [data, indices, noise(7, 3), zeros if has_zeros else None], bits=bits, block_size=16)


@pytest.mark.parametrize(("gathered", "blocked"), [(0, 2), (1, 1), (2, 1), (0, 1)])
@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
def test_gather_of_four_bit_elements(dtype, gathered, blocked):
    shape = [3, 20, 34]
    blocks = [-(-size // 16) if axis == blocked else size for axis, size in enumerate(shape)]
    data, zeros = (integers(np.int8, *sizes, low=0, high=15).astype(dtype) for sizes in (shape, blocks))
    indices = Free(np.int32([[0, -1], [2, 1]]), "batch")
    operands = [data, indices, noise(*blocks), zeros]
    agreed("GatherBlockQuantized", operands, block_size=16, gather_axis=gathered, quantize_axis=blocked)


def quantized(dtype, *shape, seed=0):
    """An input, with its scale and zero point."""
    return [Free(integers(dtype, *shape, seed=seed), "batch"), np.float32(0.021 + seed / 99), dtype(20 + seed)]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("QLinearSigmoid", {}),
        ("QLinearLeakyRelu", {"alpha": 0.2}),
        ("QLinearSoftmax", {"opset": 13, "axis": 1}),
        ("QLinearSoftmax", {"opset": 11, "axis": 2}),
        ("QLinearGlobalAveragePool", {}),
        ("QLinearGlobalAveragePool", {"channels_last": 1}),
        ("QLinearAveragePool", {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [2, 1]}),
        ("QLinearAveragePool", {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1, "channels_last": 1}),
    ],
)
def test_quantized_unary_operators(operator, attributes, dtype):
    scale = np.float32(1 / 256 if "Soft" in operator else 0.0173)
    agreed(operator, [*quantized(dtype, 2, 4, 7, 6), scale, dtype(3)], **attributes)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantized_operators_of_several_inputs(dtype):
    a, b, result = quantized(dtype, 6, 5, 8), quantized(dtype, 6, 1, 8, seed=1), [np.float32(0.053), dtype(9)]
    agreed("QLinearAdd", [*a, *b, *result])
    agreed("QLinearMul", [*a, *b, result[0]])
    agreed("QLinearConcat", [*result, *a, *b, *a], axis=1)
    agreed("QLinearWhere", [Free(noise(6, 5, 8) > 0, "batch"), *a, *b, *result])


@pytest.mark.parametrize("columns", [(), (10,)])
def test_quantized_products(columns):
    x, x_scale, x_zero = quantized(np.uint8, 5, 24)
    weights, zeros = integers(np.int8, 24, 10, low=-63, high=63), integers(np.int8, *columns, low=-3, high=3)
    scales = np.asarray(np.abs(noise(*columns)) / 100)
    agreed("DynamicQuantizeMatMul", [ROWS, weights, scales, zeros, noise(10)])
    agreed("DynamicQuantizeMatMul", [ROWS, weights, scales])
    agreed("MatMulIntegerToFloat", [x, weights, x_scale, scales, x_zero, zeros, noise(10)])
    gemm = [x, x_scale, x_zero, weights.T, scales, zeros, integers(np.int32, 10, low=-999, high=999)]
    agreed("QGemm", gemm, transB=1, alpha=0.5)
    agreed("QGemm", [*gemm, np.float32(0.1), np.uint8(128)], transB=1)


def test_quantized_conv_with_channels_last():
    weights = [integers(np.int8, 6, 4, 3, 3, low=-63, high=63), np.float32(0.01), np.int8(0)]
    operands = [
        *quantized(np.uint8, 2, 7, 6, 4),
        *weights,
        np.float32(0.1),
        np.uint8(128),
        np.arange(6, dtype=np.int32),
    ]
    agreed("QLinearConv", operands, channels_last=1, pads=[1] * 4)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_conversions(dtype):
    scales, zeros = np.abs(noise(4)) / 50, integers(dtype, 4, low=0, high=100)
    agreed("QuantizeLinear", [IMAGE, scales, zeros], axis=1)
    agreed("DequantizeLinear", [Free(integers(dtype, 2, 4, 3), "batch"), scales[0], zeros[0]])


def test_dynamically_quantized_lstm():
    weights = [integers(np.int8, 2, depth, 32, low=-63, high=63) for depth in (24, 8)]
    parameters = [
        np.full((2, 32), 0.004, np.float32),
        np.zeros((2, 32), np.int8),
        np.float32([0.01, 0.005]),
        np.int8([1, 2]),
    ]
    operands = [ROWS, *weights, noise(2, 64), None, None, None, None, *parameters]
    agreed("DynamicQuantizeLSTM", operands, 3, hidden_size=8, direction="bidirectional", tolerance=2e-2)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [({"bits": 3}, "bits must be"), ({"K": 64}, "MatMulNBits"), ({"block_size": 0}, "must be positive")],
)
def test_wrong_block_weights_are_refused(attributes, message):
    operands = [Free(noise(2, 32)), integers(np.uint8, 4, 2, 8), noise(4, 2)]
    with pytest.raises(tenon.Error, match=message):
        tenon.compile(single_node("MatMulNBits", operands, **{"K": 32, "N": 4, "block_size": 16} | attributes)[0])

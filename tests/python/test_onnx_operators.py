"""What ONNX's node cases leave out: older opsets, sizes known only at run time, and control flow."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import tenon

SHAPES = [(2, 4, 19), (1, 4, 6), (3, 4, 37)]


def build(nodes, opset=18, output="float[] y", functions="", inputs="float[n, 4, m] x"):
    header = f'<ir_version: 9, opset_import: ["" : {opset}, "local" : 1]>'
    return onnx.parser.parse_model(
        f"{header} main ({inputs}) => ({output}) {{ {nodes} }} {functions}"
    ).SerializeToString()


def ints(name, *values):
    return f"{name} = Constant<value = int64[{len(values)}] {{{', '.join(map(str, values))}}}>() "


def scalar(name, value, dtype="int64"):
    return f"{name} = Constant<value = {dtype} {{{value}}}>() "


def floats(name, *shape):
    values = np.random.default_rng(len(name)).standard_normal(shape).round(2).ravel()
    return f"{name} = Constant<value = float{list(shape)} {{{', '.join(map(str, values))}}}>() "


def scales(last):
    return f"k = Constant<value = float[3] {{1, 1, {last}}}>() "


LENGTH = scalar("two", 2) + "shape = Shape(x) m = Gather(shape, two) "
COUNT_TO_K = scalar("zero", 0) + scalar("one", 1) + "r = Range(zero, k, one) y = Cast<to = 1>(r)"

CASES = {
    "softmax over trailing axes": (11, "y = Softmax<axis = 1>(x)"),
    "log softmax by default axis": (11, "y = LogSoftmax(x)"),
    "hardmax over trailing axes": (11, "y = Hardmax(x)"),
    "clip by attributes": (9, "y = Clip<min = -0.5>(x)"),
    "slice by attributes": (9, "y = Slice<starts = [-4, 1], ends = [100, -1], axes = [2, 1]>(x)"),
    "pad by attributes": (9, "y = Pad<pads = [0, 1, -2, 0, 0, 3], value = 1.5>(x)"),
    "split by attribute": (11, "a, y = Split<axis = 1, split = [1, 3]>(x)"),
    "axes by attributes": (
        11,
        "a = ReduceSum<axes = [1]>(x) b = Squeeze<axes = [1]>(a) y = Unsqueeze<axes = [-1, 0]>(b)",
    ),
    "upsample": (9, scales(2) + "y = Upsample(x, k)"),
    "first resize, shrinking": (10, scales(0.75) + "y = Resize(x, k)"),
    "resize by a scale": (18, scales(1.5) + 'y = Resize<mode = "linear">(x, "", k)'),
    "uneven split": (18, "a, y = Split<axis = 2, num_outputs = 2>(x)"),
    "reflection": (18, ints("p", 0, 0, 3, 0, 2, 5) + 'y = Pad<mode = "reflect">(x, p)'),
    "wrapping": (19, ints("p", 0, 1, 3, 0, 0, 5) + 'y = Pad<mode = "wrap">(x, p)'),
    "pad with a computed value": (18, ints("p", 0, 0, 1, 0, 0, 2) + "v = ReduceMax<keepdims = 0>(x) y = Pad(x, p, v)"),
    "tile by own shape": (18, "s = Shape(x) y = Tile(x, s)"),
    "last element": (18, scalar("i", -1) + "y = Gather<axis = 2>(x, i)"),
    "same padding": (18, floats("w", 3, 4, 4) + 'y = Conv<auto_pad = "SAME_LOWER", strides = [3]>(x, w)'),
    "transposed convolution": (
        18,
        floats("w", 4, 3, 3) + "y = ConvTranspose<strides = [2], pads = [1, 0], group = 2>(x, w)",
    ),
    "max pool, rounding up": (22, "y = MaxPool<kernel_shape = [3], strides = [2], ceil_mode = 1>(x)"),
    "average pool, rounding up": (
        22,
        "y = AveragePool<kernel_shape = [3], strides = [2], pads = [1, 1], ceil_mode = 1, count_include_pad = 1>(x)",
    ),
    "einsum of three": (18, 'y = Einsum<equation = "bik,bjk,bjl->lbi">(x, x, x)'),
    "einsum with a diagonal": (18, 'a = Einsum<equation = "...ki,...kj->...ij">(x, x) y = Einsum<equation = "bii">(a)'),
    "simplified layer norm": (
        17,
        "g = ReduceMax<axes = [0, 1], keepdims = 0>(x) y = SimplifiedLayerNormalization(x, g)",
    ),
    "size through floats": (
        18,
        LENGTH
        + scalar("d", 3, "float")
        + "f = Cast<to = 1>(m) q = Div(f, d) c = Ceil(q) k = Cast<to = 7>(c)"
        + COUNT_TO_K,
    ),
    "size through int32": (18, LENGTH + "a = Cast<to = 6>(m) b = Add(a, a) k = Cast<to = 7>(b)" + COUNT_TO_K),
    "size cut towards zero": (
        18,
        LENGTH + scalar("c", 11) + "a = Sub(c, m) b = Div(a, two) k = Add(b, m)" + COUNT_TO_K,
    ),
    "size by a comparison": (18, LENGTH + scalar("c", 10) + "a = Less(m, c) k = Where(a, two, m)" + COUNT_TO_K),
    "size from the end of a range": (
        18,
        LENGTH + scalar("i", -1) + "a = Range(two, m, two) k = Gather(a, i)" + COUNT_TO_K,
    ),
    "sequence": (
        18,
        scalar("i", -2)
        + """s = SplitToSequence<axis = 1, keepdims = 0>(x) a = SequenceAt(s, i) t = SequenceErase(s)
        u = SequenceInsert(t, a, i) y = ConcatFromSequence<axis = -1, new_axis = 1>(u)""",
    ),
    "branches of different rank": (
        18,
        ints("four", 4)
        + """s = Shape<start = 1, end = 2>(x) c = Equal(s, four) y = If(c) <
        then_branch = a () => (float[] r) { r = Flatten(x) }, else_branch = b () => (float[] r) { r = Neg(x) }>""",
    ),
    "loop that stops early": (
        18,
        scalar("trips", 9)
        + scalar("go", 1, "bool")
        + scalar("last", 2)
        + """z, y = Loop(trips, go, x) <body = b (int64 i, bool c, float[] v) => (bool more, float[] w, float[] t) {
        more = Less(i, last) w = Add(v, x) t = Neg(v) }>""",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnx_runtime_at_several_sizes(name):
    opset, nodes = CASES[name]
    source = build(nodes, opset)
    model, peer = tenon.compile(source, no_fallback=True), onnxruntime.InferenceSession(source)
    for shape in SHAPES:
        feeds = {"x": np.random.default_rng(shape).standard_normal(shape, np.float32)}
        want = peer.run(None, feeds)[0]
        np.testing.assert_allclose(model.run(feeds)["y"], want, rtol=0, atol=1e-5 * np.abs(want).max(), strict=True)


def test_a_function_takes_attributes_defaults_and_its_own_opset():
    function = """<domain: "local", opset_import: ["" : 11]>
        Leak <slope: float = 0.5> (a, unused) => (c) {
            b = LeakyRelu<alpha: float = @slope>(a)
            c = Unsqueeze<axes = [0]>(b)
        }"""
    source = build("a = local.Leak<slope = 0.25>(x) y = local.Leak(a)", functions=function, inputs="float[2] x")
    assert tenon.compile(source).run({"x": [-8.0, 3.0]})["y"].tolist() == [[[-1, 3]]]


def test_an_error_in_a_function_names_the_call():
    function = '<domain: "local", opset_import: ["" : 18]> Square (a) => (b) { b = MatMul(a, a) }'
    with pytest.raises(tenon.Error, match=r"node 'b' \(MatMul\): .*\n  inside node 'y' \(Square\)"):
        tenon.compile(build("y = local.Square(x)", functions=function, inputs="float[2, 3] x"))


def test_a_known_index_is_checked_against_the_size_that_is_fed():
    model = tenon.compile(build(scalar("i", -3) + "y = Gather(x, i)", inputs="float[n] x"))
    with pytest.raises(tenon.Error, match=r"\(Gather\): index -3 is out of range for an axis of size 2"):
        model.run({"x": [1.0, 2.0]})
    assert model.run({"x": [1.0, 2.0, 3.0, 4.0]})["y"] == 2


def test_a_default_that_fixes_the_structure_can_be_replaced():
    source = onnx.load_from_string(build("y = Reshape(x, shape)", inputs="float[6] x, int64[2] shape"))
    source.graph.initializer.append(onnx.numpy_helper.from_array(np.array([2, 3]), "shape"))
    model, x = tenon.compile(source.SerializeToString()), np.zeros(6, np.float32)
    assert model.run({"x": x})["y"].shape == (2, 3)
    assert model.run({"x": x, "shape": np.array([3, 2])})["y"].shape == (3, 2)
    assert model.run({"x": x, "shape": np.array([2, 3])})["y"].shape == (2, 3)


def test_an_initializer_is_no_input_before_ir_version_4():
    source = onnx.load_from_string(build("y = Add(x, w)", opset=8, inputs="float[1] x, float[1] w"))
    source.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(1, np.float32), "w"))
    source.ir_version = 3
    assert [port.name for port in tenon.compile(source.SerializeToString()).inputs] == ["x"]


def test_integer_powers_are_exact():
    model = tenon.compile(build("y = Pow(x, e)", output="int64[] y", inputs="int64[n] x, int64[n] e"))
    feeds = {"x": [3, -1, -1, 2, 0, 7], "e": [39, 1001, -4, -1, 0, 22]}
    assert model.run(feeds)["y"].tolist() == [3**39, -1, 1, 0, 1, 7**22]


def test_a_query_that_sees_no_key_gives_zeros():
    model = tenon.compile(build("y = Attention(x, x, x, mask)", 23, inputs="float[1, 1, 2, 1] x, bool[2, 2] mask"))
    feeds = {"x": [[[[3.0], [5.0]]]], "mask": [[False, False], [True, False]]}
    assert model.run(feeds)["y"].ravel().tolist() == [0, 3]


SPECIAL = {
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
}


@pytest.mark.parametrize("operator", SPECIAL)
@pytest.mark.parametrize(("kind", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_special_functions_keep_their_digits(operator, kind, dtype):
    near_one = np.geomspace(1e-7, 1, 300)
    sizes = np.concatenate(
        [np.geomspace(1e-30, 1e30, 3000), 1 - near_one, 1 + near_one, [0, 1, 89.3, 710.2, np.inf, np.nan]]
    )
    x = np.concatenate([sizes, -sizes]).astype(dtype)
    if operator == "Tan":
        x = x[abs(x) < 2**48]  # The domain of the sine in f64.
    with np.errstate(all="ignore"):
        want = SPECIAL[operator](x.astype(np.longdouble)).astype(dtype)
    model = tenon.compile(build(f"y = {operator}(x)", 22, f"{kind}[] y", inputs=f"{kind}[n] x"))
    np.testing.assert_allclose(model.run({"x": x})["y"], want, rtol=8 * np.finfo(dtype).eps, atol=np.finfo(dtype).tiny)

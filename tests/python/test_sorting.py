"""TopK on long rows, against NumPy's stable sort."""

import numpy as np
import onnx.parser
import pytest

import tenon
from one_node import Fixed, assert_like_onnx_runtime, run_node

# k is the length of a second input, so that one kernel serves every k and n.
TOP = """<ir_version: 9, opset_import: ["" : 18]>
top ({0}[rows, n] x, float[k] like) => ({0}[] values, int64[] positions) {{
    k = Shape(like)
    values, positions = TopK<largest = {1}>(x, k)
}}"""


@pytest.mark.parametrize(("name", "dtype", "largest"), [("float", "f4", 1), ("double", "f8", 0), ("int8", "i1", 1)])
def test_any_count_of_any_length(name, dtype, largest):
    model = tenon.compile(onnx.parser.parse_model(TOP.format(name, largest)).SerializeToString(), no_fallback=True)
    random = np.random.default_rng(0)
    for n in [0, 1, 2, 15, 16, 17, 64, 65, 257, 1000, 20011]:
        noise = random.standard_normal((3, n)) * 30
        x = np.concatenate([noise, np.sort(noise), -np.sort(noise), np.round(noise / 40), noise * 0]).astype(dtype)
        order = np.argsort(-x.astype("f8") if largest else x, kind="stable")
        for k in {min(k, n) for k in [0, 1, 2, 7, 8, 50, n // 3, max(n - 1, 0), n]}:
            got = model.run({"x": x, "like": np.zeros(k, "f4")})
            np.testing.assert_array_equal(got["positions"], order[:, :k])
            np.testing.assert_array_equal(got["values"], np.take_along_axis(x, order[:, :k], 1))
    with pytest.raises(tenon.Error, match="first 4 of 3 elements"):
        model.run({"x": np.zeros((1, 3), dtype), "like": np.zeros(4, "f4")})


@pytest.mark.parametrize("dtype", ["f2", "i8"])
def test_along_an_inner_axis(dtype):
    x = np.random.default_rng(1).integers(-99, 99, (3, 301, 5)).astype(dtype)
    assert_like_onnx_runtime("TopK", [x, Fixed([9])], 0, opset=11, outputs=2, axis=1)


def test_the_count_was_once_an_attribute():
    assert run_node("TopK", [np.float32([1, 3, 2])], opset=9, outputs=2, k=2)[1].tolist() == [1, 2]


def test_a_negative_count_is_refused():
    with pytest.raises(tenon.Error, match="first -1 elements"):
        run_node("TopK", [np.float32([1, 3, 2]), Fixed([-1])], outputs=2)

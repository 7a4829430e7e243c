"""Operators whose results have sizes that depend on data, against ONNX Runtime."""

import itertools

import numpy as np
import onnxruntime
import pytest

import tenon
from one_node import Fixed, assert_like_onnx_runtime, node_model, run_node


@pytest.mark.parametrize("shape", [(9,), (3, 1, 5), (4, 0), (300, 70)])
@pytest.mark.parametrize("share", [0, 0.4, 1])
def test_non_zero(shape, share):
    x = (np.random.default_rng(0).random(shape) < share) * np.float32(0.25)
    assert_like_onnx_runtime("NonZero", [x], free=True)


def test_nan_is_not_zero_and_negative_zero_is():
    assert_like_onnx_runtime("NonZero", [np.array([-0.0, np.nan, 0, -1e-30], np.float32)])


@pytest.mark.parametrize("attributes", [{}, {"axis": 0}, {"axis": -1}])
@pytest.mark.parametrize("condition", [[0, 1, 1], [0, 0, 0], [1, 0], [0, 1, 0, 0, 0]])
def test_compress(attributes, condition):
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    assert_like_onnx_runtime("Compress", [x, np.array(condition, bool)], free=True, **attributes)


@pytest.mark.parametrize("ordered", [0, 1])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((5, 6), {}), ((1,), {}), ((40, 3), {"axis": 0}), ((2, 30, 2), {"axis": -2}), ((9,), {"axis": 0})],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_unique(shape, axis, ordered, dtype):
    x = np.random.default_rng(1).integers(-1, 2, shape).astype(dtype)
    assert_like_onnx_runtime("Unique", [x], outputs=4, free=True, sorted=ordered, **axis)


@pytest.mark.parametrize("values", [[], [np.nan, 0.0, -0.0, np.nan, -np.inf, 0.0]])
def test_unique_of_nothing_and_of_nans_is_numpys(values):
    x = np.array(values, np.float32)
    wanted = np.unique(x, return_index=True, return_inverse=True, return_counts=True)
    for got, want in zip(run_node("Unique", [x], outputs=4, free=True), wanted, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def detections(random, images, classes, count, extent):
    """Boxes, some of them flipped or flat, and scores with many ties."""
    corners = random.random((images, count, 2)) * 100
    boxes = np.concatenate([corners, corners + random.integers(-2, extent, corners.shape)], -1)
    return boxes.astype(np.float32), random.random((images, classes, count)).round(2).astype(np.float32)


@pytest.mark.parametrize(("centred", "inputs"), [(0, 5), (1, 5), (0, 4), (0, 3), (0, 2)])
def test_non_max_suppression(centred, inputs):
    random = np.random.default_rng(2)
    cases = []
    for count, most, overlap, least in itertools.product([0, 1, 64, 700], [0, 3, 2**63 - 1], [0, 0.4], [0.3, 0.98, 2]):
        settings = [np.array([most]), np.array([overlap], np.float32), np.array([least], np.float32)]
        cases.append([*detections(random, 2, 3, count, random.choice([10, 200])), *settings][:inputs])
    source, _ = node_model("NonMaxSuppression", cases[0], free=True, center_point_box=centred)
    model = tenon.compile(source, no_fallback=True)
    session = onnxruntime.InferenceSession(source)
    for case in cases:
        feeds = {f"x{position}": value for position, value in enumerate(case)}
        np.testing.assert_array_equal(model.run(feeds)["y0"], session.run(None, feeds)[0], strict=True)


def test_a_chain_of_overlaps_keeps_every_other_box():
    left = np.arange(200, dtype=np.float32)
    boxes = np.stack([0 * left, left, 0 * left + 1, left + 2], -1)[None]
    scores = np.where(left == 0, np.nan, -left)[None, None]
    [chosen] = run_node("NonMaxSuppression", [boxes, scores, Fixed(500), Fixed(0.2, "f"), Fixed(-1000, "f")])
    assert chosen[:, 2].tolist() == list(range(1, 200, 2))


def test_bad_selections_are_errors():
    with pytest.raises(tenon.Error, match="out of range"):
        run_node("Compress", [np.zeros(2), np.array([False, False, True])])
    with pytest.raises(tenon.Error, match="between 0 and 1"):
        run_node("NonMaxSuppression", [np.zeros((1, 1, 4), "f"), np.ones((1, 1, 1), "f"), Fixed(1), np.array(2, "f")])

"""Operators whose results have sizes that depend on data, against ONNX Runtime."""

import numpy as np
import pytest

from one_node import assert_like_onnx_runtime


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

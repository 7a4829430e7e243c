"""`tenon.backend` is a backend that ONNX's own test runner can drive."""

import unittest
import warnings

import numpy as np
import onnx
import onnx.backend.test
import pytest
from onnx import helper

import tenon
import tenon.backend
from graphs import model_of, noise

MODEL = model_of("(float[n] a, float[n] b) => (sum, half) { sum = Add(a, b) half = Mul(a, c) }", c=0.5)
A, B = noise(3), noise(3, seed=1)


def test_the_runner_of_onnx_passes():
    with warnings.catch_warnings(action="ignore"):
        runner = onnx.backend.test.BackendTest(tenon.backend, __name__)
    runner.include(
        "^test_(add|clip_default_min|split_equal_parts_2d|identity_sequence|identity_opt|sign_model)_(cpu|cuda)$"
    )
    result = unittest.TestResult()
    runner.test_suite.run(result)
    assert result.errors + result.failures == []
    assert result.testsRun - len(result.skipped) == 6


@pytest.mark.parametrize("model", [MODEL, onnx.load_from_string(MODEL)], ids=["bytes", "proto"])
def test_inputs_by_position_or_name(model):
    prepared = tenon.backend.prepare(model, "CPU", threads=1, rtol=0.1)
    for inputs in ([A, B], {"b": B, "a": A}):
        outputs = prepared.run(inputs)
        np.testing.assert_array_equal(outputs[0], A + B)
        np.testing.assert_array_equal(outputs["half"], A / 2)
    with pytest.raises(tenon.Error, match="got 1 values"):
        prepared.run(A)


def test_run_node():
    (clipped,) = tenon.backend.run_node(helper.make_node("Clip", ["x", "", "top"], ["y"]), [A, np.float32(0)])
    np.testing.assert_array_equal(clipped, np.minimum(A, 0))
    (widened,) = tenon.backend.run_node(helper.make_node("Unsqueeze", ["x"], ["y"], axes=[0]), [A], opset_version=11)
    assert widened.shape == (1, 3)


def test_only_the_cpu_is_supported():
    assert [tenon.backend.supports_device(device) for device in ("CPU", "CPU:0", "CUDA")] == [True, True, False]
    with pytest.raises(tenon.Error, match="CUDA"):
        tenon.backend.prepare(MODEL, "CUDA")

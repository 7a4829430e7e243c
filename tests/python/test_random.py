"""The operators that draw random numbers. Their streams are fixed, so these statistics are too."""

import math

import numpy as np
import onnx.parser
import pytest

import tenon
from one_node import Fixed, node_model, run_node

COUNT = 100_003


def distance(samples, cdf):
    """Kolmogorov's statistic, scaled so that a fair sample exceeds 2 less than once in a thousand."""
    ordered = np.sort(samples.ravel().astype("f8"))
    return np.abs(cdf(ordered) - np.arange(ordered.size) / ordered.size).max() * math.sqrt(ordered.size)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_distributions(dtype):
    like = np.zeros(COUNT, dtype)
    [flat] = run_node("RandomUniformLike", [like], free=True, low=-1.0, high=3.0, seed=1.0)
    assert flat.dtype == dtype
    assert -1 <= flat.min() < flat.max() < 3
    assert distance(flat, lambda x: (x + 1) / 4) < 2
    [bell] = run_node("RandomNormalLike", [like], mean=2.0, scale=3.0, seed=1.0)
    assert distance(bell, np.vectorize(lambda x: math.erfc((2 - x) / 3 / math.sqrt(2)) / 2)) < 2
    assert abs(np.corrcoef(bell[1:], bell[:-1])[0, 1]) < 0.015


def test_each_node_and_each_run_has_its_own_stream():
    text = """<ir_version: 9, opset_import: ["" : 18]> draw () => (float[] a, float[] b) {
        a = RandomNormal<shape = [3, 50]>()
        b = RandomNormal<shape = [3, 50]>()
    }"""
    model = onnx.parser.parse_model(text).SerializeToString()
    compiled = tenon.compile(model, no_fallback=True)
    runs = [compiled.run({}) for _ in range(2)]
    assert len(np.unique([list(run.values()) for run in runs])) == 600
    interpreted = tenon.compile(model, backend="reference")
    for run in runs:
        np.testing.assert_array_equal(interpreted.run({})["a"], run["a"])


def test_bernoulli():
    chances = np.repeat(np.float32([[0], [0.3], [1]]), COUNT, 1)
    [drawn] = run_node("Bernoulli", [chances], dtype=onnx.TensorProto.BOOL, seed=2.0)
    assert drawn.mean(1).tolist() == [0, pytest.approx(0.3, abs=0.005), 1]


def test_multinomial():
    scores = np.float32([[0, -np.inf, 1, 2], [500, 500, 499, -np.inf]])
    [drawn] = run_node("Multinomial", [scores], sample_size=COUNT, seed=3.0)
    weights = np.exp(scores - scores.max(1, keepdims=True))
    shares = [np.bincount(row, minlength=4) / COUNT for row in drawn]
    np.testing.assert_allclose(shares, weights / weights.sum(1, keepdims=True), rtol=0.04)


def test_dropout_trains_when_it_is_told_to():
    x = np.full(COUNT, 3, "f4")
    model, feeds = node_model("Dropout", [x, Fixed(0.25, "f4"), np.array(True)], outputs=2, seed=4)
    compiled = tenon.compile(model, no_fallback=True)
    y, mask = compiled.run(feeds).values()
    np.testing.assert_allclose(y, 4 * mask, rtol=1e-6)
    assert mask.mean() == pytest.approx(0.75, abs=0.005)
    y, mask = compiled.run({**feeds, "x2": np.array(False)}).values()
    np.testing.assert_array_equal(y, x)
    assert mask.all()


def test_each_turn_of_a_loop_has_its_own_stream():
    text = """<ir_version: 9, opset_import: ["" : 18]> draw (int64 n) => (float[] y) {
        y = Loop(n, "") <body = outer (int64 i, bool go) => (bool on, float[] row) {
            on = Identity(go)
            row = Loop(n, "") <body = inner (int64 j, bool more) => (bool again, float[] drawn) {
                again = Identity(more)
                drawn = RandomUniform<shape = [2], seed = 1.0>()
            }>
        }>
    }"""
    compiled = tenon.compile(onnx.parser.parse_model(text).SerializeToString(), no_fallback=True)
    assert len(np.unique(compiled.run({"n": np.array(7)})["y"])) == 7 * 7 * 2

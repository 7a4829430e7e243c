"""Operators with a state, those of classical machine learning, and forms that only old opsets have."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import tenon
from graphs import noise
from one_node import Fixed, assert_close, assert_like_onnx_runtime, node_model, run_node

ML = {"domain": "ai.onnx.ml", "opset": 1, "free": (0,)}


def assert_like_the_reference(operator, inputs, **options):
    model, feeds = node_model(operator, inputs, **options)
    wanted = ReferenceEvaluator(onnx.load_from_string(model)).run(None, feeds)
    for got, want in zip(run_node(operator, inputs, **options), wanted, strict=True):
        assert_close(got, want)


@pytest.mark.parametrize("length", [1, 45])
def test_causal_convolution(length):
    inputs = [noise(2, 19, length), Fixed(noise(19, 1, 4)), Fixed(noise(19)), noise(2, 19, 3)]
    assert_like_the_reference("CausalConvWithState", inputs, opset=27, outputs=2, free=True, activation="silu")


def test_batch_norm_for_each_position():
    statistics = [Fixed(np.abs(noise(3, 5, seed=seed))) for seed in range(4)]
    assert_like_onnx_runtime("BatchNormalization", [noise(2, 3, 5), *statistics], opset=7, spatial=0)


def test_batch_norm_once_trained_by_its_outputs():
    inputs = [noise(2, 3, 21), *(np.abs(noise(3, seed=seed)) for seed in range(4))]
    old = run_node("BatchNormalization", inputs, opset=9, outputs=5)
    new = run_node("BatchNormalization", inputs, outputs=3, training_mode=1)
    for got, want in zip(old, [*new, inputs[0].mean((0, 2)), inputs[0].var((0, 2))], strict=True):
        assert_close(got, want)


ROWS = np.vstack([noise(36, 5), np.zeros((1, 5), "f4")])
COUNTS = (2 * ROWS).astype("i8")
FIVE = [1.0, -2.0, 0.5, 3.0, 4.0]
LINE = {"coefficients": FIVE + FIVE[::-1], "intercepts": [1.0, 2.0], "targets": 2}


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes"),
    [
        ("ArrayFeatureExtractor", [ROWS, np.int64([[4, 0], [1, 1]])], {}),
        ("Binarizer", [ROWS], {"threshold": 0.5}),
        ("FeatureVectorizer", [COUNTS, COUNTS], {"inputdimensions": [3, 7]}),
        ("Imputer", [COUNTS], {"imputed_value_int64s": [7], "replaced_value_int64": 1}),
        ("Imputer", [np.where(ROWS > 1, np.nan, ROWS)], {"imputed_value_floats": FIVE, "replaced_value_float": np.nan}),
        *(("LinearRegressor", [ROWS], {**LINE, "post_transform": name}) for name in ["NONE", "SOFTMAX", "LOGISTIC"]),
        *(("Normalizer", [ROWS], {"norm": norm}) for norm in ["MAX", "L1", "L2"]),
        ("OneHotEncoder", [COUNTS], {"cats_int64s": [2, -1, 0]}),
        ("Scaler", [COUNTS], {"offset": FIVE, "scale": FIVE[::-1]}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_features(operator, inputs, attributes):
    assert_like_onnx_runtime(operator, inputs, **ML, **attributes)


def test_an_unknown_category_can_be_an_error():
    with pytest.raises(tenon.Error, match="in no category"):
        run_node("OneHotEncoder", [COUNTS], **ML, cats_int64s=[0, 1], zeros=0)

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


CLASSES = {"coefficients": noise(3 * 5).tolist(), "intercepts": [0.5, 1.0, 1.0], "outputs": 2}


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC"])
@pytest.mark.parametrize("x", [ROWS, 100 * COUNTS, ROWS[0].astype("f8")], ids=["a tie", "saturated", "one row"])
def test_a_linear_classifier(x, transform):
    attributes = {**CLASSES, "classlabels_ints": [7, -1, 3], "post_transform": transform, "multi_class": 1}
    assert_like_onnx_runtime("LinearClassifier", [x], **ML, **attributes)


def test_classes_can_have_names():
    names = ["oak", "érable", ""]
    labels, scores = run_node("LinearClassifier", [ROWS], **ML, **CLASSES, classlabels_strings=names)
    assert labels.tolist() == [names[best] for best in scores.argmax(1)]
    assert {*labels} == {*names}


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"coefficients": FIVE, "intercepts": [1.0], "classlabels_ints": [0, 1]}, "a single score is not supported"),
        ({"coefficients": FIVE, "classlabels_ints": [0, 1]}, "reshape"),
        ({"coefficients": FIVE}, "classlabels_ints"),
    ],
)
def test_a_classifier_needs_a_row_for_each_class(attributes, message):
    with pytest.raises(tenon.Error, match=message):
        run_node("LinearClassifier", [ROWS], **ML, outputs=2, **attributes)


def test_an_unknown_category_can_be_an_error():
    with pytest.raises(tenon.Error, match="in no category"):
        run_node("OneHotEncoder", [COUNTS], **ML, cats_int64s=[0, 1], zeros=0)


@pytest.mark.parametrize(("rule", "decays"), [("linear", 0), ("gated", 2), ("delta", 0), ("gated_delta", 2 * 19)])
def test_linear_attention(rule, decays):
    keys = noise(2, 45, 2 * 19) / 5
    decay = -np.abs(noise(2, 45, decays)) if decays else None
    rate = np.abs(noise(2, 45, 2, seed=1)) / 4 if "delta" in rule else None
    inputs = [noise(2, 45, 6 * 19), keys, noise(2, 45, 2 * 21), noise(2, 2, 19, 21), decay, rate]
    heads = {"q_num_heads": 6, "kv_num_heads": 2}
    assert_like_the_reference("LinearAttention", inputs, opset=27, outputs=2, free=(0, 1), update_rule=rule, **heads)


def test_determinants_of_any_size():
    compiled = tenon.compile(node_model("Det", [noise(1, 1, 1)], free=True)[0], no_fallback=True)
    for side in [0, 1, 2, 3, 19, 40]:
        x = noise(5, side, side)
        x[0] = np.eye(side)[::-1]
        x[1, :, : min(side, 1)] = 0
        np.testing.assert_allclose(compiled.run({"x0": x})["y0"], np.linalg.det(x.astype("f8")), rtol=1e-3)


def forest(count=41, depth=5):
    """The attributes of full trees with every kind of decision, whose thresholds the features often equal."""
    random = np.random.default_rng(0)
    nodes = np.tile(np.arange(2 ** (depth + 1) - 1), count)
    trees = np.repeat(np.arange(count), len(nodes) // count)
    inner = nodes < 2**depth - 1
    modes = random.choice([f"BRANCH_{mode}" for mode in ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]], len(nodes))
    lists = {
        "nodes_treeids": trees,
        "nodes_nodeids": nodes,
        "nodes_modes": np.where(inner, modes, "LEAF"),
        "nodes_featureids": random.integers(0, 5, len(nodes)),
        "nodes_values": random.integers(-1, 2, len(nodes)) * 1.0,
        "nodes_truenodeids": inner * (2 * nodes + 1),
        "nodes_falsenodeids": inner * (2 * nodes + 2),
        "nodes_missing_value_tracks_true": random.integers(0, 2, len(nodes)),
        "target_treeids": trees[~inner],
        "target_nodeids": nodes[~inner],
        "target_ids": random.integers(0, 3, (~inner).sum()),
        "target_weights": random.standard_normal((~inner).sum()),
    }
    return {name: values.tolist() for name, values in lists.items()} | {"n_targets": 3, "base_values": FIVE[:3]}


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_trees(aggregate):
    x = np.where(ROWS > 1.5, np.nan, ROWS.round())
    assert_like_onnx_runtime("TreeEnsembleRegressor", [x], **ML, **forest(), aggregate_function=aggregate)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("nodes_truenodeids", 0, "cycle"),
        ("nodes_falsenodeids", 999, "tree 0 has no node 999"),
        ("nodes_featureids", 5, "out of range|outside"),
        ("target_ids", 3, "target 3"),
    ],
)
def test_broken_trees_are_refused(name, value, message):
    attributes = forest()
    attributes[name][0] = value
    with pytest.raises(tenon.Error, match=message):
        run_node("TreeEnsembleRegressor", [ROWS], **ML, **attributes)

"""Tensors of strings and the operators on them, against ONNX Runtime."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest

import tenon
from one_node import Fixed, node_model, run_node

ML = {"domain": "ai.onnx.ml"}
WORDS = np.array([["pear", "", "Äpfel"], ["fig", "pear", "a\0b 日本"]], object)


def strings(*values):
    return np.array(values, object)


def assert_same(operator, inputs, falls_back=False, **options):
    source, feeds = node_model(operator, inputs, free=True, **options)
    outputs = tenon.compile(source, no_fallback=not falls_back).run(feeds)
    for got, want in zip(outputs.values(), onnxruntime.InferenceSession(source).run(None, feeds), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def parsed(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}').SerializeToString()


@pytest.mark.parametrize(
    ("operator", "inputs", "options"),
    [
        ("Identity", [WORDS], {}),
        ("Shape", [WORDS], {}),
        ("Transpose", [WORDS], {}),
        ("Reshape", [WORDS, Fixed([-1])], {}),
        ("Gather", [WORDS, np.array([[-1, 0]])], {"axis": -1}),
        ("Concat", [WORDS, Fixed([["a much longer string"], ["b"]], object), WORDS[:, :0]], {"axis": -1}),
        ("Split", [WORDS, Fixed([1, 2])], {"axis": 1, "outputs": 2}),
        ("Slice", [WORDS, Fixed([1]), Fixed([9]), Fixed([-1])], {}),
        ("Where", [np.array([True, False, True]), WORDS, strings("other")], {}),
        ("ScatterND", [WORDS, Fixed([[1, 1]]), strings("a longer string than any")], {}),
        ("Compress", [WORDS, np.array([True, False, True])], {"axis": 1}),
        ("Unique", [WORDS], {"outputs": 4}),
        ("Unique", [WORDS], {"outputs": 4, "sorted": 0}),
        ("Equal", [WORDS, strings("pear", "", "Äpfel und Birnen")], {}),
        ("StringConcat", [WORDS, WORDS[::-1, :1].copy()], {}),
        ("StringNormalizer", [WORDS[0]], {"stopwords": ["pear"], "is_case_sensitive": 1, "locale": "C.UTF-8"}),
        ("Constant", [], {"value_strings": ["a", "bc"]}),
        ("OneHotEncoder", [WORDS], {"cats_strings": ["fig", "", "pea"], "opset": 1, **ML}),
        ("CategoryMapper", [WORDS], {"cats_strings": ["fig", "pear"], "cats_int64s": [7, 3], "opset": 1, **ML}),
        ("CategoryMapper", [np.arange(9)], {"cats_strings": ["fig", "pear"], "cats_int64s": [7, 3], "opset": 1, **ML}),
        ("LabelEncoder", [WORDS], {"classes_strings": ["pea", "pear", "pears"], "opset": 1, **ML}),
        ("LabelEncoder", [WORDS], {"keys_strings": ["", "fi"], "values_strings": ["none", "x"], "opset": 4, **ML}),
        (
            "LabelEncoder",
            [np.array([np.nan, -0.0, 1.5, 2, -np.inf], np.float32)],
            {"keys_floats": [1.5, np.nan, 0.0, -np.inf], "values_int64s": [1, 2, 3, 4], "opset": 4, **ML},
        ),
    ],
)
def test_compiled_operators(operator, inputs, options):
    assert_same(operator, inputs, **{"opset": 21, **options})


@pytest.mark.parametrize(
    ("operator", "x", "options"),
    [
        ("Cast", np.array([0.1, -1.2345678e-30, np.inf, -np.inf, np.nan, 3], np.float32), {"to": 8}),
        ("Cast", np.array([-(2**63), 0]), {"to": 8}),
        ("Cast", strings("1e-5", "+INF", "-inf", "NaN", " 3.25"), {"to": 1}),
        ("Cast", strings("9007199254740993", "-4", "100.5"), {"to": 7}),
        ("RegexFullMatch", strings("ab" * 200_000, "abc", "", "é"), {"pattern": r"(a|b)*|\pL"}),
        ("StringSplit", strings(" a  b c ", "d", " "), {"outputs": 2}),
        ("StringSplit", strings("a--b----c", "--", "d"), {"outputs": 2, "delimiter": "--", "maxsplit": 2}),
        (
            "StringNormalizer",
            strings("Äpfel", "ɐɐɐɐɐɐ", "Fig", "é"),
            {"stopwords": ["äPFEL"], "case_change_action": "UPPER", "locale": "C.UTF-8"},
        ),
    ],
)
def test_interpreted_operators(operator, x, options):
    assert_same(operator, [x], falls_back=True, opset=21, **options)
    with pytest.raises(tenon.Error, match="fallback"):
        run_node(operator, [x], opset=21, **options)


@pytest.mark.parametrize("count", [1, 2, 3, 8, 1000])
def test_lookup_of_integers(count):
    random = np.random.default_rng(count)
    keys = random.permutation(3 * count)[:count] - count
    settings = {"keys_int64s": keys.tolist(), "values_floats": random.random(count).tolist(), "default_float": -2.0}
    assert_same("LabelEncoder", [np.arange(-2 * count, 3 * count)], opset=2, **settings, **ML)


@pytest.mark.parametrize("seed", range(6))
def test_tf_idf(seed):
    random = np.random.default_rng(seed)
    grams = [np.unique(random.integers(0, 4, (3 * length, length)), axis=0) for length in (1, 2, 3)]
    pool = np.concatenate([each.ravel() for each in grams])
    x = random.integers(0, 5, (3, 30) if seed < 4 else 5)
    count = sum(map(len, grams))
    words = {"pool_strings": pool.astype(str).tolist()} if seed % 2 else {"pool_int64s": pool.tolist()}
    assert_same(
        "TfIdfVectorizer",
        [x.astype(str).astype(object) if seed % 2 else x],
        mode=["TF", "IDF", "TFIDF"][seed % 3],
        min_gram_length=1 + seed // 4,
        max_gram_length=2 + seed % 2,
        max_skip_count=2 * seed,
        ngram_counts=[0, grams[0].size, grams[0].size + grams[1].size],
        ngram_indexes=random.permutation(count).tolist(),
        weights=(random.integers(1, 9, count) / 4).tolist(),
        **words,
    )


def test_strings_come_in_many_forms_and_leave_as_objects():
    model = tenon.compile(parsed("g (string[n] x) => (string[n] y) { y = StringConcat(x, x) }"))
    assert [(port.dtype, port.shape) for port in (*model.inputs, *model.outputs)] == [(object, ("n",))] * 2
    for x in (["a", "né"], np.array(["a", "né"]), np.array([b"a", "né".encode()]), strings(b"a", "né")):
        np.testing.assert_array_equal(model.run({"x": x})["y"], strings("aa", "néné"), strict=True)
    assert model.run({"x": []})["y"].shape == (0,)
    for x, message in [([1], "must hold strings"), (["a\0"], "null"), (["\ud800"], "UTF-8"), ([["a"]], r"string\[n\]")]:
        with pytest.raises(tenon.Error, match=message):
            model.run({"x": x})


def test_strings_pass_through_defaults_branches_and_loops():
    source = """g (string x, int64 n, bool c, string end) => (string y) <string end = {"!"}> {
        long = Loop(n, , x) <body = b (int64 i, bool go, string s) => (bool on, string t) {
            on = Identity(go)
            t = StringConcat(s, end)
        }>
        y = If(c) <then_branch = t () => (string a) { a = Identity(long) },
                   else_branch = e () => (string b) { b = Constant <value_string = "no"> () }>
    }"""
    model = tenon.compile(parsed(source), no_fallback=True)
    assert model.run({"x": "hi", "n": 3, "c": True})["y"] == "hi!!!"
    assert model.run({"x": "hi", "n": 2, "c": True, "end": "-ho"})["y"] == "hi-ho-ho"
    assert model.run({"x": "hi", "n": 3, "c": False})["y"] == "no"


@pytest.mark.parametrize(
    ("operator", "inputs", "options", "message"),
    [
        ("Add", [WORDS, WORDS], {}, "holds strings"),
        ("Gather", [WORDS, WORDS], {}, "holds strings"),
        ("Gather", [np.arange(9), WORDS], {}, "must hold strings"),
        ("Cast", [WORDS], {"to": 1}, "'pear' is not a number"),
        ("RegexFullMatch", [WORDS], {"pattern": "(a"}, "pattern is not valid"),
        ("StringNormalizer", [strings(b"\xff")], {"case_change_action": "LOWER"}, "not valid UTF-8"),
        ("LabelEncoder", [WORDS], {"keys_strings": ["a"], "values_int64s": [1, 2], "opset": 2, **ML}, "1 keys, but 2"),
    ],
)
def test_misuse_is_an_error(operator, inputs, options, message):
    source, feeds = node_model(operator, inputs, **options)
    with pytest.raises(tenon.Error, match=message):
        tenon.compile(source).run(feeds)

"""Sequences whose length only a run knows, against ONNX Runtime."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest

import tenon


def parsed(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}').SerializeToString()


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def assert_same(text, runs, ahead=True):
    """Each run gives what ONNX Runtime does. With `ahead`, none compiles anything."""
    model = tenon.compile(parsed(text), no_fallback=True)
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 3
    session = onnxruntime.InferenceSession(parsed(text), settings)
    kernels = model.stats.kernels
    for run in runs:
        feeds = {name: np.asarray(value) for name, value in run.items()}
        for got, want in zip(model.run(feeds).values(), session.run(None, feeds), strict=True):
            for pair in zip(got, want, strict=True) if isinstance(want, list) else [(got, want)]:
                np.testing.assert_array_equal(*pair, strict=True)
    assert not ahead or model.stats.kernels == kernels
    return model


def repeating(body, start="SequenceEmpty()", end="y = ConcatFromSequence <axis = 0> (all)", output="float[?, ?] y"):
    """A model whose loop makes the sequence `next` of `items`, `n` times."""
    return f"""g (float[a, b] x, int64 n) => ({output})
    <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64 two = {{2}}, int64 last = {{-1}}, int64 first = {{0}}> {{
        start = {start}
        all = Loop(n, , start)
        <body = b (int64 i, bool go, seq(float[?, ?]) items) => (bool on, seq(float[?, ?]) next) {{
            on = Identity(go)
            f = Cast <to = 1> (i)
            own = Add(x, f)
            stop = Add(i, one)
            part = Slice(own, zero, stop)
            {body}
        }}>
        {end}
    }}"""


def inner_loop(count):
    return f"""next = Loop({count}, , items)
    <body = c (int64 j, bool g2, seq(float[?, ?]) s) => (bool o2, seq(float[?, ?]) t) {{
        o2 = Identity(g2)
        t = SequenceInsert(s, own)
    }}>"""


BODIES = {
    "append": "next = SequenceInsert(items, own)",
    "append twice": """both = Concat <axis = 0> (own, x) some = SequenceInsert(items, both)
        next = SequenceInsert(some, x)""",
    "append growing items": "next = SequenceInsert(items, part)",
    "prepend": "next = SequenceInsert(items, part, first)",
    "insert in the middle": "half = Div(i, two) next = SequenceInsert(items, part, half)",
    "append sometimes": """odd = Mod(i, two) skip = Cast <to = 9> (odd)
        next = If(skip) <then_branch = t () => (seq(float[?, ?]) same) { same = Identity(items) },
                         else_branch = e () => (seq(float[?, ?]) more) { more = SequenceInsert(items, part) }>""",
    "nested": inner_loop("two"),
    "nested and growing": inner_loop("stop"),
}


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES.keys())
@pytest.mark.parametrize("start", ["SequenceEmpty()", "SequenceConstruct(x, x)"])
def test_loops_that_build_a_sequence(body, start):
    assert_same(repeating(body, start), [{"x": numbers(3, b), "n": n} for b, n in [(2, 1), (1, 6), (0, 2)]])


def test_a_loop_that_reads_and_erases():
    body = """old = SequenceAt(items, last) new = Concat <axis = 0> (old, part) more = SequenceInsert(items, new)
        most = SequenceInsert(more, part, last) next = SequenceErase(most, first)"""
    assert_same(repeating(body, "SequenceConstruct(x)"), [{"x": numbers(3, 2), "n": n} for n in (0, 1, 5)])


@pytest.mark.parametrize(("axis", "new", "output"), [(1, 0, "?, ?"), (0, 1, "?, ?, ?"), (-1, 1, "?, ?, ?")])
def test_thousands_of_turns(axis, new, output):
    end = f"y = ConcatFromSequence <axis = {axis}, new_axis = {new}> (all)"
    text = repeating(BODIES["append"], end=end, output=f"float[{output}] y")
    assert_same(text, [{"x": numbers(3, 2), "n": n} for n in (1, 2000)])


@pytest.mark.parametrize("turns", ["n", '""'])
def test_a_loop_that_ends_itself_and_appends_unevenly(turns):
    text = repeating(BODIES["append growing items"] + " on = Less(i, n)").replace("on = Identity(go)", "")
    text = text.replace("all = Loop(n, ,", f"ever = Equal(n, n) all = Loop({turns}, ever,")
    assert_same(text, [{"x": numbers(3, 2), "n": n} for n in (1, 127, 128, 300)])


def test_repeat_interleave_as_pytorch_writes_it():
    text = """g (float[n, 2] x, int64[k] counts) => (float[?, 2] y) <int64[1] two = {2}> {
        length = Shape(counts)
        ones = ConstantOfShape <value = int64[1] {1}> (length)
        rows = SplitToSequence(x, ones)
        times = SplitToSequence(counts, ones)
        start = SequenceEmpty()
        all = Loop(length, , start) <body = b (int64 i, bool go, seq(float[?, ?]) s) => (bool on, seq(float[?, ?]) t) {
            on = Identity(go)
            row = SequenceAt(rows, i)
            count = SequenceAt(times, i)
            shape = Concat <axis = 0> (count, two)
            block = Expand(row, shape)
            t = SequenceInsert(s, block)
        }>
        y = ConcatFromSequence <axis = 0> (all)
    }"""
    assert_same(text, [{"x": numbers(n, 2), "counts": np.arange(n) * 7 % 4} for n in (1, 5, 16, 1500)])


def test_a_sequence_that_is_an_output():
    text = repeating(BODIES["append growing items"], end="y = Identity(all)", output="seq(float) y")
    assert_same(text, [{"x": numbers(3, 2), "n": n} for n in (0, 4)], ahead=False)


def test_items_of_different_ranks_are_compiled_at_run_time():
    body = (
        "flat = ReduceSum <keepdims = 0> (own, zero) some = SequenceInsert(items, flat) next = SequenceInsert(some, x)"
    )
    text = repeating(body, end="y = SequenceAt(all, last)")
    assert_same(text, [{"x": numbers(3, 2), "n": n} for n in (1, 3)], ahead=False)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("split", ["(x)", "(x, two)", "(x, size)", "(x, lengths)"])
def test_split_map_and_join(split, axis):
    text = f"""g (float[a, b, c] x, int64 size, int64[k] lengths, int64 at)
    => (float[?, ?, ?] y, float[?, ?, ?] z, int64 n) <int64 two = {{2}}> {{
        parts = SplitToSequence <axis = {axis}> {split}
        sums = SequenceMap(parts) <body = b (float[?, ?, ?] part) => (float[?, ?, ?] out) {{
            total = ReduceSum(part)
            out = Add(part, total)
        }}>
        y = ConcatFromSequence <axis = {axis}> (sums)
        z = SequenceAt(parts, at)
        n = SequenceLength(parts)
    }}"""
    runs = [
        {"x": numbers(5, 5, 5), "size": 3, "lengths": [2, 0, 0, 3], "at": -1},
        {"x": numbers(4, 4, 4), "size": 1, "lengths": [1, 3], "at": 1},
    ]
    assert_same(text, runs)


@pytest.mark.parametrize("rows", ["a", "5", "40"])
@pytest.mark.parametrize("split", ["(x)", "(x, one)"])
def test_a_position_from_data(rows, split):
    text = f"""g (float[2, {rows}] x, int64 at) => (float[] y) <int64 one = {{1}}> {{
        parts = SplitToSequence <axis = 1, keepdims = 0> {split}
        y = SequenceAt(parts, at)
    }}"""
    x = numbers(2, 5 if rows == "a" else int(rows))
    model = assert_same(text, [{"x": x, "at": at} for at in range(-5, 5)])
    for at in (x.shape[1], -x.shape[1] - 1, 2**63 - 1, -(2**63)):
        with pytest.raises(tenon.Error, match="position"):
            model.run({"x": x, "at": at})


def test_sequences_that_cannot_be_joined():
    model = tenon.compile(parsed(repeating(BODIES["prepend"], end="y = ConcatFromSequence <axis = 1> (all)")))
    for n, message in [(0, "empty"), (2, "differ in size along axis 0")]:
        with pytest.raises(tenon.Error, match=message):
            model.run({"x": numbers(3, 2), "n": n})


@pytest.mark.parametrize("lengths", [[1, 1], [4, -1], [], [2**63 - 1, 2**63 - 1, 5]])
def test_lengths_must_add_up(lengths):
    text = """g (float[a] x, int64[k] lengths) => (float[?] y) {
        parts = SplitToSequence(x, lengths)
        y = ConcatFromSequence <axis = 0> (parts)
    }"""
    with pytest.raises(tenon.Error, match=r"add up|empty"):
        tenon.compile(parsed(text)).run({"x": numbers(3), "lengths": lengths})

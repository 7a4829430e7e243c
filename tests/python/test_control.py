"""Branches, loops, sizes that depend on data, and what is compiled at run time, against ONNX Runtime."""

import itertools
import signal
import subprocess
import sys
import threading

import numpy as np
import onnxruntime
import pytest

import tenon
from graphs import model_of

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def agree(source, runs, strategies=("aot",)):
    """Gives the compiled model, once both back ends have agreed with ONNX Runtime on each run."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    peer = onnxruntime.InferenceSession(source, options)
    model, reference = tenon.compile(source, no_fallback=True), tenon.compile(source, backend="reference")
    assert {region["strategy"] for region in model.plan(json=True)["regions"]} == set(strategies)
    for run in runs:
        feeds = {name: np.asarray(value) for name, value in run.items()}
        for outputs in (model.run(feeds), reference.run(feeds)):
            for got, want in zip(outputs.values(), peer.run(None, feeds), strict=True):
                assert (got.dtype, got.shape) == (want.dtype, want.shape)
                np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)
    return model


def test_branches_may_give_different_sizes_and_pass_values_through():
    graph = """(float[n, 67] x, bool c) => (float[?, ?] y, float[?, ?] same, float[?] z) {
        a, same = If(c) <
            then_branch = t () => (float[?, ?] p, float[?, ?] q) { p = MatMul(x, w)  q = Identity(x) },
            else_branch = e () => (float[?, ?] p, float[?, ?] q) { p = Concat<axis = 0>(x, x)  q = Identity(w) }
        >
        y = Softmax(a)
        z = ReduceMax<keepdims = 0>(a, last)
    }"""
    runs = [{"x": normal(n, 67), "c": c} for n in (5, 131, 1) for c in (True, False)]
    model = agree(model_of(graph, w=normal(67, 35), last=[1]), runs)
    reasons = [region["reason"] for region in model.plan(json=True)["regions"]]
    assert reasons[:2] == ["the first branch of node 'a' (If)", "the second branch of node 'a' (If)"]


def test_branches_share_a_packed_weight():
    graph = """(float[n, 64] x, bool c) => (float[n, 64] y) {
        y = If(c) <
            then_branch = t () => (float[n, 64] p) { p = MatMul(x, w) },
            else_branch = e () => (float[n, 64] p) { m = Neg(x)  p = MatMul(m, w) }
        >
    }"""
    model = agree(model_of(graph, w=normal(64, 64)), [{"x": normal(3, 64), "c": c} for c in (True, False)])
    assert model.plan(json=True)["weight_bytes"] == 64 * 64 * 4


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("p = Reshape(x, seven)", "cannot reshape"),
        ("p = Gather(table, seven)", "out of range"),
        ("p = Gather(x, seven)", "out of range"),
        ("q = Div(many, zeros)  p = Cast<to = 1>(q)", "division by zero"),
    ],
)
@pytest.mark.parametrize("dims", [{}, {"n": 3}])
def test_only_the_branch_that_is_taken_may_fail(nodes, message, dims):
    graph = f"""(float[n] x, bool c) => (float[?] y) {{
        y = If(c) <then_branch = t () => (float[?] p) {{ {nodes} }},
                   else_branch = e () => (float[?] p) {{ p = Neg(x) }}>
    }}"""
    source = model_of(graph, seven=[7], table=normal(4), many=np.arange(99), zeros=np.zeros(99, np.int64))
    model, x = tenon.compile(source, dims=dims), normal(3)
    with pytest.raises(tenon.Error, match=f"node '[pq]'.*{message}"):
        model.run({"x": x, "c": True})
    np.testing.assert_array_equal(model.run({"x": x, "c": False})["y"], -x)


def test_a_malformed_branch_is_refused_at_once():
    graph = """(float[3] x, bool c) => (float[3] y) {
        y = If(c) <then_branch = t () => (float[3] p) { p = Neg<gain = 2>(x) },
                   else_branch = e () => (float[3] p) { p = Neg(x) }>
    }"""
    with pytest.raises(tenon.Error, match=r"node 'p' \(Neg\).*'gain' is unknown.*\n  inside node 'y' \(If\)"):
        tenon.compile(model_of(graph))


def test_a_loop_carries_swaps_grows_and_stacks():
    graph = """(float[n, 19] x, float[m] v, int64 turns)
            => (float[?, ?] a, float[?] b, float[?] c, float[?, ?, ?] all) {
        a, b, c, all = Loop(turns, , x, v, w) <body = body (int64 i, bool go, float[?, ?] s, float[?] p, float[?] q)
                => (bool on, float[?, ?] next, float[?] q2, float[?] longer, float[?, ?] old) {
            on = Identity(go)
            product = MatMul(s, square)
            next = Tanh(product)
            count = Cast<to = 1>(i)
            scaled = Mul(w, count)
            longer = Concat<axis = 0>(p, scaled)
            q2 = Identity(q)
            old = Identity(s)
        }>
    }"""
    runs = [
        {"x": normal(n, 19), "v": normal(m), "turns": turns} for n, m, turns in [(3, 5, 7), (67, 0, 1), (2, 9, 300)]
    ]
    model = agree(model_of(graph, square=normal(19, 19) / 8, w=normal(2)), runs)
    for turns in (0, -3):
        outputs = model.run(runs[0] | {"turns": turns})
        np.testing.assert_array_equal(outputs["a"], runs[0]["x"])
        assert outputs["all"].shape == (0, 3, 19)


def test_nested_loops_end_by_their_data():
    graph = """(int64[n] starts) => (int64[?] lengths) {
        count = Size(starts)
        lengths = Loop(count, yes) <body = outer (int64 i, bool go) => (bool on, int64 length) {
            on = Identity(go)
            start = Gather(starts, i)
            open = Greater(start, one)
            end, seen = Loop("", open, start) <body = inner (int64 j, bool more, int64 v)
                    => (bool again, int64 w, int64 u) {
                rest = Mod(v, two)
                odd = Equal(rest, one)
                w = If(odd) <then_branch = t () => (int64 r) { a = Mul(v, three)  r = Add(a, one) },
                             else_branch = e () => (int64 r) { r = Div(v, two) }>
                again = Greater(w, one)
                u = Identity(w)
            }>
            length = Size(seen)
        }>
    }"""
    model = agree(model_of(graph, yes=True, one=1, two=2, three=3), [{"starts": np.arange(2, 30)}])
    assert model.run({"starts": [27, 1, 6]})["lengths"].tolist() == [111, 0, 8]


def test_what_a_loop_stacks_must_keep_its_shape():
    graph = """(float[n] x, int64 turns) => (float[?, ?] y) {
        y = Loop(turns, ) <body = b (int64 i, bool go) => (bool on, float[?] head) {
            on = Identity(go)
            end = Unsqueeze(i, zero)
            head = Slice(x, zero, end)
        }>
    }"""
    model = tenon.compile(model_of(graph, zero=[0]))
    assert model.run({"x": normal(5), "turns": 1})["y"].shape == (1, 0)
    with pytest.raises(tenon.Error, match=r"node 'y' \(Loop\).*a size of 0 became 1"):
        model.run({"x": normal(5), "turns": 3})


def test_scan_goes_along_any_axis_either_way():
    graph = """(float[b] start, float[b, t] x, float[t, b] z) => (float[b] last, float[b, t] y) {
        last, y = Scan(start, x, z) <num_scan_inputs = 2, scan_input_axes = [1, 0], scan_input_directions = [1, 0],
                scan_output_axes = [1], scan_output_directions = [1],
                body = b (float[b] s, float[b] p, float[b] q) => (float[b] next, float[b] out) {
            scaled = Mul(s, p)
            next = Add(scaled, q)
            out = Neg(next)
        }>
    }"""
    agree(model_of(graph), [{"start": normal(b), "x": normal(b, t), "z": normal(t, b)} for b, t in [(19, 7), (1, 67)]])


@pytest.mark.parametrize(
    ("nodes", "values"),
    [
        ("y = Reshape(x, s)", [[4, 33], [-1, 11], [0, -1], [132, 1]]),
        ("y = Expand(half, s)", [[3, 67], [0, 5]]),
        ("y = Tile(x, s)", [[2, 3], [1, 0]]),
        ("y = Slice(x, s, far)", [[1, 2], [-3, -100], [2**63 - 1, 0], [-(2**63), 5]]),
        ("p = Concat<axis = 0>(s, s)  y = Pad(x, p)", [[1, 2], [-1, 0]]),
        (
            "a, b = Split<num_outputs = 2>(s)  c = Squeeze(a)  d = Squeeze(b)  "
            "r = Range(c, stop, d)  u = Cast<to = 1>(r)  y = Unsqueeze(u, zero)",
            [[-5, 3], [99, -7], [99, 7]],
        ),
    ],
)
def test_sizes_may_depend_on_data(nodes, values):
    source = model_of(
        f"(float[12, n] x, int64[2] s) => (float[?, ?] z) {{ {nodes}  z = Exp(y) }}",
        half=np.float32(0.5), far=[9, -1], stop=40, zero=[0],
    )  # fmt: skip
    agree(source, [{"x": normal(12, 11), "s": s} for s in values])


@pytest.mark.parametrize(
    ("sizes", "message"),
    [([-2, 3], "cannot hold -2"), ([2**62, 2**62], "overflows"), ([2**30, 2**28], "out of memory|cannot allocate")],
)
def test_a_size_that_data_decides_is_checked(sizes, message):
    model = tenon.compile(model_of("(int64[2] s) => (float[?, ?] y) { y = ConstantOfShape(s) }"))
    with pytest.raises(tenon.Error, match=message):
        model.run({"s": sizes})
    assert model.run({"s": [2, 3]})["y"].shape == (2, 3)


def test_only_what_depends_on_a_question_is_compiled_at_run_time():
    graph = """(float[n, 19, 35] x, int64[1] axes, int64[1] keep) => (float[?, ?] y, float[?, ?, ?] h) {
        product = MatMul(x, w)
        h = Slice(product, zero, keep)
        total = ReduceSum<keepdims = 0>(h, axes)
        y = Relu(total)
    }"""
    runs = [{"x": normal(n, 19, 35), "axes": [axis], "keep": [n - 1]} for n in (3, 5) for axis in (0, 2, -2)]
    model = agree(model_of(graph, w=normal(35, 67), zero=[0]), runs, ("aot", "jit"))
    plan = model.plan(json=True)
    assert plan["operations"]["packed_contract"] == 1
    assert "node 'total' (ReduceSum)" in plan["regions"][-1]["reason"]
    kernels = model.stats.kernels
    assert kernels > plan["kernels"]
    model.run(runs[0])
    assert model.stats.kernels == kernels


def test_the_cache_of_drafts_is_bounded():
    source = model_of(
        "(float[n] x, int64[1] step) => (float[?] y) { y = Slice(x, zero, far, zero, step) }", zero=[0], far=[999]
    )
    model, x = tenon.compile(source), normal(131)
    for step in range(1, 41):
        np.testing.assert_array_equal(model.run({"x": x, "step": [step]})["y"], x[::step])
    kernels = model.stats.kernels
    model.run({"x": x, "step": [40]})
    assert model.stats.kernels == kernels
    model.run({"x": x, "step": [1]})
    assert model.stats.kernels > kernels


def test_branches_of_different_ranks_are_compiled_as_they_come():
    graph = """(float[n, m] x) => (float[] y) {
        shape = Shape<start = 1>(x)
        thin = Equal(shape, one)
        a = If(thin) <then_branch = t () => (float[n] p) { p = Squeeze(x, one) },
                      else_branch = e () => (float[n, m] p) { p = Identity(x) }>
        y = Softmax(a)
    }"""
    source = model_of(graph, one=[1])
    agree(source, [{"x": normal(*shape)} for shape in [(5, 1), (5, 7), (9, 1), (2, 67)]], ("jit",))
    assert "jit" not in tenon.compile(source, dims={"m": 1}).plan()


def test_the_length_of_coordinates_may_be_free():
    source = model_of("(float[4, 5] x, int64[n, k] at) => (float[] y) { y = GatherND(x, at) }")
    agree(source, [{"x": normal(4, 5), "at": at} for at in ([[1], [3]], [[1, 4], [3, 0]])], ("jit",))


def test_an_input_needs_no_declared_rank():
    runs = [{"x": normal(*shape)} for shape in [(5,), (), (2, 3, 19), (7,)]]
    model = agree(model_of("(float[] x) => (float[] y) { y = Relu(x) }"), runs, ("jit",))
    assert model.inputs[0].shape is None


def test_sizes_with_one_name_may_differ_on_request():
    source = model_of("(float[n] a, float[n] b) => (float[?] y) { y = Concat<axis = 0>(a, b) }")
    feeds = {"a": normal(3), "b": normal(5)}
    with pytest.raises(tenon.Error, match="n is 3 in input 'a'"):
        tenon.compile(source).run(feeds)
    assert tenon.compile(source, loose_sizes=True).run(feeds)["y"].tolist() == [*feeds["a"], *feeds["b"]]


@pytest.mark.parametrize(
    ("operator", "attributes", "direction", "has_lengths"),
    [
        (*cell, *rest)
        for cell in [
            ("RNN", ""),
            ("GRU", ", clip = 0.7"),
            ("GRU", ", linear_before_reset = 1"),
            ("LSTM", ", input_forget = 1"),
            ("LSTM", ""),
        ]
        for rest in [("bidirectional", True), ("reverse", False)]
    ],
)
def test_recurrent_layers(operator, attributes, direction, has_lengths):
    ways, hidden, lstm = 1 + (direction == "bidirectional"), 19, operator == "LSTM"
    width = hidden * {"RNN": 1, "GRU": 3, "LSTM": 4}[operator]
    graph = f"""(float[t, b, 7] x, int32[b] lengths, float[{ways}, b, 19] h) =>
            (float[?, ?, ?, ?] y, float[?, ?, ?] last {", float[?, ?, ?] cell" * lstm}) {{
        y, last {", cell" * lstm} = {operator}<hidden_size = 19, direction = "{direction}" {attributes}>(
            x, w, r, bias, {"lengths" * has_lengths}, h {", h, peepholes" * lstm})
    }}"""
    weights = {"w": (width, 7), "r": (width, hidden), "bias": (2 * width,), "peepholes": (3 * hidden,)}
    source = model_of(graph, **{name: normal(ways, *shape) / 4 for name, shape in weights.items()})
    runs = [
        {"x": normal(t, b, 7), "lengths": RANDOM.integers(1, t + 1, b, np.int32), "h": normal(ways, b, hidden)}
        for t, b in itertools.product((1, 11), (1, 9))
    ]
    agree(source, runs)


ENDLESS = """(float x) => (float y) {
    y = Loop("", yes, x) <body = b (int64 i, bool go, float v) => (bool on, float w) { on = Identity(go)  w = Neg(v) }>
}"""


def test_a_flag_ends_an_endless_loop():
    model, flag = tenon.compile(model_of(ENDLESS, yes=True)), tenon.StopFlag()
    threading.Timer(0.05, setattr, (flag, "raised", True)).start()
    with pytest.raises(tenon.Error, match="stopped"):
        model.run({"x": 1.0}, stop=flag)


def test_control_c_ends_an_endless_loop(tmp_path):
    (tmp_path / "endless.onnx").write_bytes(model_of(ENDLESS, yes=True))
    program = f"""
import os, signal, sys, threading
sys.path[:] = {sys.path!r}
import numpy, tenon
signal.signal(signal.SIGINT, signal.default_int_handler)
model = tenon.compile("endless.onnx")
threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
model.run({{"x": 1.0}})
"""
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert result.returncode == -signal.SIGINT
    assert "KeyboardInterrupt" in result.stderr

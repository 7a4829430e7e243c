"""The language's branches and slices that only a run decides."""

import itertools

import numpy as np
import pytest

import tenon

X = np.arange(1, 6, dtype=np.float32)


@pytest.fixture(params=["cpu", "reference"])
def program(request, tmp_path):
    """Compiles a program into a function from its inputs to the list of its outputs."""

    def make(text, **options):
        (tmp_path / "model.tn").write_text(text)
        model = tenon.compile(tmp_path / "model.tn", backend=request.param, **options)
        return lambda **feeds: [output.tolist() for output in model.run(feeds).values()]

    return make


def test_nested_branches_give_lists(program):
    run = program("""
graph g(x: f32[N], k: i64[]) -> (y, code, z) {
    y, rest = if k > 0 {
        if N > 3 { [x * 2, [1, x[3]]] } else { [-x, [2, sum(x)]] }
    } else {
        [x, [N, 0.5]]
    }
    code, z = rest
}""")
    assert run(x=X, k=1) == [(X * 2).tolist(), 1, 4]
    assert run(x=X[:2], k=1) == [[-1, -2], 2, 3]
    assert run(x=X, k=0) == [X.tolist(), 5, 0.5]


def test_only_the_taken_branch_fails(program):
    run = program("""
graph g(x: f32[N], k: i64[]) -> (y) {
    if k == 1 { assert sum(x) < 0, "not {0} negative" }
    if k == 2 { assert N == 2, "not a pair" }
    if k > 2 { if k == 3 { assert false, "never" } }
    y = if k == 4 { sum(reshape(x, 2, -1)) } else if k >= 5 { x[k] } else { x[0] }
}""")
    assert run(x=X, k=0) == [1]
    assert [run(x=-X, k=1), run(x=X[:2], k=2), run(x=X[:4], k=4)] == [[-1], [1], [10]]
    messages = [r"tn:3:.*not \{0\} negative", "tn:4:.*not a pair", "tn:5:.*never", "tn:6:", "tn:6:"]
    for k, message in enumerate(messages, 1):
        with pytest.raises(tenon.Error, match=message):
            run(x=X, k=k)


def test_what_a_branch_knows_of_sizes_stays_there(program):
    run = program("graph g(x: f32[A], y: f32[B]) -> (z) { z = if A == B { x + y } else { x } }")
    assert [run(x=X[:2], y=X[2:4]), run(x=X[:2], y=X)] == [[[4, 6]], [[1, 2]]]
    with pytest.raises(tenon.Error, match="A is not B"):
        program("graph g(x: f32[A], y: f32[B], c: bool[]) -> (z) {\n if c { assert A == B }\n z = x + y }")
    run = program("""
graph g(x: f32[?], y: f32[?], c: bool[]) -> (z) {
    first = if c { x + y } else { x }
    z = if not c { sum(y + x) } else { sum(first) }
}""")
    for c in (False, True):
        assert run(x=X, y=X, c=c) == [30]
        with pytest.raises(tenon.Error):
            run(x=X, y=X[:1], c=c)


def test_parameters_and_constants_in_repeated_branches(program, tmp_path):
    np.savez(tmp_path / "weights.npz", **{f"y.{turn}.gain": np.float32([turn + 2]) for turn in range(3)})
    text = """
const offset = tensor([1.0])
fn step(x) uses param {
    return if sum(x) < 10 {
        param gain: f32[1] = normal()
        x * gain + offset
    } else {
        x - offset
    }
}
graph g(x: f32[N]) -> (y, z) {
    y = repeat(3, step, x)
    z = offset
}"""
    run = program(text, weights=tmp_path / "weights.npz")
    assert [run(x=[start]) for start in (0.0, 1.0, 20.0)] == [[[17], [1]], [[9], [1]], [[17], [1]]]


def test_bounds_that_are_tensors_mean_what_pythons_do(program):
    run = program("""
graph g(x: f32[N], a: i64[], b: i32[]) -> (head, middle, back, twice) {
    head = x[:a]
    middle = x[a:b:2]
    back = x[a:b:-1]
    twice = x[:a] + x[:a]
}""")
    for a, b in itertools.product([-(2**63), -6, -5, -1, 0, 2, 5, 2**63 - 1], [-9, -2, 0, 3, 9]):
        assert run(x=X, a=a, b=b) == [part.tolist() for part in (X[:a], X[a:b:2], X[a:b:-1], 2 * X[:a])]


def test_sizes_from_data_may_differ_between_branches(program):
    run = program("""
graph g(x: f32[N], n: i64[]) -> (y, z) {
    y = if n > 0 { x[:n] } else { x }
    z = x[n:]
    assert n != 9, "nine"
}""")
    assert [run(x=X[:3], n=2), run(x=X[:3], n=-1)] == [[[1, 2], [3]], [[1, 2, 3], [3]]]
    with pytest.raises(tenon.Error, match="nine"):
        run(x=X[:0], n=9)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("if c { x } else { x[:1] }", "need one type"),
        ("if c { [x] } else { x }", "need one type"),
        ('if c { "a" } else { "b" }', "need one type"),
        ("if c { x }", "need one type"),
        ("if c { Input(2) } else { x }", "only a run chooses"),
    ],
)
def test_branches_that_do_not_fit(program, value, message):
    with pytest.raises(tenon.Error, match=message):
        program(f"x = Input(2)\nc = sum(x) > 0\ny = {value}\nOut = Output(x)")

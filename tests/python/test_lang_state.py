"""`state` and `:=` in the language, and the types that caches are stored in."""

import numpy as np
import pytest

import tenon

DECODE = """graph step(q: f32[1, 64], k: f32[1, 64], v: f32[1, 64]) -> (y: f32[1, 64]) {
    state keys: f32[6, 64] = zeros()
    state values: f32[6, 64] = zeros()
    state seen: i64[] = zeros()
    assert seen < 6, "the context is full"
    keys := update(keys, k, at = seen)
    values := update(values, v, at = seen)
    seen := seen + 1
    y = softmax(q @ transpose(keys[:seen]) / 8, axis = -1) @ values[:seen]
}
"""


@pytest.fixture
def compiled(tmp_path):
    def compile_text(text, **options):
        (tmp_path / "main.tn").write_text(text)
        return tenon.compile(tmp_path / "main.tn", **options)

    return compile_text


def series(model, name, values):
    return [model.run({name: value})["y"].tolist() for value in values]


@pytest.mark.parametrize(
    ("kind", "least", "most"), [("f32", 0, 1e-5), ("f16", 1e-5, 3e-3), ("int8", 3e-3, 0.03), ("int4", 0.03, 0.5)]
)
def test_a_cache_has_the_precision_of_its_type(compiled, kind, least, most):
    q, k, v = np.random.default_rng(0).standard_normal((3, 6, 1, 64), np.float32)
    weights = np.tril(np.exp(q[:, 0] @ k[:, 0].T / 8))
    expected = weights / weights.sum(axis=1, keepdims=True) @ v[:, 0]
    in_block = compiled(DECODE + f"infer step {{\n kv_cache = {kind}\n}}")
    overridden = compiled(DECODE + "infer step {\n kv_cache = int8\n}", kv_cache=kind)
    assert [port.name for port in in_block.inputs + in_block.outputs] == ["q", "k", "v", "y"]
    first, second = (
        [model.run({"q": q[at], "k": k[at], "v": v[at]})["y"][0] for at in range(6)] for model in (in_block, overridden)
    )
    np.testing.assert_array_equal(first, second)
    assert least <= np.abs(first - expected).max() < most
    with pytest.raises(tenon.Error, match="the context is full"):
        in_block.run({"q": q[0], "k": k[0], "v": v[0]})


def test_each_call_has_its_own_state_and_reset_restores_it(compiled):
    model = compiled("""
        fn running(x: f32[], first: float) uses state {
            state total: f32[] = first
            before = total
            total := total + x
            return before * 100 + total
        }
        graph step(x: f32[]) -> (y) {
            y = stack(running(x, 0.0), running(2 * x, 5.0))
        }""")
    assert series(model, "x", [1.0, 2.0]) == [[1, 507], [103, 711]]
    model.reset()
    assert series(model, "x", [1.0]) == [[1, 507]]


def test_a_failed_assertion_leaves_the_state_alone(compiled):
    model = compiled("""graph step(x: f32[1, 1]) -> (y) {
            state rows: f32[2, 1] = zeros()
            state count: i64[] = zeros()
            rows := update(rows, rows[:1] + x, at = count * 0)
            count := count + 1
            assert x[0, 0] > 0, "x must be positive"
            y = rows[0, 0] * 10 + cast(count, f32)
        }""")
    assert series(model, "x", [[[1.0]]]) == [11]
    with pytest.raises(tenon.Error, match="x must be positive"):
        model.run({"x": [[-5.0]]})
    assert series(model, "x", [[[2.0]]]) == [32]


def test_a_branch_writes_only_in_the_runs_that_take_it(compiled):
    model = compiled("""graph step(x: i64[]) -> (y) {
            state ups: i64[] = zeros()
            state downs: i64[] = zeros()
            sign = if x > 0 {
                ups := ups + x
                if x > 10 {
                    downs := 0
                }
                1
            } else {
                downs := downs + 1
                -1
            }
            y = stack(ups, downs, sign)
        }""")
    assert series(model, "x", [2, -1, 3, -4, 20]) == [[2, 0, 1], [2, 1, -1], [5, 1, 1], [5, 2, -1], [25, 0, 1]]


def test_an_input_may_follow_a_state_in_the_flat_form(compiled):
    model = compiled("state total: f32[1] = ones()\nX = Input(1)\ntotal := total + X\ny = Output(total)")
    assert series(model, "X", [[1.0], [2.0]]) == [[2], [4]]


def test_only_caches_change_their_type(compiled):
    text = "graph step(x: f32[1, 1]) -> (y) {\n state total: f32[1, 1] = zeros()\n total := total + x\n y = total\n}"
    assert series(compiled(text, kv_cache="int4"), "x", [[[2.0**-20]], [[1.0]]])[1] == [[1 + 2.0**-20]]
    with pytest.raises(tenon.Error, match="unknown type of cache 'int3'"):
        compiled(text, kv_cache="int3")


def test_comparing_a_model_with_state_is_refused(cli, tmp_path):
    (tmp_path / "main.tn").write_text(DECODE)
    assert "a model with state cannot be compared" in cli.refusal("compare", "main.tn")

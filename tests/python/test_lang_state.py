"""`state` and `:=` in the language, and the types that caches are stored in."""

import json
from pathlib import Path

import ml_dtypes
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


def kept(rows, kind):
    """What a state of that type holds, by the rule in the manual."""
    blocks = rows.reshape(-1, 32 if rows.shape[-1] % 32 == 0 else rows.shape[-1])
    extreme = np.take_along_axis(blocks, np.abs(blocks).argmax(axis=1)[:, None], 1)
    least, greatest = {"int4": (-8, 7), "int2": (-2, 1), "ternary": (-1, 1), "fp8": (-448, 448)}[kind]
    scales = np.abs(extreme) / greatest if kind == "fp8" else extreme / least
    scales = scales.astype(ml_dtypes.bfloat16).astype(np.float32)
    levels = np.clip(blocks / scales, least, greatest)
    levels = levels.astype(ml_dtypes.float8_e4m3fn).astype(np.float32) if kind == "fp8" else np.round(levels)
    return (levels * scales).reshape(rows.shape)


@pytest.mark.parametrize(("kind", "width"), [("int4", 64), ("int4", 5), ("int2", 64), ("ternary", 6), ("fp8", 32)])
def test_a_state_of_a_storage_type_rounds_what_is_written(compiled, kind, width):
    model = compiled(f"""graph step(x: f32[2, {width}], at: i64[]) -> (table, sums) {{
            state rows: {kind}[4, {width}] = zeros()
            state total: {kind}[2, {width}] = 0.3
            rows := update(rows, x, at = at)
            if at > 0 {{
                total := total + x
            }}
            table, sums = rows, total
        }}""")
    rows, total = np.zeros((4, width), np.float32), kept(np.full((2, width), 0.3, np.float32), kind)
    for at, x in zip([2, 0, 1], np.random.default_rng(0).standard_normal((3, 2, width), np.float32), strict=True):
        rows[at : at + 2] = kept(x, kind)
        total = kept(total + x, kind) if at > 0 else total
        results = model.run({"x": x, "at": at})
        np.testing.assert_array_equal(results["table"], rows)
        np.testing.assert_array_equal(results["sums"], total)


def test_a_declared_cache_is_packed_and_written_in_place(compiled):
    declared = compiled(DECODE.replace("f32[6, 64]", "int4[6, 64]"), kv_cache="f16")
    chosen = compiled(DECODE, kv_cache="int4")
    for q, k, v in np.random.default_rng(0).standard_normal((3, 3, 1, 64), np.float32):
        feeds = {"q": q, "k": k, "v": v}
        np.testing.assert_array_equal(declared.run(feeds)["y"], chosen.run(feeds)["y"])
    assert "u8[6, 32] in state at 0" in str(declared.plan())


def test_inputs_and_casts_round_as_parameters_do(compiled):
    model = compiled("""graph step(x: f32[Rows, 64], packed: int4[Rows, 64]) -> (given, converted, expected) {
            given, converted, expected = packed, cast(x, int4), dequantize(quantize(x, int4))
        }""")
    x = np.random.default_rng(0).standard_normal((3, 64), np.float32)
    results = model.run({"x": x, "packed": x})
    assert 0.05 < np.abs(results["expected"] - x).max() < 0.5
    np.testing.assert_array_equal(results["given"], results["expected"])
    np.testing.assert_array_equal(results["converted"], results["expected"])
    with pytest.raises(tenon.Error, match="int2 needs a last axis whose size is known at compile time"):
        compiled("graph step(x: f32[Width]) -> (y) {\n y = cast(x, int2)\n}")
    with pytest.raises(tenon.Error, match="a state of fp8 needs an axis"):
        compiled("graph step(x: f32[]) -> (y) {\n state s: fp8[] = zeros()\n y = x + s\n}")


def test_a_cache_may_be_larger_than_memory(compiled):
    if Path("/proc/sys/vm/overcommit_memory").read_text().strip() == "2":
        pytest.skip("this system sets memory aside for every mapping")
    model = compiled(DECODE.replace("[6, 64]", f"[{2**31}, 64]"))
    row = np.ones((1, 64), np.float32)
    np.testing.assert_array_equal(model.run({"q": row, "k": row, "v": row})["y"], row)


@pytest.mark.parametrize("kind", ["f32", "int4"])
def test_a_model_with_state_is_compared(cli, tmp_path, kind):
    (tmp_path / "main.tn").write_text(DECODE.replace("i64[] = zeros()", "i64[] = 2"))
    report = json.loads(cli("compare", "main.tn", "--kv-cache", kind, "--json").stdout)
    assert report["difference"] is None
    assert [output["name"] for output in report["outputs"]] == ["y"]
    assert {"keys", "values", "seen", "y"} <= {value["name"] for value in report["values"]}

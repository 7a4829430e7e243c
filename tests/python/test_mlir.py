"""`tenon emit mlir` and the mlir back end as users meet them. tests/mlir has the operator cases and random graphs."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

import manual
import tenon
from cli_support import WEIGHT, dense_model, pair_model, port, save_model

ROOT = Path(__file__).resolve().parents[2]

PROGRAM = """
graph model(x: f32[N, 16], picks: i64[K]) -> (y, best, total, steps) {
    param weight: f32[16, 16] = xavier_uniform
    state seen: f32[4, 16] = ones()
    hidden = softmax(tanh(x @ weight))
    assert sum(abs(x)) < 1000, "the input is too large"
    y = if sum(x) > 0 { hidden[picks] } else { concat([hidden, sigmoid(x)], axis = 0)[picks] }
    _, best = topk(x, 5)
    seen := update(seen, seen[1:2] + hidden[:1], at = 1)
    total = sum(seen)
    steps = cumsum(reshape(x, 2 * N, 8)[:picks[0]], axis = 0)
}
"""
X = np.random.default_rng(0).random((3, 16), np.float32)
PICKS = np.array([2, -1, 0, 1])


def write_program(text=PROGRAM):
    Path("model.tn").write_text(text)
    return "model.tn"


def loop_model():
    """Doubles `x` while its sum is below 50, at most `count` times, and stacks each value."""
    body = helper.make_graph(
        [
            helper.make_node("Add", ["now", "now"], ["next"]),
            helper.make_node("ReduceSum", ["next"], ["sum"], keepdims=0),
            helper.make_node("Less", ["sum", "limit"], ["goes_on"]),
            helper.make_node("Concat", ["log", "now"], ["longer"], axis=0),
        ],
        "body",
        [port("turn", "i8", []), port("went_on", "?", []), port("now", "f4", None), port("log", "f4", None)],
        [port("goes_on", "?", []), port("next", "f4", None), port("longer", "f4", None), port("now", "f4", None)],
    )
    return save_model(
        [helper.make_node("Loop", ["count", "yes", "x", "x"], ["last", "joined", "stacked"], body=body)],
        [port("x", "f4", ["n"]), port("count", "i8", [])],
        [port(name, "f4", None) for name in ("last", "joined", "stacked")],
        {"limit": np.float32(50).reshape(()), "yes": np.array(True)},
    )


def assert_agree(got, wanted):
    for result, expected in zip(got, wanted, strict=True):
        assert result.shape == expected.shape
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5)


class Lowered:
    """The function `main` of an emitted module, lowered by the manual's commands and called as C would."""

    def __init__(self, cli, model, results):
        cli("emit", "mlir", model, "-o", "model.mlir")
        subprocess.run(["sh", "-ec", manual.code("mlir", "mlir-opt-22")], check=True)
        self.function = ctypes.CDLL(Path("libmodel.so").resolve())._mlir_ciface_main
        self.results = results

    def __call__(self, *inputs):
        """A memref is two pointers, an offset, its sizes and its strides."""
        descriptors = [
            np.array([x.ctypes.data, x.ctypes.data, 0, *x.shape, *np.array(x.strides, int) // x.itemsize], np.int64)
            for x in inputs
        ]
        words = np.zeros(sum(3 + 2 * rank for _, rank in self.results), np.int64)
        self.function(*(ctypes.c_void_p(each.ctypes.data) for each in [words, *descriptors]))
        arrays = []
        for dtype, rank in self.results:
            (_, data, offset, *shape), words = words[: 3 + rank].tolist(), words[3 + 2 * rank :]
            size = np.dtype(dtype).itemsize
            arrays.append(np.frombuffer(ctypes.string_at(data + offset * size, size * int(np.prod(shape))), dtype))
            arrays[-1] = arrays[-1].reshape(shape)
        return arrays


@pytest.mark.usefixtures("cli")
def test_branches_state_and_errors_work_as_in_the_interpreter():
    model, reference = (tenon.compile(write_program(), backend=name) for name in ("mlir", "reference"))
    assert model.stats.fallback_nodes == 0
    assert model.stats.compiled == model.stats.kernels
    for x in (X, -X[:2], X):
        feeds = {"x": x, "picks": PICKS}
        assert_agree(model.run(feeds).values(), reference.run(feeds).values())
    with pytest.raises(tenon.Error, match=r"model.tn:7:.*index 3 is out of range for an axis of size 3"):
        model.run({"x": X, "picks": PICKS + 1})
    with pytest.raises(tenon.Error, match=r"model.tn:6:.*the input is too large"):
        model.run({"x": 1000 * X, "picks": PICKS})
    assert tenon.compile("model.tn", backend="mlir", seed=1).stats.compiled == 0


def test_the_emitted_module_computes_the_model(cli):
    main = Lowered(cli, write_program(), [("f4", 2), ("i8", 2), ("f4", 0), ("f4", 2), ("f4", 2)])
    text = Path("model.mlir").read_text()
    for part in ("linalg.generic", "linalg.contract", "math.tanh", "scf.if", "cf.assert", 'loc("model.tn":5:'):
        assert part in text
    assert 'tensor<?x16xf32> {tenon.name = "x", tenon.type = "f32[N, 16]"}' in text
    assert 'tenon.state = "seen", tenon.type = "f32[4, 16]", tenon.start = dense<[[1.0,' in text
    assert set(re.findall(r"^ *(?:%.* = )?([a-z]+)\.[a-z]", text, re.MULTILINE)) == {
        *("func", "tensor", "linalg", "arith", "math", "scf", "cf")
    }
    reference = tenon.compile("model.tn", backend="reference")
    seen = np.ones((4, 16), np.float32)
    for x in (X, -X[:2]):
        *outputs, seen = main(x, PICKS, seen)
        assert_agree(outputs, reference.run({"x": x, "picks": PICKS}).values())


def test_loops_carry_and_stack_values(cli):
    main = Lowered(cli, loop_model(), [("f4", 1), ("f4", 1), ("f4", 2)])
    model, reference = (tenon.compile("model.onnx", backend=name) for name in ("mlir", "reference"))
    for count in (0, 2, 100):
        feeds = {"x": X[0, :5], "count": np.array(count)}
        assert_agree(main(*feeds.values()), reference.run(feeds).values())
        assert_agree(model.run(feeds).values(), reference.run(feeds).values())


@pytest.mark.parametrize(
    "options", [["cnn.tn"], ["transformer.tn"], ["transformer.tn", "--quantize", "int4", "--precision", "bf16"]]
)
def test_the_examples_agree_with_the_interpreter(cli, options):
    cli("compare", ROOT / "examples" / options[0], *options[1:], "--backend", "mlir", "--no-fallback")


def test_names_stay_names(cli):
    names = ['a"} : i32\n', "b\\22 é", "%0, loc(x)", "#-}\r"]
    cli("emit", "mlir", pair_model(*names), "-o", "model.mlir")
    text = subprocess.run(["mlir-opt-22", "model.mlir"], check=True, capture_output=True).stdout
    literals = re.findall(rb'tenon.name = "([^"]*)"', text)

    def unescape(match):
        return b"\\" if match[1] == b"\\" else bytes.fromhex(match[1].decode())

    assert [re.sub(rb"\\(\\|..)", unescape, literal).decode() for literal in literals] == names


def test_what_mlir_cannot_do_is_a_fallback_or_an_error(cli):
    text = "extern fn twice(x: f32[N]) -> f32[N]\ngraph g(x: f32[N]) -> (y) { y = twice(x + 1) - 1 }"
    model = tenon.compile(write_program(text), backend="mlir", plugins=tenon.Operator("twice", lambda x: 2 * x))
    assert [region["strategy"] for region in model.plan(json=True)["regions"]] == ["aot", "fallback", "aot"]
    assert_agree([model.run({"x": X[0]})["y"]], [2 * X[0] + 1])
    nodes = [helper.make_node("ReduceSum", ["x", "axes"], ["y"], keepdims=0)]
    save_model(nodes, [port("x", "f4", [2, 3]), port("axes", "i8", ["k"])], [port("y", "f4", None)])
    assert "it is compiled in part at run time" in cli.refusal("emit", "mlir", "model.onnx")
    assert "only the cpu and cuda back ends" in cli.refusal(
        "build", dense_model(), "--backend", "mlir", "-o", "libm.so"
    )


def test_without_the_tools_all_else_works(cli, tmp_path):
    environment = {**os.environ, "TENON_MLIR_TOOLS": str(tmp_path)}
    np.save("x.npy", WEIGHT)
    Path("y.npy").write_text("old")
    run = ["run", dense_model(), "-i", "x=x.npy", "-o", "y=y.npy", "--no-cache"]
    assert "apt-get install mlir-22-tools" in cli(*run, "--backend", "mlir", env=environment, status=1).stderr
    assert Path("y.npy").read_text() == "old"
    cli(*run, env=environment)
    assert "func.func @main" in cli("emit", "mlir", "model.onnx", env=environment).stdout
    assert re.search(r"mlir .*cannot run .*mlir-22-tools", cli("doctor", env=environment).stdout)

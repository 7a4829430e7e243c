"""`tenon compare`. A real difference comes from a sum that cancels, which the interpreter adds in f64."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import manual
from cli_support import dense_model, port, save_model

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
CANCELLING = np.array([[1e8, 1, -1e8, 0]] * 3, np.float32)
ONES = np.ones((4, 4), np.float32)


def node(kind, inputs, output, **attributes):
    return helper.make_node(kind, inputs.split(), [output], name=f"{output}_node", **attributes)


def rows(name):
    return port(name, "f4", ["rows", 4])


def compare(cli, *arguments, status=0):
    return json.loads(cli("compare", *arguments, "--json", status=status).stdout)


def by_name(report):
    return {value["name"]: value for value in report["values"]}


def cancelling_model():
    nodes = [
        node("Neg", "x", "negated"),
        node("MatMul", "negated ones", "product"),
        node("Add", "product half", "shifted"),
        node("Tanh", "shifted", "bent"),
        node("MatMul", "bent ones", "y"),
    ]
    np.save("x.npy", CANCELLING)
    return save_model(nodes, [rows("x")], [rows("y")], {"ones": ONES, "half": np.float32(0.5)})


def test_a_sound_model_agrees(cli):
    text = cli("compare", dense_model(3)).stdout
    assert re.search(r"^y +f32\[1, 4\] ", text, re.MULTILINE)
    assert "they agree" in text
    assert "hidden1" not in text
    assert "hidden1" in cli("compare", "model.onnx", "--all").stdout


def test_only_what_the_fused_plan_stores_is_compared(cli):
    assert list(by_name(compare(cli, dense_model(3)))) == ["hidden1", "hidden2", "y"]
    assert "sum1" in by_name(compare(cli, "model.onnx", "--disable-pass", "fuse"))


def test_the_node_inside_a_fused_kernel_is_named(cli):
    report = compare(cli, cancelling_model(), "-i", "x.npy", status=1)
    difference = report["difference"]
    assert (difference["node"], difference["blame"]) == ("node 'product_node' (MatMul)", "compiled")
    assert difference["found_at"]["name"] == "bent"
    assert (difference["error"]["absolute"], difference["error"]["outside"]) == (1, 12)
    # The last product only passes the error on.
    last = by_name(report)["y"]
    assert (last["error"]["outside"], last["own"]["outside"]) == (12, 0)

    done = cli("compare", "model.onnx", "-i", "x.npy", status=1)
    assert "First difference: node 'product_node' (MatMul), value 'product'" in done.stdout
    assert "at [0, 0] it is 0, not -1" in done.stdout
    assert "product_node" in done.stderr
    cli("compare", "model.onnx", "-i", "x.npy", "--atol", "4")
    cli("compare", "model.onnx", "-i", "x.npy", "--rtol", "3")


def test_an_error_that_is_only_magnified_is_called_inherited(cli):
    nodes = [
        node("MatMul", "x ones", "product"),
        node("MatMul", "product large", "scaled"),
        node("Sin", "scaled", "y"),
    ]
    np.save("x.npy", np.array([[1, 2**-24, 2**-24, 0]], np.float32))
    save_model(nodes, [rows("x")], [rows("y")], {"ones": ONES, "large": np.eye(4, dtype="f4") * 2**23})
    difference = compare(cli, "model.onnx", "-i", "x.npy", status=1)["difference"]
    assert (difference["name"], difference["blame"]) == ("y", "inherited")
    assert difference["largest_before"]["name"] == "product"


def test_a_source_line_is_shown(cli):
    Path("model.tn").write_text(
        "graph g(x: f32[N, 4]) -> (y: f32[N, 4]) {\n    param w: f32[4, 4] = ones\n    y = tanh(x @ w + 0.5)\n}\n"
    )
    np.save("x.npy", CANCELLING)
    text = cli("compare", "model.tn", "-i", "x.npy", status=1).stdout
    assert "First difference: model.tn:3:16" in text
    assert "y = tanh(x @ w + 0.5)" in text


def test_images_are_matched_in_any_layout(cli):
    random = np.random.default_rng(0)
    weights = {name: random.standard_normal((16, 16, 3, 3), "f4") / 12 for name in ["w1", "w2"]}
    nodes = [
        node("Conv", "x w1", "first", pads=[1] * 4),
        node("Relu", "first", "active"),
        node("Conv", "active w2", "y", pads=[1] * 4),
    ]
    shape = ["n", 16, 9, 7]
    report = compare(cli, save_model(nodes, [port("x", "f4", shape)], [port("y", "f4", shape)], weights))
    assert by_name(report)["active"]["type"] == "f32[1, 16, 9, 7]"
    assert 0 < by_name(report)["active"]["error"]["relative"] < 1e-4


def test_a_transformer_has_values_in_each_layer(cli):
    report = compare(cli, EXAMPLES / "transformer.tn")
    assert len(report["values"]) > 10
    assert report["difference"] is None


@pytest.mark.parametrize("example", ["transformer.tn", "cnn.tn"])
def test_the_plan_is_the_one_that_a_run_gets(cli, example):
    arguments = [EXAMPLES / example, "--dump-after", "fuse", "--dump-after", "reuse-memory"]
    assert cli("compare", *arguments).stderr == cli("run", *arguments).stderr


def test_a_branch_is_looked_into(cli):
    def block(nodes, inputs, outputs):
        return helper.make_graph(nodes, "block", inputs, outputs)

    going = port("going", "?", [])
    body = block(
        [node("Identity", "going", "still"), node("Tanh", "carried", "next")],
        [port("turn", "i8", []), going, rows("carried")],
        [port("still", "?", []), rows("next")],
    )
    nodes = [
        node(
            "If",
            "which",
            "chosen",
            then_branch=block([node("MatMul", "x ones", "sum")], [], [rows("sum")]),
            else_branch=block([node("Sqrt", "x", "size")], [], [rows("size")]),
        ),
        node("Neg", "chosen", "start"),
        helper.make_node("Loop", ["turns", "", "start"], ["y"], body=body),
    ]
    save_model(nodes, [rows("x"), port("which", "?", []), port("turns", "i8", [])], [rows("y")], {"ones": ONES})
    np.savez("other.npz", x=ONES, which=False, turns=3)
    assert {"start", "y"} <= by_name(compare(cli, "model.onnx", "-i", "other.npz")).keys()
    np.savez("sum.npz", x=CANCELLING, which=True, turns=3)
    assert compare(cli, "model.onnx", "-i", "sum.npz", status=1)["difference"]["node"] == "node 'sum_node' (MatMul)"
    np.savez("nan.npz", x=-ONES, which=False, turns=3)
    assert compare(cli, "model.onnx", "-i", "nan.npz", status=1)["births"][0]["node"] == "node 'size_node' (Sqrt)"


def test_sizes_that_depend_on_data(cli):
    nodes = [node("NonZero", "x", "places"), node("Cast", "places", "y", to=onnx.TensorProto.FLOAT)]
    np.save("x.npy", CANCELLING)
    save_model(nodes, [rows("x")], [port("y", "f4", [2, "count"])])
    assert compare(cli, "model.onnx", "-i", "x.npy")["outputs"][0]["type"] == "f32[2, 9]"


def test_jit_regions_are_followed(cli):
    nodes = [node("Log", "x", "logs"), node("CumSum", "logs axis", "sums"), node("MatMul", "sums ones", "y")]
    save_model(nodes, [rows("x"), port("axis", "i8", [])], [rows("y")], {"ones": ONES})
    assert "jit" in cli("plan", "model.onnx").stdout
    np.savez("good.npz", x=ONES * 2, axis=1)
    assert {"logs", "y"} <= by_name(compare(cli, "model.onnx", "-i", "good.npz")).keys()
    np.savez("bad.npz", x=-ONES, axis=0)
    assert compare(cli, "model.onnx", "-i", "bad.npz", status=1)["births"][0]["name"] == "logs"


@pytest.mark.parametrize("dtype", ["f2", "f8", "i8", "c8"])
def test_other_types(cli, dtype):
    name = {"f2": "f16", "f8": "f64", "i8": "i64", "c8": "complex64"}[dtype]
    Path("model.tn").write_text(f"graph g(x: {name}[N, 8]) -> (y: {name}[N, 8]) {{\n    y = x * x + x\n}}\n")
    assert compare(cli, "model.tn")["outputs"][0]["error"]["outside"] == 0


def test_a_nan_is_traced_to_its_birth(cli):
    nodes = [node("Exp", "x", "huge"), node("Sub", "huge huge", "lost"), node("MatMul", "lost ones", "y")]
    save_model(nodes, [rows("x")], [rows("y")], {"ones": ONES})
    np.save("x.npy", np.array([[0, 0, 0, 0], [0, 0, 100, 0]], np.float32))
    done = cli("compare", "model.onnx", "-i", "x.npy", status=1)
    assert "The NaN in output 'y' is born at node 'lost_node' (Sub)" in done.stdout
    assert "1 of 8 elements, the first at [1, 2], from subtract(inf, inf)" in done.stdout
    assert "It reads an infinity, which is born at node 'huge_node' (Exp)" in done.stdout

    np.save("x.npy", ONES * np.nan)
    assert compare(cli, "model.onnx", "-i", "x.npy", status=1)["births"][0]["node"] == "input 'x'"


def test_an_infinity_or_a_guarded_nan_is_no_failure(cli):
    nodes = [node("Log", "x", "logs"), node("IsNaN", "logs", "bad"), node("Where", "bad x logs", "y")]
    np.save("x.npy", np.array([[1, 0, -1, 1]], np.float32))
    births = compare(cli, save_model(nodes, [rows("x")], [rows("y")]), "-i", "x.npy")["births"]
    assert [(birth["kind"], birth["name"], birth["output"]) for birth in births] == [
        ("infinity", "logs", "y"),
        ("nan", "logs", ""),
    ]


def saved_by_the_docs(feeds):
    """Runs the recipe of the manual, which writes values.npz."""
    np.savez("inputs.npz", **feeds)
    exec(manual.code("compare", "import numpy"), {})
    return dict(np.load("values.npz"))


def test_against_another_runtime(cli):
    dense_model(3)
    values = saved_by_the_docs({"x": np.random.default_rng(1).standard_normal((5, 4), "f4")})
    report = compare(cli, "model.onnx", "--against", "values.npz")
    assert {name: value["stored"] for name, value in by_name(report).items()} == {
        **dict.fromkeys(["sum0", "sum1", "sum2"], False),
        **dict.fromkeys(["hidden1", "hidden2", "y"], True),
    }

    # Another runtime whose second product is wrong.
    values["sum1"] = values["sum1"] + 1
    values["hidden2"] = np.maximum(values["sum1"], 0)
    np.savez("wrong.npz", **values, stranger=1)
    report = compare(cli, "model.onnx", "--against", "wrong.npz", status=1)
    assert (report["difference"]["node"], report["difference"]["blame"]) == ("node 'dense1' (MatMul)", "meaning")
    assert by_name(report)["hidden2"]["error"]["outside"] > by_name(report)["hidden2"]["own"]["outside"] == 0
    assert report["unmatched"] == ["stranger"]

    np.savez("outputs.npz", y=values["y"][:2])
    text = cli("compare", "model.onnx", "-i", "inputs.npz", "--against", "outputs.npz", status=1).stdout
    assert "it is f32[5, 4], not f32[2, 4]" in text
    assert "To narrow it down" in text


def test_against_blames_compiled_code_before_the_saved_value(cli):
    cancelling_model()
    np.savez("exact.npz", x=CANCELLING, y=np.full((3, 4), 4 * np.tanh(-0.5)))
    difference = compare(cli, "model.onnx", "--against", "exact.npz", status=1)["difference"]
    assert (difference["name"], difference["blame"]) == ("product", "compiled")
    cli("compare", "model.onnx", "--against", "exact.npz", "--backend", "reference")


def test_against_the_variables_of_a_program(cli):
    Path("model.tn").write_text(
        "fn twice(x) {\n    doubled = x * 2\n    return doubled + 1\n}\n\n"
        "graph g(x: f32[N]) -> (y: f32[N]) {\n    inner = twice(x)\n    y = inner * inner\n}\n"
    )
    x = np.arange(3.0)
    np.savez("values.npz", **{"x": x, "inner.doubled": 2 * x, "inner": 2 * x + 3, "y": (2 * x + 3) ** 2})
    report = compare(cli, "model.tn", "--against", "values.npz", status=1)
    assert list(by_name(report)) == ["inner.doubled", "inner", "y"]
    assert (report["difference"]["name"], report["difference"]["node"]) == ("inner", "model.tn:3:20")


def test_refusals(cli):
    dense_model()
    np.savez("other.npz", x=ONES, other=ONES)
    np.savez("outputs.npz", y=ONES)
    np.save("x.npy", ONES)
    assert "none of the saved arrays" in cli.refusal("compare", "model.onnx", "--against", "other.npz")
    assert "lacks the input 'x'" in cli.refusal("compare", "model.onnx", "--against", "outputs.npz")
    assert "one array without a name" in cli.refusal("compare", "model.onnx", "--against", "x.npy")
    for text in ["-1", "nan", "1e-3x"]:
        assert "--rtol takes a number" in cli.refusal("compare", "model.onnx", f"--rtol={text}", status=2)

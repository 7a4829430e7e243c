"""The `tenon` command, as a user meets it."""

import json
import os
import re
import resource
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from cli_support import WEIGHT, dense_model, identity_model, pair_model, port, save_model

X = np.random.default_rng(1).standard_normal((3, 4)).astype(np.float32)
A = np.array([3, 5], np.float32)
B = np.array([1, 2], np.float32)


def files():
    return sorted(path.name for path in Path().iterdir())


def test_version_and_help(cli):
    assert re.fullmatch(r"tenon \d+\.\d+\.\d+\n", cli("--version").stdout)
    commands = re.findall(r"^  (\w+) ", cli("--help").stdout, re.MULTILINE)
    assert {"run", "check", "plan", "bench", "emit"} <= set(commands)
    for command in commands:
        assert f"Usage: tenon {command}" in cli(command, "--help").stdout


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "Usage"),
        ("rnu", "unknown command 'rnu'; choose from run"),
        ("run", "MODEL is required"),
        ("run model.onnx x.npy", "unexpected argument 'x.npy'"),
        ("run model.onnx --thread 2", "unexpected argument '--thread'"),
        ("run model.onnx --threads two", "--threads takes a whole number"),
        ("run model.onnx --threads -1", "--threads takes a whole number"),
        ("run model.onnx --dim rows", "NAME=SIZE"),
        ("run model.onnx --dim rows=1.5", "but got '1.5'"),
        ("run model.onnx --backend tpu", "unknown back end 'tpu'; choose from cpu"),
        ("run model.onnx --target z80", "unknown target 'z80'; choose from native"),
        ("run model.onnx --disable-pass all", "unknown pass 'all'"),
        ("run model.onnx --dump-after all", "unknown pass 'all'"),
        ("run model.onnx -o y.csv", "cannot tell the format of y.csv"),
        ("run model.onnx -i", "--input needs a value"),
        ("run model.onnx -i x=", "expected a file"),
        ("emit wasm model.onnx", "unknown format 'wasm'; choose from ir"),
        ("emit ir model.onnx -o ./model.onnx", "would overwrite the model"),
    ],
)
def test_wrong_usage(cli, line, words):
    dense_model()
    assert words in cli.refusal(*line.split(), status=2)


@pytest.mark.parametrize("command", ["run", "check", "plan", "bench", "emit ir"])
def test_a_bad_model_is_named(cli, command):
    Path("cut.onnx").write_bytes(Path(dense_model()).read_bytes()[:100])
    assert "cut.onnx" in cli.refusal(*command.split(), "cut.onnx")
    assert "absent.onnx" in cli.refusal(*command.split(), "absent.onnx")
    assert "no size named 'row'; it has 'rows'" in cli.refusal(*command.split(), "model.onnx", "--dim", "row=2")


@pytest.mark.parametrize("options", ["", "--backend reference", "--target x86-64-v3 --threads=1 --no-fallback"])
def test_run_with_one_input_and_output(cli, options):
    np.save("x.npy", X)
    done = cli("run", "-i", "x.npy", dense_model(), "-o", "y.npy", *options.split())
    assert done.stdout == done.stderr == ""
    np.testing.assert_allclose(np.load("y.npy"), np.maximum(X @ WEIGHT, 0), atol=1e-5)


def test_run_summarises_without_an_output_file(cli):
    x = np.array([np.nan, *range(1, 10)], np.float32)
    np.save("x.npy", x)
    assert cli("run", identity_model({"x": x}), "-i", "x.npy").stdout == (
        "x_out: f32[10]\n  nan 1 2 3 4 5 6 7 ...\n  min 1, max 9, mean 5, 1 NaN\n"
    )


def test_random_inputs_follow_the_seed_and_the_sizes(cli):
    model = dense_model()
    first = cli("run", model, "--dim", "rows=7", "--seed", 5)
    assert "random (--seed 5 --dim rows=7)" in first.stderr
    assert "y: f32[7, 4]" in first.stdout
    assert cli("run", model, "--dim", "rows=7", "--seed", 5).stdout == first.stdout
    assert cli("run", model, "--dim", "rows=7").stdout != first.stdout
    assert "y: f32[1, 4]" in cli("run", model).stdout


def test_random_inputs_meet_what_the_weights_fix(cli):
    model = save_model(
        [helper.make_node("Flatten", ["image"], ["flat"]), helper.make_node("MatMul", ["flat", "weight"], ["y"])],
        [port("image", "f4", ["batch", "height", "width"])],
        [port("y", "f4", ["batch", 2])],
        {"weight": np.ones((784, 2), np.float32)},
    )
    assert "--dim batch=1 --dim height=28 --dim width=28" in cli("run", model).stderr
    assert "--dim height=7 --dim width=112" in cli("run", model, "--dim", "height=7").stderr
    assert "784" in cli.refusal("check", model, "--dim", "height=7", "--dim", "width=7")


@pytest.mark.parametrize("name", ["m", "n"])
def test_random_sizes_that_broadcast_together_are_equal(cli, name):
    model = save_model(
        [helper.make_node("Add", ["a", "b"], ["y"])],
        [port("a", "f4", [2, "m"]), port("b", "f4", ["n"])],
        [port("y", "f4", [2, None])],
    )
    assert "--dim m=5 --dim n=5" in cli("run", model, "--dim", f"{name}=5").stderr


def test_a_random_mask_follows_the_sizes_that_are_given(cli):
    model = save_model(
        [helper.make_node("Neg", ["ids"], ["y"]), helper.make_node("Not", ["mask"], ["z"])],
        [port("ids", "i8", ["s0", "s1"]), port("mask", "?", ["s2", "s3"])],
        [port("y", "i8", [None, None]), port("z", "?", [None, None])],
    )
    assert "z: bool[3, 70]" in cli("run", model, "--dim", "s0=3", "--dim", "s1=70").stdout


def test_names_and_paths_with_punctuation(cli):
    model = pair_model("in", "in=1:0", "/layer/sum", "k=v")
    Path("lr=0.1").mkdir()
    np.save("lr=0.1/a.npy", A)
    np.save("b.npy", B)
    inputs = ["-i", "in=lr=0.1/a.npy", "-i", "in=1:0=~/b.npy"]
    outputs = ["-o", "/layer/sum=sum.npy", "-o", "k=v=[1,2].npy", "-o", "lr=0.1/all.npz"]
    cli("run", model, *inputs, *outputs, env={**os.environ, "HOME": str(Path.cwd())})
    np.testing.assert_array_equal(np.load("sum.npy"), A + B)
    np.testing.assert_array_equal(np.load("[1,2].npy"), A - B)
    np.testing.assert_array_equal(np.load("lr=0.1/all.npz")["/layer/sum"], A + B)


def test_named_outputs_may_share_a_bundle(cli):
    cli("run", pair_model(), "-o", "sum=out.npz", "-o", "difference=./out.npz")
    assert list(np.load("out.npz")) == ["sum", "difference"]


def test_a_bundle_may_hold_more_than_the_inputs(cli):
    np.savez("in.npz", a=A, b=B, labels=A)
    done = cli("run", pair_model(), "-i", "in.npz")
    assert "in.npz holds 'labels', which the model does not take" in done.stderr
    assert done.stdout == "sum: f32[2]\n  4 7\ndifference: f32[2]\n  2 3\n"


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("-i a=a.npy", 1, "missing input 'b' (f32[n])"),
        ("-i a=a.npy -i B=a.npy", 1, "no input named 'B'; it has 'a', 'b'"),
        ("-i unnamed.npz", 1, "unnamed.npz holds 'arr_0', 'arr_1'"),
        ("-i a=unnamed.npz", 1, "no array named 'a'; it has 'arr_0', 'arr_1'"),
        ("-i a.npy", 2, "say which input a.npy is for"),
        ("-i a=a.npy -i a=a.npy", 2, "input 'a' is given twice"),
        ("-i a=a.npy -i b=a.npy --dim n=3", 1, "--dim sets n to 3, but it is 2 in input 'a'"),
        ("-i a=a.npy -i b=x.npy -o out.npz", 1, "input 'b' must be f32[n], but its shape is [3, 4]"),
        ("-o total=y.npy", 1, "no output named 'total'; it has 'sum', 'difference'"),
        ("-o y.npy", 2, "say which output goes to y.npy"),
        ("-o sum=y.npy -o difference=y.npy", 2, "y.npy can hold only one output"),
        ("-o sum=y.npy -o difference=absent/y.npy", 1, "there is no folder absent"),
    ],
)
def test_bad_inputs_and_outputs_leave_no_file(cli, line, status, words):
    model = pair_model()
    np.save("a.npy", A)
    np.save("x.npy", X)
    np.savez("unnamed.npz", A, B)
    before = files()
    assert words in cli.refusal("run", model, *line.split(), status=status)
    assert files() == before


def test_an_index_out_of_range_names_the_node(cli):
    model = save_model(
        [helper.make_node("Gather", ["table", "ids"], ["y"], name="embed")],
        [port("ids", "i8", ["n"])],
        [port("y", "f4", ["n", 4])],
        {"table": WEIGHT},
    )
    cli("run", model)
    np.save("ids.npy", [1, 99])
    message = cli.refusal("run", model, "-i", "ids.npy")
    assert "embed" in message
    assert "99" in message


def test_a_failed_write_keeps_the_old_file(cli):
    model = dense_model()
    Path("y.npy").write_text("old")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    done = cli("run", model, "--dim", "rows=100", "-o", "y.npy", status=1, preexec_fn=limit_file_size)
    assert "cannot write y.npy" in done.stderr
    assert Path("y.npy").read_text() == "old"
    assert files() == ["model.onnx", "y.npy"]


def test_sizes_beyond_memory_get_a_message(cli):
    assert "out of memory" in cli.refusal("run", dense_model(), "--dim", f"rows={2**50}")
    assert "too large" in cli.refusal("run", dense_model(), "--dim", f"rows={2**62}")


@pytest.mark.parametrize("line", ["emit ir model.onnx", "run model.onnx -i x.npy -o y=/dev/stdout"])
def test_a_closed_pipe_is_quiet(cli, line):
    dense_model()
    np.save("x.npy", X)
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        assert cli(*line.split(), stdout=pipe).stderr == ""


def test_progress_shows_on_a_terminal(cli):
    screen, terminal = os.openpty()
    cli("bench", dense_model(), "--dim", "rows=200000", stderr=terminal, env={**os.environ, "TERM": "xterm"})
    shown = os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert b"timing... " in shown
    assert shown.endswith(b"\r\033[K")


def test_check(cli):
    model = dense_model(layers=2)
    assert (
        cli("check", model).stdout == "inputs:\n  x  f32[rows, 4]\noutputs:\n  y  f32[rows, 4]\n16 parameters (64 B)\n"
    )
    assert "y  f32[5, 4]" in cli("check", model, "--dim", "rows=5").stdout


def test_plan_shows_repeated_layers_once(cli):
    text = cli("plan", dense_model(layers=12)).stdout
    assert "region 0: aot" in text
    assert re.search(r"steps \d+ to \d+ are 1[012] rounds of:", text)
    assert "'dense0'" in text
    assert "'dense5'" not in text


def test_plan_as_json(cli):
    model = dense_model(layers=3)
    assert cli("plan", model, "--json", "--dim", "rows=5", "-o", "plan.json").stdout == ""
    plan = json.loads(Path("plan.json").read_text())
    assert plan["flops"] == 3 * 2 * 5 * 4 * 4
    assert plan["fallback_nodes"] == 0
    (region,) = plan["regions"]
    assert [step["generator"] for step in region["steps"]] == ["contraction"] * 3
    assert region["steps"][-1]["results"] == [{"dtype": "f32", "shape": [5, 4]}]
    assert json.loads(cli("plan", model, "--json").stdout)["flops"] == "96 * rows"


@pytest.mark.parametrize(("stage", "word"), [("ir", "contract"), ("kernel", "fma"), ("llvm", "define"), ("asm", "ret")])
def test_emit(cli, stage, word):
    text = cli("emit", stage, dense_model()).stdout
    assert word in text
    cli("emit", stage, "model.onnx", "-o", "out.txt")
    assert Path("out.txt").read_text() == text


def test_every_pass_can_be_dumped_and_disabled(cli):
    model = dense_model()
    np.save("x.npy", X)
    passes = re.search("choose from (.*)", cli.refusal("run", model, "--dump-after", "?", status=2))[1].split(", ")
    for name in passes:
        assert f"# after {name}\n" in cli("emit", "ir", model, "--dump-after", name).stderr
        cli("run", model, "--disable-pass", name, "-i", "x.npy", "-o", "y.npy")
        np.testing.assert_allclose(np.load("y.npy"), np.maximum(X @ WEIGHT, 0), atol=1e-5)


def test_bench_as_json_with_a_profile_and_a_trace(cli):
    done = cli("bench", dense_model(3), "--dim", "rows=5", "--threads", 1, "--json", "--profile", "--trace", "t.json")
    result = json.loads(done.stdout)
    assert result["threads"] == 1
    assert result["inputs"] == {"x": {"dtype": "f32", "shape": [5, 4]}}
    assert 0 < result["min_seconds"] <= result["median_seconds"] <= result["p90_seconds"]
    assert result["peak_bytes"] > result["weight_bytes"] > 0
    kernels = result["profile"]["kernels"]
    assert len(kernels) == result["kernels"] < 3
    assert sum(kernel["calls"] for kernel in kernels) == 3
    assert sum(kernel["flops"] for kernel in kernels) == result["flops"] == 3 * 2 * 5 * 4 * 4
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    assert [event["args"]["step"] for event in events] == [0, 1, 2]
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_bench_as_text(cli, backend):
    text = cli("bench", dense_model(), "--profile", "--backend", backend).stdout
    for words in ["x: f32[1, 4]", "compile", "median", "peak", "of limit", "from node"]:
        assert words in text


def test_bench_gives_no_rate_where_some_products_follow_from_data(cli):
    nodes = [
        helper.make_node("MatMul", ["x", "x"], ["y"]),
        helper.make_node("Compress", ["y", "keep"], ["kept"], axis=0),
        helper.make_node("MatMul", ["kept", "x"], ["z"]),
    ]
    inputs = [port("x", "float32", [8, 8]), port("keep", "bool", [8])]
    shown = cli("bench", save_model(nodes, inputs, [port("z", "float32", [None, 8])]), "--threads", 1).stdout
    assert "latency" in shown
    assert "matmuls" not in shown

"""Whole models, control flow, state, fallback and the commands, on each GPU back end that this machine has."""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tenon
from cli_support import pair_model
from gpu_support import CHAIN, DIGITS, FLAT, GATE, need
from graphs import feeds_for, model_of, noise, steps_of

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture(params=["vulkan", "cuda"])
def backend(request):
    return need(request.param)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="main.tn"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def agree(backend, source, runs, tolerance=1e-4, **options):
    """The model on the GPU, once it has agreed with the interpreter on each run. A run is feeds or makes them."""
    model = tenon.compile(source, backend=backend, **{"no_fallback": True} | options)
    reference = tenon.compile(source, backend="reference", **options | {"no_fallback": False})
    for run in runs:
        feeds = run(model) if callable(run) else run
        results = model.run(feeds)
        for name, wanted in reference.run(feeds).items():
            reach = tolerance * float(np.abs(wanted).max(initial=0))
            np.testing.assert_allclose(results[name], wanted, rtol=0, atol=reach, strict=True, err_msg=name)
    return model


def at(**sizes):
    return lambda model: feeds_for(model, **sizes)


@pytest.mark.parametrize(
    ("name", "text", "runs"),
    [
        ("flat.th", FLAT, [at()]),
        ("digits.tn", DIGITS, [at(Batch=rows) for rows in (3, 70, 0, 1)]),
        ("gate.tn", GATE, [at(Rows=5, Width=300), at(Rows=33, Width=7)]),
    ],
    ids=["flat", "digits", "gate"],
)
def test_programs(backend, saved, name, text, runs):
    agree(backend, saved(text, name), runs)


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-4), ("bf16", 2e-2)])
def test_minilms_layers(backend, precision, tolerance):
    runs = []
    for shape in [(2, 9), (1, 3)]:
        ids = np.random.default_rng(0).integers(0, 50, shape)
        runs.append({"input_ids": ids, "attention_mask": np.sign(ids % 7), "token_type_ids": ids % 2})
    sizes = {"vocabulary": 50, "context": 16, "depth": 2, "width": 96, "heads": 3, "hidden": 160}
    agree(backend, EXAMPLES / "bert.tn", runs, tolerance, set=sizes, precision=precision)


def resnet(widths):
    """ResNet-18's stem and head, with one of its blocks for each width."""
    nodes, weights = [], {}

    def convolve(x, inputs, outputs, taps, stride):
        y = f"c{len(nodes)}"
        weights[f"{y}w"] = noise(outputs, inputs, taps, taps, seed=len(nodes)) / (taps * inputs**0.5)
        weights[f"{y}s"] = 1 + noise(outputs, seed=len(nodes)) ** 2
        nodes.append(f"{y}r = Conv<strides = [{stride}, {stride}], pads = {[taps // 2] * 4}>({x}, {y}w)")
        nodes.append(f"{y} = BatchNormalization({y}r, {y}s, {y}s, {y}s, {y}s)")
        return y

    nodes.append(f"s = Relu({convolve('x', 3, widths[0], 7, 2)})")
    nodes.append("b0 = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(s)")
    for block, (inputs, outputs) in enumerate(zip([widths[0], *widths], widths, strict=False)):
        stride = outputs // inputs
        nodes.append(f"h{block} = Relu({convolve(f'b{block}', inputs, outputs, 3, stride)})")
        skip = f"b{block}" if stride == 1 else convolve(f"b{block}", inputs, outputs, 1, stride)
        nodes.append(f"a{block} = Add({convolve(f'h{block}', outputs, outputs, 3, 1)}, {skip})")
        nodes.append(f"b{block + 1} = Relu(a{block})")
    nodes.append(f"p = GlobalAveragePool(b{len(widths)})  f = Flatten(p)  y = Gemm<transB = 1>(f, head)")
    text = f"(float[n, 3, 24, 24] x) => (float[n, 10] y) {{ {'  '.join(nodes)} }}"
    return model_of(text, head=noise(10, widths[-1]), **weights)


def test_resnets_layers(backend):
    agree(backend, resnet([16, 32]), [at(n=2)])


def test_loops_branches_and_sizes_from_data(backend):
    graph = """(float[n, 19] x, float[m] v, int64 turns)
            => (float[?, ?] a, float[?] b, float[?, ?, ?] all, int64[1, ?] y) {
        a, b, all = Loop(turns, , x, v) <body = body (int64 i, bool go, float[?, ?] s, float[?] p)
                => (bool on, float[?, ?] next, float[?] longer, float[?, ?] old) {
            on = Identity(go)
            first = Equal(i, zero)
            next = If(first) <then_branch = t () => (float[?, ?] r) { r = MatMul(s, square) },
                              else_branch = e () => (float[?, ?] r) { r = Neg(s) }>
            longer = Concat<axis = 0>(p, v)
            old = Identity(s)
        }>
        positive = Relu(b)
        y = NonZero(positive)
    }"""
    runs = [{"x": noise(n, 19), "v": noise(m), "turns": turns} for n, m, turns in [(3, 5, 4), (9, 70, 11), (2, 1, 1)]]
    agree(backend, model_of(graph, square=noise(19, 19), zero=0), runs)


def test_a_region_that_is_compiled_at_run_time(backend):
    graph = "(float[n, 5] x, int64[1] axes) => (float[?] y) { h = Neg(x)  y = ReduceSum<keepdims = 0>(h, axes) }"
    agree(backend, model_of(graph), [{"x": noise(3, 5), "axes": [axis]} for axis in (0, 1, 0)])


def test_state_lasts_and_a_failed_assertion_leaves_it_alone(backend, saved):
    text = """graph step(row: f32[1, 4]) -> (y: f32[4]) {
        state rows: f32[3, 4] = ones()
        state seen: i64[] = zeros()
        assert sum(row) > 0, "the row must be positive"
        rows := update(rows, row, at = seen)
        seen := seen + 1
        y = sum(rows, axis = 0)
    }"""
    model = tenon.compile(saved(text), backend=backend, no_fallback=True)

    def step(value):
        return model.run({"row": np.full((1, 4), value, np.float32)})["y"][0]

    assert step(10) == 12
    with pytest.raises(tenon.Error, match="the row must be positive"):
        step(-5)
    assert [step(100), step(1000)] == [111, 1110]
    with pytest.raises(tenon.Error, match=r"main\.tn:5"):
        step(7)
    model.reset()
    assert step(5) == 7


def test_a_fault_names_its_node_and_the_model_goes_on(backend):
    graph = "(float[n] x, int64[m] at) => (float[m] y) { picked = Gather(x, at)  y = Softmax(picked) }"
    model = tenon.compile(model_of(graph), backend=backend)
    with pytest.raises(tenon.Error, match=r"node 'picked' \(Gather\).*index 9 is out of range for an axis of size 4"):
        model.run({"x": noise(4), "at": [1, 9, 2]})
    assert model.run({"x": noise(4), "at": [3, 3]})["y"].tolist() == [0.5, 0.5]


def test_an_external_runs_on_the_cpu_between_transfers(backend, saved):
    source = saved("""extern fn flip(x: f32[N]) -> f32[N]
    graph main(x: f32[N]) -> (y: f32[N]) {
        y = flip(x * 2) + x
    }""")
    plugins = [tenon.Operator("flip", lambda x: x[::-1])]
    model = tenon.compile(source, backend=backend, plugins=plugins)
    assert model.run({"x": [1.0, 2, 3]})["y"].tolist() == [7, 6, 5]
    assert [region["strategy"] for region in model.plan(json=True)["regions"]] == ["aot", "fallback", "aot"]
    assert [step["bytes_to_host"] for step in steps_of(model)] == [0, "4 * N", 0]
    assert "transfers 4 * N B to the CPU and 4 * N B back" in model.plan()
    with pytest.raises(tenon.Error, match="fallback is switched off"):
        tenon.compile(source, backend=backend, plugins=plugins, no_fallback=True)


def test_tensors_larger_than_a_transfer_and_a_row_of_workgroups(backend):
    x = np.arange(5_000_003, dtype=np.int32)
    model = tenon.compile(model_of("(int32[n] x) => (int32[n] y) { y = Neg(x) }"), backend=backend)
    assert np.array_equal(model.run({"x": x})["y"], -x)


def test_threads_share_a_model_and_a_second_one_comes_from_the_cache(backend, saved):
    model = tenon.compile(saved(CHAIN), backend=backend)
    feeds = [{"x": noise(rows, 48)} for rows in range(1, 25)]
    wanted = [model.run(each)["y"] for each in feeds]
    again = tenon.compile(saved(CHAIN), backend=backend)
    assert (again.stats.kernels, again.stats.compiled) == (2, 0)
    del model
    with ThreadPoolExecutor(4) as pool:
        for got, expected in zip(pool.map(again.run, feeds * 2), wanted * 2, strict=True):
            assert np.array_equal(got["y"], expected)


def test_a_gpu_that_is_out_of_memory_says_so(backend, cli):
    Path("huge.tn").write_text(
        "graph huge(x: f32[N]) -> (y: f32[]) {\n y = sum(cumsum(x[:, none] * x[none, :], axis = 1))\n}"
    )
    np.save("x.npy", np.ones(1 << 20, np.float32))
    Path("y.npy").write_text("kept")
    message = cli.refusal("run", "huge.tn", "--backend", backend, "-i", "x=x.npy", "-o", "y=y.npy")
    assert "the GPU is out of memory" in message
    assert Path("y.npy").read_text() == "kept"


def test_the_commands(backend, cli, saved):
    arguments = [saved(CHAIN), "--backend", backend]
    assert f"GPU, back end {backend}" in cli("plan", *arguments).stdout
    assert "they agree" in cli("compare", *arguments, "--dim", "Rows=5").stdout
    profile = json.loads(cli("bench", *arguments, "--profile", "--json").stdout)["profile"]
    assert [kernel["calls"] for kernel in profile["kernels"]] == [1, 1]
    assert profile["limit_bytes_per_second"] > 0
    assert re.search(rf"^ok +{backend}  .*agrees with the interpreter", cli("doctor").stdout, re.MULTILINE)


def test_names_stay_names(backend, cli):
    names = ['a"\n#error', "*/ float b;", "void main\\", "%s {0}"]
    model = pair_model(*names)
    results = tenon.compile(model, backend=backend).run({names[0]: [3.0], names[1]: [1.0]})
    assert {name: result.tolist() for name, result in results.items()} == {names[2]: [4], names[3]: [2]}
    assert "#error" not in cli("emit", "cuda" if backend == "cuda" else "glsl", model).stdout


@pytest.mark.parametrize("model", ["bert.tn", "cnn.tn"])
def test_spirv_is_one_valid_module(cli, model):
    need("vulkan")
    if not (validator := shutil.which("spirv-val")):
        pytest.skip("spirv-val is not installed")
    arguments = [EXAMPLES / model, *["--set", "vocabulary=9", "--set", "depth=1"] * (model == "bert.tn")]
    cli("emit", "spirv", *arguments, "-o", "model.spv")
    subprocess.run([validator, "--target-env", "vulkan1.2", "model.spv"], check=True)
    kernels = json.loads(cli("plan", *arguments, "--backend", "vulkan", "--json").stdout)["kernels"]
    assert cli("emit", "spirv", *arguments).stdout.count("OpEntryPoint GLCompute") == kernels


def test_vulkan_without_a_driver_says_what_to_install(cli, saved):
    need("vulkan")
    Path("y.npy").write_text("kept")
    arguments = [saved(CHAIN), "--backend", "vulkan"]
    bare = {**os.environ, "VK_DRIVER_FILES": "none.json", "VK_ICD_FILENAMES": "none.json"}
    assert "mesa-vulkan-drivers" in cli("run", *arguments, "-o", "y=y.npy", status=1, env=bare).stderr
    assert Path("y.npy").read_text() == "kept"
    assert "target any" in cli("plan", *arguments, env=bare).stdout
    assert "from 0 to" in cli("run", *arguments, status=1, env={**os.environ, "TENON_VULKAN_DEVICE": "x"}).stderr


def test_a_forked_child_is_refused_and_does_not_hang(backend, saved):
    script = f"""import os, sys, numpy, tenon
model = tenon.compile(sys.argv[1], backend={backend!r})
if os.fork() == 0:
    try:
        model.run({{"x": numpy.ones((1, 48), "f4")}})
    except tenon.Error:
        del model
        print("refused", flush=True)
    os._exit(0)
os.wait()"""
    done = subprocess.run([sys.executable, "-c", script, saved(CHAIN)], capture_output=True, timeout=60, check=True)
    assert done.stdout == b"refused\n"

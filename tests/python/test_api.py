"""`tenon.compile`, and the model that it returns."""

import gc
import multiprocessing
import os
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import pytest

import tenon

WEIGHT = np.random.default_rng(0).standard_normal((96, 200), np.float32)


def serialised(graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 20]> {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    return model.SerializeToString()


DENSE = serialised("g (float[batch, 96] x) => (float[batch, 200] y) { p = MatMul(x, w)\n y = Relu(p) }", w=WEIGHT)


def rows(count, seed=0):
    return np.random.default_rng(seed).standard_normal((count, 96), np.float32)


def assert_dense(model, x):
    np.testing.assert_allclose(model.run({"x": x})["y"], np.maximum(x @ WEIGHT, 0), atol=1e-4)


@pytest.fixture(scope="module")
def dense():
    return tenon.compile(DENSE, threads=2)


@pytest.mark.parametrize("name", ["model.onnx", "модель 1.onnx", os.fsdecode(b"\xff.onnx")], ids=ascii)
@pytest.mark.parametrize("spell", [str, lambda path: path], ids=["str", "Path"])
def test_a_path_of_any_spelling(tmp_path, name, spell):
    (tmp_path / name).write_bytes(DENSE)
    model = tenon.compile(spell(tmp_path / name))
    (tmp_path / name).unlink()
    assert_dense(model, rows(3))


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_bytes_are_not_needed_after_compiling(kind, backend):
    buffer = bytearray(DENSE)
    model = tenon.compile(kind(buffer), backend=backend)
    buffer[:] = bytes(len(buffer))
    assert_dense(model, rows(3))


def test_ports(dense):
    assert [(port.name, port.dtype, port.shape) for port in dense.inputs + dense.outputs] == [
        ("x", np.float32, ("batch", 96)),
        ("y", np.float32, ("batch", 200)),
    ]
    assert repr(dense.inputs) == "[<Port x: f32[batch, 96]>]"


def test_an_input_with_a_default_may_be_left_out():
    model = tenon.compile(serialised("g (float x, float k) => (float y) { y = Mul(x, k) }", k=np.float32(3)))
    assert [port.has_default for port in model.inputs] == [False, True]
    assert model.run({"x": 2}) == {"y": 6}
    assert model.run({"k": 5, "x": 2}) == {"y": 10}


def test_stats_and_plan():
    dense = tenon.compile(DENSE, no_cache=True)
    stats = dense.stats
    assert (stats.kernels, stats.compiled, stats.fallback_nodes) == (1, 1, 0)
    assert stats.compile_seconds > 0
    assert "kernels=1" in repr(stats)
    assert "contraction" in dense.plan()
    assert [region["strategy"] for region in dense.plan(json=True)["regions"]] == ["aot"]


def test_dims_fix_a_size():
    model = tenon.compile(DENSE, dims={"batch": np.int64(5)}, no_fallback=True)
    assert model.inputs[0].shape == (5, 96)
    assert model.plan(json=True)["flops"] == 2 * 5 * 96 * 200
    assert_dense(model, rows(5))
    with pytest.raises(tenon.Error, match="x"):
        model.run({"x": rows(4)})


def test_passes_can_be_dumped_and_switched_off(capsys):
    assert_dense(tenon.compile(DENSE, dump_after="fold"), rows(2))
    assert "after fold" in capsys.readouterr().err
    assert_dense(tenon.compile(DENSE, disable_pass=["fold"]), rows(2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "abacus"}, "abacus"),
        ({"target": "abacus"}, "abacus"),
        ({"disable_pass": "abacus"}, "abacus"),
        ({"dump_after": ["abacus"]}, "abacus"),
        ({"dims": {"abacus": 1}}, "abacus"),
        ({"dims": {"batch": -1}}, "batch"),
        ({"threads": -1}, "threads"),
        ({"threads": 2**40}, "threads"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(tenon.Error, match=message):
        tenon.compile(DENSE, **options)


def test_a_bad_model_is_an_error(tmp_path):
    for model in (b"", b"\xff" * 40, DENSE[: len(DENSE) // 2], tmp_path, "a\0b"):
        with pytest.raises(tenon.Error):
            tenon.compile(model)
    with pytest.raises(tenon.Error, match=r"absent\\xff\.onnx"):
        tenon.compile(tmp_path / os.fsdecode(b"absent\xff.onnx"))
    with pytest.raises(TypeError, match="int"):
        tenon.compile(3)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({}, "'x'"),
        ({"X": rows(1)}, "'X'"),
        ({"x": rows(1), "extra": rows(1)}, "'extra'"),
        ({"x": rows(2)[:, :95]}, "'x'.*96.*95"),
        ({"x": rows(2)[0]}, "'x'"),
    ],
)
def test_a_bad_input_is_named_and_does_no_harm(dense, feeds, message):
    with pytest.raises(tenon.Error, match=message):
        dense.run(feeds)
    assert_dense(dense, rows(2))


def test_an_index_out_of_range_does_no_harm():
    model = tenon.compile(serialised("g (int64[n] i) => (float[n, 200] y) { [lookup] y = Gather(w, i) }", w=WEIGHT))
    with pytest.raises(tenon.Error, match="lookup"):
        model.run({"i": [0, 96]})
    np.testing.assert_array_equal(model.run({"i": [95, -1]})["y"], WEIGHT[[95, 95]])


def test_inputs_come_in_any_mapping(dense, tmp_path):
    expected = dense.run({"x": rows(2)})["y"]
    np.savez(tmp_path / "feeds.npz", x=rows(2))
    with np.load(tmp_path / "feeds.npz") as bundle:
        for feeds in (bundle, types.MappingProxyType({"x": rows(2)}), {np.str_("x"): rows(2)}):
            np.testing.assert_array_equal(dense.run(feeds)["y"], expected)
    for feeds in (rows(2), [rows(2)], None, {0: rows(2)}):
        with pytest.raises(TypeError):
            dense.run(feeds)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_outputs_share_memory_with_nothing(backend):
    graph = """g (float[2] x) => (float[2] same, float[2] a, float[2] b, float[2] fixed) {
        same = Identity(x)\n a = Neg(x)\n b = Identity(a)\n fixed = Identity(w) }"""
    model = tenon.compile(serialised(graph, w=np.float32([7, 8])), backend=backend)
    x = np.float32([1, 2])
    first = model.run({"x": x})
    for step, array in enumerate(first.values()):
        array += step + 1
    second = model.run({"x": x})
    del model
    gc.collect()
    assert {name: array.tolist() for name, array in first.items()} == {
        "same": [2, 3],
        "a": [1, 0],
        "b": [2, 1],
        "fixed": [11, 12],
    }
    assert [array.tolist() for array in second.values()] == [[1, 2], [-1, -2], [-1, -2], [7, 8]]


def test_a_run_keeps_no_reference(dense):
    x = rows(2)
    before = sys.getrefcount(x), sys.getrefcount(x.dtype)
    for _ in range(50):
        dense.run({"x": x})
        with pytest.raises(tenon.Error):
            dense.run({"x": x, "extra": x})
    assert (sys.getrefcount(x), sys.getrefcount(x.dtype)) == before


def test_many_threads_get_the_same_bits(dense):
    batches = [rows(1 + 37 * (seed % 9), seed) for seed in range(200)]
    expected = [dense.run({"x": x})["y"].tobytes() for x in batches]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda x: dense.run({"x": x})["y"].tobytes(), batches)) == expected


def test_a_run_releases_the_gil(dense):
    feeds, go, ran = {"x": rows(4000)}, threading.Lock(), []
    dense.run(feeds)
    go.acquire()
    other = threading.Thread(target=lambda: ran.append(go.acquire()))
    interval = sys.getswitchinterval()
    # With so long an interval, the other thread moves only when this one lets go of the GIL.
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.release()
        assert any(dense.run(feeds) and ran for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_runs_while_its_parent_does(dense):
    feeds, done = {"x": rows(300)}, threading.Event()
    expected = dense.run(feeds)["y"].tobytes()

    def keep_running():
        while not done.is_set():
            dense.run(feeds)

    def in_child():
        os._exit(int(dense.run(feeds)["y"].tobytes() != expected))

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_running)
        children = [multiprocessing.get_context("fork").Process(target=in_child, daemon=True) for _ in range(4)]
        for child in children:
            child.start()
        done.set()
        busy.result()
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0] * 4


def test_each_shared_flag_is_a_keyword(tmp_path):
    source = tmp_path / "shift.tn"
    source.write_text("extern fn shift(x: f32[N]) -> f32[N]\ngraph main(x: f32[N]) -> (y) {\n  y = shift(x)\n}\n")
    model = tenon.compile(source, dim={"N": 2}, plugin=tenon.Operator("shift", lambda x: x + 1))
    assert list(model.inputs[0].shape) == [2]
    assert model.run({"x": np.float32([1, 3])})["y"].tolist() == [2, 4]
    with pytest.raises(TypeError, match="compile has no option 'thread'; it has threads, "):
        tenon.compile(source, thread=2)
    with pytest.raises(TypeError, match="build has no option 'parallel'"):
        tenon.build(source, tmp_path / "libshift.so", parallel="data")


def test_build_takes_the_options_of_the_command(tmp_path):
    source = tmp_path / "cache.tn"
    lines = ["state rows: f32[8, 32] = zeros()", "rows := update(rows, x, at = start)", "y = rows[:4]"]
    source.write_text("\n".join(["graph main(x: f32[4, 32], start: i64[]) -> (y) {", *lines, "}"]))
    library = tenon.build(source, tmp_path / "libcache.so", kv_cache="f16", no_fallback=True)[0]
    x = np.full((4, 32), 0.1, np.float32)
    np.testing.assert_array_equal(tenon.compile(library).run({"x": x, "start": 0})["y"], x.astype(np.float16))


def test_build_makes_a_library_that_compile_opens(tmp_path):
    source = tmp_path / "double.tn"
    source.write_text("graph main(x: f32[N]) -> (y: f32[N]) {\n  y = x * 2\n}\n")
    files = tenon.build(source, tmp_path / "out" / "libdouble.so")
    assert [file.name for file in files] == ["libdouble.so", "double.h"]
    assert tenon.compile(files[0]).run({"x": np.float32([1, 3])})["y"].tolist() == [2, 6]
    with pytest.raises(tenon.Error, match="would overwrite the model"):
        tenon.build(source, source, exe=True)
    with pytest.raises(tenon.Error, match=r"ends in \.so or \.a"):
        tenon.build(source, tmp_path / "double.dll")
    with pytest.raises(tenon.Error, match="store_weights must be 'embedded' or 'file'"):
        tenon.build(source, files[0], store_weights="disk")

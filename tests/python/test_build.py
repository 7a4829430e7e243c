"""Built libraries, as C programs, Python and the commands use them."""

import json
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

import tenon
from cli_support import Command, dense_model, port, save_model
from graphs import model_of, noise

ROOT = Path(__file__).resolve().parents[2]
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
TRANSFORMER = ROOT / "examples" / "transformer.tn"
TOKENS = {"tokens": np.random.default_rng(0).integers(0, 256, (2, 37))}
# Its sizes meet in a broadcast, one input has a default, and an index can be out of range.
MIXED = model_of(
    """(float[a, 3] x, float[b, 3] y, int64[k] picks, float[3] gain) => (float[k, 3] z) {
        sum = Add(x, y)
        scaled = Mul(sum, gain)
        z = Gather(scaled, picks)
    }""",
    gain=[1.0, 2.0, 3.0],
)


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_same(outputs, wanted):
    assert outputs.keys() == wanted.keys()
    for name, array in wanted.items():
        np.testing.assert_array_equal(outputs[name], array, strict=True)


@pytest.fixture(scope="module")
def built(build, tmp_path_factory):
    """A folder with the transformer and the mixed model, each as a shared and as a static library."""
    folder = tmp_path_factory.mktemp("built")
    (folder / "mixed.onnx").write_bytes(MIXED)
    command = Command(build / "tenon")
    for ending in ("so", "a"):
        command("build", TRANSFORMER, "-o", folder / f"libtransformer.{ending}", "--store-weights", "file")
        command("build", folder / "mixed.onnx", "-o", folder / f"libmixed.{ending}")
    return folder


def test_a_library_has_the_ports_the_plan_and_the_bits_of_its_model(built):
    source, library = tenon.compile(TRANSFORMER), tenon.compile(built / "libtransformer.so", threads=3)
    assert repr((library.inputs, library.outputs)) == repr((source.inputs, source.outputs))
    assert library.plan(json=True)["regions"] == source.plan(json=True)["regions"]
    assert (library.stats.compiled, library.stats.kernels) == (0, source.stats.kernels)
    for length in (1, 37):
        feeds = {"tokens": TOKENS["tokens"][:, :length]}
        assert_same(library.run(feeds), source.run(feeds))
    with pytest.raises(tenon.Error, match="longer than the context"):
        library.run({"tokens": np.zeros((1, 129), np.int64)})


def test_a_library_needs_only_the_c_library_and_exports_only_its_functions(built):
    needed = re.findall(r"NEEDED.*\[(\w+)", output_of("readelf", "-d", built / "libmixed.so"))
    assert {"libc"} <= set(needed) <= {"libc", "libm", "libpthread", "ld"}
    names = {line.split()[-1] for line in output_of("nm", "-D", "--defined-only", built / "libmixed.so").splitlines()}
    functions = {"signature", "open", "run", "release", "run_with", "target", "close"}
    assert names == {"tenon_library_1"} | {f"mixed_{name}" for name in functions}


def test_the_commands_open_a_library(cli, built):
    library = built / "libtransformer.so"
    assert cli("run", library, "--seed", 0).stdout == cli("run", TRANSFORMER).stdout
    assert "f32[Batch, Length, 256]" in cli("check", library).stdout
    assert "attention" in cli("plan", library).stdout
    figures = json.loads(cli("bench", library, "--json", "--threads", 1, "--trace", "trace.json").stdout)
    assert figures["threads"] == 1
    assert figures["flops"] > 0
    assert len(json.loads(Path("trace.json").read_text())["traceEvents"]) > 10
    assert "already built" in cli.refusal("emit", "ir", library)
    assert "already built" in cli.refusal("run", library, "--disable-pass", "fold")
    assert "static library" in cli.refusal("run", built / "libmixed.a")
    assert "not one that 'tenon build' made" in cli.refusal("run", shutil.which("true"))
    Path("short.so").write_bytes(library.read_bytes()[:20000])
    assert "cut short" in cli.refusal("run", "short.so")
    Path("later.so").write_bytes(library.read_bytes().replace(b"tenon library 1 ", b"tenon library 2 "))
    assert "a later one" in cli.refusal("run", "later.so")


def test_unusual_runs_are_right_or_refused(cli, built):
    source, library = tenon.compile(MIXED), tenon.compile(built / "libmixed.so")
    cli("build", built / "mixed.onnx", "-o", "libusual.so", "--runs", "usual")
    small = tenon.compile("libusual.so")
    usual = {"x": noise(4, 3), "y": noise(4, 3, seed=1), "picks": np.array([3, 0])}
    assert_same(small.run(usual), source.run(usual))
    for change, refusal in [({"y": noise(1, 3)}, "sizes that meet are equal"), ({"gain": noise(3)}, "--runs any")]:
        assert_same(library.run(usual | change), source.run(usual | change))
        with pytest.raises(tenon.Error, match=refusal):
            small.run(usual | change)
    with pytest.raises(tenon.Error, match="broadcast"):
        library.run(usual | {"y": noise(2, 3)})


def test_branches_loops_and_sizes_that_depend_on_data(cli):
    model = model_of(
        """(float[n] x, int64 turns, bool flip) => (float[n] y, int64[?] counts) {
        grown = Loop(turns, , x) <body = step (int64 i, bool go, float[n] v) => (bool more, float[n] w) {
            more = Identity(go)
            w = Add(v, x)
        }>
        y = If(flip) <then_branch = yes () => (float[n] a) { a = Neg(grown) },
                      else_branch = no () => (float[n] b) { b = Relu(grown) }>
        counts = Range(zero, turns, one)
    }""",
        zero=0,
        one=1,
    )
    Path("flow.onnx").write_bytes(model)
    cli("build", "flow.onnx", "-o", "libflow.so")
    library = tenon.compile("libflow.so")
    x = np.array([1, -2, 0, 4, -5], np.float32)
    for turns, flip in [(0, False), (3, True), (2, False)]:
        y = -(turns + 1) * x if flip else np.maximum((turns + 1) * x, 0)
        assert_same(library.run({"x": x, "turns": turns, "flip": flip}), {"y": y, "counts": np.arange(turns)})


@pytest.mark.parametrize(
    ("graph", "options", "cause"),
    [
        ("(float[2, 3] x) => (float[2, 3] y) { [gate] y = Softmax(x) }", ["--disable-pass", "decompose"], "'gate'"),
        ("(float[2, 3] x, int64[1] axes) => (float[?, ?, ?] y) { [gate] y = Unsqueeze(x, axes) }", [], "'gate'"),
        ("(float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x) }", [], "'y' is sequence"),
        ("(float[2] x) => (float[2] y) { y = Neg(x) }", ["--backend", "reference"], "cpu and cuda back ends"),
    ],
    ids=["fallback", "jit", "sequence", "reference"],
)
def test_what_needs_tenon_at_run_time_is_refused_by_name(cli, graph, options, cause):
    Path("model.onnx").write_bytes(model_of(graph))
    assert cause in cli.refusal("build", "model.onnx", "-o", "libmodel.so", *options)
    assert os.listdir() == ["model.onnx"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the library says that it is for x86-64")
def test_a_library_of_the_first_version_opens(tmp_path):
    output_of("cc", Path(__file__).with_name("library_version_1.c"), "-shared", "-fPIC", "-o", tmp_path / "libneg.so")
    library = tenon.compile(tmp_path / "libneg.so")
    assert repr(library.inputs + library.outputs) == "[<Port x: f32[n]>, <Port y: f32[n]>]"
    assert "negate" in library.plan()
    assert library.run({"x": [1.0, -2.0]})["y"].tolist() == [-1, 2]
    with pytest.raises(tenon.Error, match="x must be a vector"):
        library.run({"x": [[1.0]]})


def test_the_same_model_gives_the_same_bytes(cli, built, tmp_path):
    scratch = tmp_path / 'a "folder", \\ é'
    scratch.mkdir()
    for ending in ("so", "a"):
        elsewhere = os.environ | {"TMPDIR": str(scratch)}
        cli("build", built / "mixed.onnx", "-o", f"new/libmixed.{ending}", "--threads", 1, env=elsewhere)
    assert sorted(os.listdir("new")) == ["libmixed.a", "libmixed.so", "mixed.h"]
    for path in Path("new").iterdir():
        assert path.read_bytes() == (built / path.name).read_bytes(), path
    assert not any(scratch.iterdir())


def test_a_library_that_is_built_again_is_not_taken_for_the_one_that_is_open(cli):
    models = []
    for layers in (1, 2):
        cli("build", dense_model(layers), "-o", "libdense.so")
        models.append((tenon.compile("libdense.so"), tenon.compile("model.onnx")))
    for library, source in models:
        assert_same(library.run({"x": noise(5, 4)}), source.run({"x": noise(5, 4)}))


def test_a_weights_file_must_be_the_librarys_own(cli, built):
    weights = (built / "transformer.weights").read_bytes()
    library = shutil.copy(built / "libtransformer.so", ".")
    assert "cannot read the weights" in cli.refusal("run", library)
    cli("run", library, "--weights", built / "transformer.weights")
    Path("transformer.weights").write_bytes(weights[:-1])
    assert "is damaged" in cli.refusal("run", library)
    cli("build", TRANSFORMER, "-o", "other/libtransformer.so", "--store-weights", "file", "--seed", 1)
    shutil.copy("other/transformer.weights", ".")
    assert Path("transformer.weights").stat().st_size == len(weights)
    assert "does not hold the weights" in cli.refusal("run", library)


@pytest.mark.parametrize("ending", ["so", "a"])
def test_two_models_serve_one_c_program(built, ending):
    libraries = [built / f"lib{name}.{ending}" for name in ("mixed", "transformer")]
    program = built / f"caller_{ending}"
    flags = ["-std=c99", *STRICT, "-I", built, f"-Wl,-rpath,{built}"]
    output_of("cc", Path(__file__).with_name("library_caller.c"), *flags, *libraries, "-lm", "-pthread", "-o", program)
    assert output_of(program) == "passed\n"


def test_the_example_continues_a_text(built):
    example = ROOT / "examples" / "embed" / "main.c"
    output_of("cc", example, *STRICT, "-I.", "libtransformer.a", "-lm", "-pthread", "-o", "continue", cwd=built)
    model, tokens = tenon.compile(TRANSFORMER), list(b"Once")
    for _ in range(16):
        tokens.append(int(model.run({"tokens": np.array([tokens])})["logits"][0, -1].argmax()))
    assert output_of(built / "continue", "Once").split() == [str(token) for token in tokens[4:]]


@pytest.mark.parametrize("name", ['3 * "é\n#error', "sem"])
def test_any_name_gives_a_valid_header(cli, name):
    names = ["a.b", "a/b", "A_B_1", "__", "*/ #error /*", "??/", 'back\\"\n', "名前", "int", "%s{0}", "S"]
    size = "*/ n ??/\n"
    model = save_model(
        [helper.make_node("Sum", names, ["*/"])],
        [port(each, "f4", [size]) for each in names],
        [port("*/", "f4", [size])],
    )
    cli("build", model, "-o", f"lib{name}.so")
    for compiler in (["cc", "-std=c99", "-xc"], ["c++", "-std=c++11", "-xc++"]):
        output_of(*compiler, *STRICT, "-fsyntax-only", f"./{name}.h")
    assert " sem_open" not in output_of("nm", "-D", f"lib{name}.so")
    library = tenon.compile(f"lib{name}.so")
    assert [(each.name, each.shape) for each in library.inputs] == [(each, (size,)) for each in names]
    assert library.run({each: np.ones(2, np.float32) for each in names})["*/"].tolist() == [len(names)] * 2


def test_a_failed_build_says_why_and_leaves_nothing(cli):
    model = dense_model()
    Path("libdense.so").write_text("earlier")
    for compiler, target, cause in [
        ("no-such-compiler", "riscv64", "apt-get install gcc-riscv64-linux-gnu libc6-dev-riscv64-cross"),
        ("cc", "riscv64", "the C compiler 'cc' is for"),
        ("cc -lmissing", "native", "-lmissing"),
    ]:
        chosen = os.environ | {"CC": compiler}
        assert cause in cli("build", model, "-o", "libdense.so", "--target", target, status=1, env=chosen).stderr
    assert "ends in .so or .a" in cli.refusal("build", model, "-o", "dense", status=2)
    assert "say what to make" in cli.refusal("build", model, status=2)
    assert "overwrite the model" in cli.refusal("build", model, "--exe", "-o", model, status=2)
    assert sorted(os.listdir()) == ["libdense.so", "model.onnx"]
    assert Path("libdense.so").read_text() == "earlier"

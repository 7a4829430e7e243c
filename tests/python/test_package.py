"""The package as a whole: its command, its types, and what its module brings into a process."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import tenon
from tenon import _core


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=300).stdout


@pytest.fixture(scope="module")
def example(root, tmp_path_factory):
    path = tmp_path_factory.mktemp("example") / "block.onnx"
    output_of(sys.executable, root / "examples" / "transformer_block.py", path)
    return path


def test_the_example_agrees_with_onnx_runtime(example):
    feeds = {"x": np.random.default_rng(0).standard_normal((2, 19, 128), np.float32)}
    (expected,) = onnxruntime.InferenceSession(example).run(None, feeds)
    result = tenon.compile(example, no_fallback=True).run(feeds)["y"]
    np.testing.assert_allclose(result, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["--version"], 0), (["check", "block.onnx"], 0), (["run", b"absent\xff.onnx"], 1), (["juggle"], 2)],
)
def test_the_command_is_the_same_as_the_executable(build, example, arguments, status):
    native, scripted = (
        subprocess.run([*program, *arguments], capture_output=True, cwd=example.parent, timeout=300)
        for program in (["env", f"PATH={build}", "tenon"], [sys.executable, "-m", "tenon"])
    )
    assert (scripted.returncode, scripted.stdout, scripted.stderr) == (status, native.stdout, native.stderr)


def test_the_command_starts_without_numpy():
    assert output_of(sys.executable, "-c", "import sys, tenon.__main__; print('numpy' in sys.modules)") == "False\n"


def test_the_version(build):
    assert re.fullmatch(r"\d+\.\d+\.\d+", tenon.__version__)
    assert tenon.__version__ in output_of(build / "tenon", "--version")


def test_the_stub_names_all_that_the_module_has():
    def declared(node):
        names = (getattr(child, "name", None) or getattr(child, "target", None) for child in node.body)
        return public(getattr(name, "id", name) for name in names if name)

    def public(names):
        return {name for name in names if not name.startswith("_")}

    stub = ast.parse(Path(tenon.__file__).with_name("_core.pyi").read_text())
    assert declared(stub) == public(vars(_core))
    for node in stub.body:
        if isinstance(node, ast.ClassDef) and node.name in vars(_core):
            assert declared(node) == public(vars(getattr(_core, node.name)))
    assert Path(tenon.__file__).with_name("py.typed").exists()


def test_the_module_exports_only_its_entry_point():
    assert output_of("nm", "--dynamic", "--defined-only", "--just-symbols", _core.__file__).split() == ["PyInit__core"]


@pytest.mark.usefixtures("plain_build")
def test_the_module_needs_nothing_that_came_with_llvm():
    needed = set(re.findall(r"NEEDED\s+lib([\w+-]+)", output_of("objdump", "--private-headers", _core.__file__)))
    assert "c" in needed
    assert needed <= {"c", "m", "gcc_s", "stdc++", "z", "zstd", "fmt", "zip", "edit", "re2"}


@pytest.mark.usefixtures("plain_build")
@pytest.mark.parametrize("imports", ["tenon, torch, triton", "torch, triton, tenon"])
def test_it_shares_a_process_with_the_llvm_in_triton(example, imports):
    program = f"""
import os, sys
sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
import {imports}
from triton._C.libtriton import llvm
llvm.init_targets()
x = torch.ones(1, 3, 128)
compiled, interpreted = (tenon.compile(sys.argv[1], backend=name).run({{"x": x}}) for name in ("cpu", "reference"))
print(torch.allclose(torch.from_numpy(compiled["y"]), torch.from_numpy(interpreted["y"]), atol=1e-4))
"""
    assert output_of(sys.executable, "-c", program, example) == "True\n"

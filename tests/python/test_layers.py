"""Holds the sources to the architecture: which folder may include which, and what the runtime may need."""

import re
import subprocess
from pathlib import Path

import pytest

# Each folder of src/ may include itself, these, and whatever these may include.
MAY_INCLUDE = {
    "runtime": [],
    "support": [],
    "ir": ["support"],
    "ops": ["ir"],
    "reference": ["ops"],
    "formats": ["ir"],
    "autodiff": ["ops"],
    "lang": ["autodiff", "formats"],
    "onnx": ["autodiff", "formats"],
    "plugin": ["ops"],
    "opt": ["reference"],
    "plan": ["ops", "runtime"],
    "kernel": ["plan"],
    "backend": ["kernel"],
    "driver": ["backend", "lang", "onnx", "opt", "plugin"],
    "dist": ["driver"],
    "train": ["dist"],
    "generate": ["dist"],
    "cli": ["generate", "train"],
    "capi": ["cli"],
}
LLVM_FOLDER = Path("backend/cpu/llvm")


def reachable(folder):
    return {folder}.union(*map(reachable, MAY_INCLUDE[folder]))


def includes(text):
    return re.findall(r'^\s*#\s*include\s*(["<])([^">]+)', text, re.MULTILINE)


def faults(path, text):
    """What is wrong with the includes of a file at `path` under src/."""
    for bracket, header in includes(text):
        folder, *rest = Path(header).parts
        if folder in {"llvm", "llvm-c"}:
            if not path.is_relative_to(LLVM_FOLDER):
                yield f"{path} includes {header}, but is outside {LLVM_FOLDER}"
        elif ".." in rest or (bracket == '"' and folder not in MAY_INCLUDE):
            yield f"{path} includes {header}, which is not a plain path from src/"
        elif folder in MAY_INCLUDE and folder not in reachable(path.parts[0]):
            yield f"{path} includes {header}, but {path.parts[0]} may not include {folder}"


@pytest.fixture(scope="module")
def sources(root):
    files = (file for file in (root / "src").glob("*/**/*") if file.suffix in {".c", ".cpp", ".h", ".inc"})
    return {file.relative_to(root / "src"): file.read_text() for file in files}


def test_each_folder_includes_only_what_it_may(sources):
    assert {"ir", "driver"} <= {path.parts[0] for path in sources} <= MAY_INCLUDE.keys()
    assert [fault for path, text in sources.items() for fault in faults(path, text)] == []


def test_no_header_passes_llvm_on_to_another_folder(sources):
    included = {path: {Path(header) for _, header in includes(text)} for path, text in sources.items()}
    tainted = {header for headers in included.values() for header in headers if header.parts[0] in {"llvm", "llvm-c"}}
    while more := {path for path, headers in included.items() if headers & tainted} - tainted:
        tainted |= more
    assert [path for path in tainted & sources.keys() if not path.is_relative_to(LLVM_FOLDER)] == []


@pytest.mark.parametrize(
    ("path", "line", "allowed"),
    [
        ("plan/a.cpp", '#include "support/error.h"', True),
        ("backend/cpu/llvm/a.cpp", "#include <llvm/IR/Module.h>", True),
        ("backend/cpu/a.cpp", "#include <llvm/IR/Module.h>", False),
        ("runtime/a.cpp", '#include "support/error.h"', False),
        ("ir/a.h", "  # include <ops/value.h>", False),
        ("ir/a.h", '#include "../ops/value.h"', False),
        ("ir/a.h", '#include "ir/../ops/value.h"', False),
    ],
)
def test_the_rule_tells_good_includes_from_bad(path, line, allowed):
    assert (not list(faults(Path(path), line))) == allowed


def test_the_runtime_links_into_a_c_program(plain_build, tmp_path):
    (tmp_path / "main.c").write_text("int main(void) { return 0; }\n")
    whole = ["-Wl,--whole-archive", plain_build / "src" / "libtenon_runtime.a", "-Wl,--no-whole-archive"]
    subprocess.run(["cc", "main.c", *whole, "-pthread", "-lm", "-o", "program"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "program"], check=True)

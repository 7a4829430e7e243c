"""Inputs that fuzzing found and inputs past the limits, each of which must be refused in plain words."""

import io
import os
import re
import resource
import struct
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from onnx import parser

import tenon
from manual import PAGES
from past_limits import CASES

# The inputs of a graph, and its nodes.
MODELS = {
    "one size is held to two numbers": (
        "float[n,c] x, float[3] three, float[2] two",
        "y = BatchNormalization(x, three, three, two, three)",
        "2.*3|3.*2",
    ),
}

PROGRAMS = {
    "an input is its own size": ("graph main(x: f32[x]) -> (y) {\ny = x\n}", "a size needs a name of its own"),
    "a size is a later input": ("graph main(x: f32[len(z)], z: f32[3]) -> (y) {\ny = x\n}", "only the inputs before"),
    "an output is a size": ("graph main(x: f32[N]) -> (N) {\ny = x\n}", "the output 'N' is never assigned"),
    "endless repetition": ("graph main(x: f32[3]) -> (y) {\ny = repeat(2 ^ 62, sin, x)\n}", "10000000 steps"),
}

# The number and the unit in each row of the manual's table.
LIMITS = {
    row: (int(number.replace(",", "")), unit)
    for row, number, unit in re.findall(
        r"\| ([^|]+) \| ([\d,]+)( [MG]iB)? \|$", PAGES["limits"].read_text(), re.MULTILINE
    )
}
UNITS = {"": 1, " MiB": 1 << 20, " GiB": 1 << 30}


@pytest.mark.parametrize(("inputs", "nodes", "message"), MODELS.values(), ids=MODELS)
def test_a_model(inputs, nodes, message):
    header = '<ir_version: 10, opset_import: ["": 23, "com.microsoft": 1, "ai.onnx.ml": 3]>'
    model = parser.parse_model(f"{header} main ({inputs}) => (y) {{ {nodes} }}")
    with pytest.raises(tenon.Error, match=message):
        compiled = tenon.compile(model.SerializeToString())
        sizes = {port.name: port.type.tensor_type.shape.dim for port in model.graph.input}
        compiled.run({name: np.ones([size.dim_value or 3 for size in sizes[name]], np.float32) for name in sizes})


@pytest.mark.parametrize(("text", "message"), PROGRAMS.values(), ids=PROGRAMS)
def test_a_program(text, message, tmp_path):
    (tmp_path / "main.tn").write_text(text)
    with pytest.raises(tenon.Error, match=f"main.tn:[0-9]+:.*{message}"):
        tenon.compile(tmp_path / "main.tn")


def test_an_archive_that_lists_more_than_it_can_hold(cli, tmp_path):
    file = io.BytesIO()
    np.savez(file, x=np.ones(3, np.float32))
    content = bytearray(file.getvalue())
    struct.pack_into("<I", content, content.index(b"PK\1\2") + 24, 3 << 30)
    (tmp_path / "x.npz").write_bytes(content)
    (tmp_path / "main.tn").write_text("graph main(x: f32[3]) -> (y) {\ny = -x\n}")
    assert "array 'x' of 3221225472 bytes cannot fit" in cli.refusal("run", "main.tn", "-i", "x.npz")


def test_a_member_that_is_no_array_is_not_unpacked(cli, tmp_path):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("x.csv", "1,2,3\n" * 10_000 + "end")
    # Reading to the end would find the checksum wrong.
    (tmp_path / "x.npz").write_bytes(file.getvalue().replace(b"end", b"END"))
    (tmp_path / "main.tn").write_text("graph main(x: f32[3]) -> (y) {\ny = -x\n}")
    assert "array 'x.csv': expected an npy array" in cli.refusal("run", "main.tn", "-i", "x.npz")


def row_of(start):
    (row,) = [start] if start in LIMITS else [row for row in LIMITS if row.startswith(start)]
    return row


def cap(row):
    """A gigabyte of its own, whatever files it maps, and seconds of CPU. A library's weights are laid out first."""
    memory = (3 if row == "Embedded weights" else 1) << 30
    resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def test_each_limit_in_the_manual_has_a_case():
    assert {row_of(row) for row, *_ in CASES} == set(LIMITS)
    assert len(LIMITS) + 2 == PAGES["limits"].read_text().count("|\n")


@pytest.mark.usefixtures("plain_build")
@pytest.mark.parametrize(("row", "message", "make"), [pytest.param(*case, id=name) for *case, name in CASES])
def test_input_past_a_limit_is_refused_in_little_memory(row, message, make, cli):
    number, unit = LIMITS[row_of(row)]
    job = make(number * UNITS[unit] + 1)
    command = [sys.executable, "-c", f"import tenon; {job}"] if isinstance(job, str) else [cli.path, *job]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, preexec_fn=lambda: cap(row))
    assert done.returncode == (2 if row.startswith("`--") else 1), done.stderr[-1000:]
    assert message.format(f"{number}{unit}") in done.stderr
    assert "tenon.Error: " in done.stderr or not isinstance(job, str)

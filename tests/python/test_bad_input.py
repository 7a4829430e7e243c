"""Inputs that fuzzing found, each of which must be refused in plain words."""

import io
import struct

import numpy as np
import pytest
from onnx import parser

import tenon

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

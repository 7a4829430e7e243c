"""GGUF files as weights: each type against the gguf package, and files that are wrong."""

import struct

import gguf
import numpy as np
import pytest

import tenon
from language_models import write_gguf

KINDS = ["F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "TQ2_0"]
ROWS, WIDTH = 19, 512
PROGRAM = f"""graph use(x: f32[N, {WIDTH}], ids: i64[Count]) -> (rows, y) {{
    param weight: f32[{ROWS}, {WIDTH}] = zeros()
    rows = embedding(ids, weight)
    y = x @ transpose(weight)
}}"""


def random_matrix(kind):
    """Bytes in which every bit varies, but for those that would make a float of 16 bits huge."""
    elements, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    blocks = np.random.default_rng(0).integers(0, 256, (ROWS, WIDTH // elements, size), np.uint8)
    blocks[
        ..., [-3, -1] if kind == "Q2_K" else [-1] if kind in {"F16", "BF16", "Q3_K", "Q6_K", "TQ2_0"} else [1, 3]
    ] &= 0xBF
    return blocks.reshape(ROWS, -1)


@pytest.fixture
def load(tmp_path):
    (tmp_path / "use.tn").write_text(PROGRAM)
    return lambda weights: tenon.compile(tmp_path / "use.tn", weights=weights)


@pytest.mark.parametrize("kind", KINDS)
def test_a_type_means_what_the_gguf_package_says(kind, tmp_path, load):
    data = random_matrix(kind)
    expected = gguf.dequantize(data, gguf.GGMLQuantizationType[kind])
    x = np.random.default_rng(1).standard_normal((3, WIDTH), np.float32)
    outputs = load(write_gguf(tmp_path / "w.gguf", {"weight": (data, kind)})).run({"x": x, "ids": np.arange(ROWS)})
    np.testing.assert_array_equal(outputs["rows"], expected)
    # The product may round x to 8 bits.
    assert np.all(np.abs(outputs["y"] - x @ expected.T) <= 0.03 * np.linalg.norm(expected, axis=1))


def test_every_truncation_is_reported(tmp_path, load):
    metadata = {"words": ["a", "bc"], "numbers": [1, 2], "flag": True}
    whole = write_gguf(tmp_path / "w.gguf", {"weight": (random_matrix("Q4_0"), "Q4_0")}, metadata=metadata).read_bytes()
    for length in [*range(4, 260), len(whole) - 32]:
        (tmp_path / "cut.gguf").write_bytes(whole[:length])
        with pytest.raises(tenon.Error, match=r"cut\.gguf: .*truncated"):
            load(tmp_path / "cut.gguf")


@pytest.mark.parametrize(
    ("after", "skip", "replacement", "message"),
    [
        (b"GGUF", 0, struct.pack("<I", 4), "version 4"),
        (b"GGUF", 0, struct.pack(">I", 3), "big-endian"),
        (b"GGUF", 4, struct.pack("<Q", 2**62), "corrupt|truncated"),
        (b"general.architecture", 0, struct.pack("<I", 77), "a value of the type 77"),
        (b"general.alignment", 4, struct.pack("<I", 0), "not a power of two"),
        (b"weight", 0, struct.pack("<I", 9), "has 9 axes"),
        (b"weight", 4, struct.pack("<Q", 33), "rows of 33 do not divide into the blocks of 32"),
        (b"weight", 4, struct.pack("<QQ", 2**62, 2**62), "tensor 'weight'"),
        (b"weight", 12, struct.pack("<Q", 2**64 - 1), "tensor 'weight'"),
        (b"weight", 12, struct.pack("<Q", 2), r"must be f32\[19, 512\], but is f32\[2, 512\]"),
        (b"weight", 20, struct.pack("<I", 20), "tensor 'weight': its block type, IQ4_NL, is not supported"),
        (b"weight", 20, struct.pack("<I", 258), "block type, number 258"),
        (b"weight", 24, struct.pack("<Q", 2**64 - 32), "truncated"),
    ],
)
def test_a_wrong_field_is_named(after, skip, replacement, message, tmp_path, load):
    path = write_gguf(
        tmp_path / "w.gguf", {"weight": (random_matrix("Q4_0"), "Q4_0")}, metadata={"general.alignment": 32}
    )
    data = path.read_bytes()
    start = data.index(after) + len(after) + skip
    path.write_bytes(data[:start] + replacement + data[start + len(replacement) :])
    with pytest.raises(tenon.Error, match=message):
        load(path)
